"""Scientific TIFFs, and sound pixels behind odd metadata."""

import io
import struct

import numpy as np
import pytest
import tifffile
from folders import make_folder
from PIL import Image, PngImagePlugin

from pba.data.pixels.decode import UnreadableImage, decode

PIXELS = np.asarray(
    Image.fromarray(np.random.default_rng(0).integers(20, 255, (3, 4, 3), np.uint8)).resize(
        (40, 24)
    )
)
GREY = PIXELS[..., 0]
DEEP = PIXELS.astype(np.uint16)


def read(content):
    return np.asarray(decode(io.BytesIO(content)).as_rgb()[0]).astype(int)


def tiff(pixels, **options):
    tifffile.imwrite(file := io.BytesIO(), pixels, **options)
    return file.getvalue()


def holed(values, hole):
    values = values.copy()
    values[0, 0] = hole
    return values


@pytest.mark.parametrize(
    ("pixels", "options", "wanted"),
    [
        (DEEP.transpose(2, 0, 1) * 257, {"photometric": "rgb", "planarconfig": "separate"}, PIXELS),
        (
            DEEP * 257,
            {"photometric": "minisblack", "planarconfig": "contig", "byteorder": ">"},
            PIXELS,
        ),
        (PIXELS / 255, {"photometric": "rgb", "compression": "zlib", "tile": (16, 16)}, PIXELS),
        (
            np.dstack([DEEP] * 4) * 16,
            {"photometric": "minisblack", "planarconfig": "contig"},
            PIXELS,
        ),
        (np.dstack([PIXELS, GREY // 2]), {"photometric": "rgb", "extrasamples": [2]}, PIXELS),
        (65535 - DEEP[..., 0] * 257, {"photometric": "miniswhite"}, GREY),
        (GREY / 255, {"bigtiff": True}, GREY),
        (holed(np.int16(GREY) * 4, -32768), {}, holed(GREY, 0)),
        (holed(np.float32(GREY / 255), -3.4e38), {}, holed(GREY, 0)),
        (holed(DEEP[..., 0] * 4, 65535), {"extratags": [(42113, "s", 0, "65535")]}, holed(GREY, 0)),
        (np.rot90(PIXELS / 255), {"photometric": "rgb", "extratags": [(274, "H", 1, 6)]}, PIXELS),
    ],
)
def test_scientific_tiffs(pixels, options, wanted):
    assert np.abs(read(tiff(pixels, **options)) - np.atleast_3d(wanted)).max() <= 1


def test_real_transparency_in_a_tiff_is_kept_whatever_its_compression():
    image = Image.fromarray(np.dstack([PIXELS, holed(np.full_like(GREY, 255), 0)]))
    for compression in ("raw", "tiff_lzw"):
        image.save(file := io.BytesIO(), "TIFF", compression=compression)
        assert (read(file.getvalue()) == holed(PIXELS, 255)).all()


def test_an_image_of_other_bands_than_the_rest_is_a_question(tmp_path, check):
    make_folder(tmp_path, {"a": 3, "b": 3})
    (tmp_path / "a/field.tif").write_bytes(
        tiff(np.dstack([PIXELS, GREY]), photometric="rgb", extrasamples=[0])
    )
    said = check(tmp_path, status=2)["said"]
    assert "field.tif has 4" in said
    for answer in ("1,2,3", "8-bit"):
        assert sum(check(tmp_path, "--bands", answer)["splits"].values()) == 7


def saved(kind, **options):
    Image.fromarray(PIXELS).save(file := io.BytesIO(), kind, **options)
    return file.getvalue()


def test_odd_exif_keeps_its_orientation():
    def directory(*entries):
        return (
            struct.pack("<H", len(entries))
            + b"".join(struct.pack("<HHII", *e) for e in entries)
            + bytes(4)
        )

    exif = b"Exif\0\0II*\0\x08\0\0\0" + directory((274, 3, 1, 8), (34853, 4, 1, 38))
    exif += directory((6, 10, 1, 56)) + struct.pack("<ii", -5, 1)
    assert (read(saved("JPEG", exif=exif)) == np.rot90(read(saved("JPEG")))).all()


def test_large_or_broken_metadata_costs_no_picture():
    info = PngImagePlugin.PngInfo()
    info.add_text("XMP", "x" * 3_000_000, zip=True)
    large = saved("PNG", pnginfo=info)
    broken = large.replace(b"zTXtXMP", b"zTXtXMQ")
    assert (read(large) == PIXELS).all()
    assert (read(broken) == PIXELS).all()
    plain = saved("JPEG")
    for segment in (
        b"\xff\xe0\0\x07JFIF\0",
        b"\xff\xe2\0\x0eICC_PROFILE\0",
        b"\xff\xed\0\x18Photoshop 3.0\x008BIM\3\xed\xff\xff",
    ):
        assert (read(plain[:2] + segment + plain[2:]) == read(plain)).all()
    with pytest.raises(UnreadableImage, match="damaged"):
        read(large[:-200])
