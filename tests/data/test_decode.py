"""Files of every format, depth and colour mode, against known answers."""

import json
import struct
import subprocess
import sys
import zlib

import numpy as np
import pytest
from PIL import Image, ImageOps

from pba import PBAError
from pba.data.pixels.reading import load
from pba.data.pixels.resize import Resize
from pba.formats.sources import Files

RAMP = np.linspace(0, 1, 32 * 32).reshape(32, 32)
BLOCKS = Image.fromarray(
    np.array([[[250, 10, 10], [10, 250, 10]], [[10, 10, 250], [240, 240, 20]]], np.uint8)
).resize((48, 32), Image.NEAREST)


def read(path, resize=None):
    return load(Files("", [str(path)]), 0, resize or Resize()).transpose(1, 2, 0).astype(int)


def distance(pixels, wanted):
    return np.abs(pixels - np.asarray(wanted, float)).mean()


def png(width, height, depth, colour_type, rows):
    def chunk(kind, body):
        return (
            struct.pack(">I", len(body)) + kind + body + struct.pack(">I", zlib.crc32(kind + body))
        )

    header = chunk(b"IHDR", struct.pack(">IIBBBBB", width, height, depth, colour_type, 0, 0, 0))
    data = chunk(b"IDAT", zlib.compress(b"".join(b"\0" + row for row in rows)))
    return b"\x89PNG\r\n\x1a\n" + header + data + chunk(b"IEND", b"")


@pytest.mark.parametrize("suffix", ["jpg", "png", "tif", "webp"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_exif_orientations(tmp_path, orientation, suffix):
    T = Image.Transpose
    stored_as = {
        2: T.FLIP_LEFT_RIGHT, 3: T.ROTATE_180, 4: T.FLIP_TOP_BOTTOM, 5: T.TRANSPOSE,
        6: T.ROTATE_90, 7: T.TRANSVERSE, 8: T.ROTATE_270,
    }  # fmt: skip
    exif = Image.Exif()
    exif[0x0112] = orientation
    stored = BLOCKS.transpose(stored_as[orientation]) if orientation > 1 else BLOCKS
    stored.save(path := tmp_path / f"a.{suffix}", exif=exif)
    assert distance(read(path), BLOCKS) < 8
    assert read(path, Resize("none", (8, 100))).shape == (8, 12, 3)


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("16.png", (RAMP * 65535).astype(np.uint16)),
        ("16.tif", (RAMP * 65535).astype(np.uint16)),
        ("12.png", (RAMP * 4095).astype(np.uint16)),
        ("12.tif", (RAMP * 4095).astype(">u2")),
        ("unit.tif", RAMP.astype(np.float32)),
        ("bytes.tif", (RAMP * 255).astype(np.float32)),
        ("signed.tif", (RAMP * 4095 - 1024).astype(np.int32)),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_deep_images_are_scaled(tmp_path, name, values):
    Image.fromarray(values).save(tmp_path / name)
    assert np.abs(read(tmp_path / name) - 255 * RAMP[..., None]).max() <= 1


@pytest.mark.parametrize("top", [4095, 65535])
def test_deep_colour_is_scaled(tmp_path, top):
    colours = np.stack([RAMP, 1 - RAMP, RAMP / 2], 2)
    rows = [row.tobytes() for row in (colours * top).astype(">u2")]
    (tmp_path / "a.png").write_bytes(png(32, 32, 16, 2, rows))
    assert np.abs(read(tmp_path / "a.png") - 255 * colours).max() <= 1


@pytest.mark.parametrize("shade", [0, 255])
@pytest.mark.parametrize("mode", ["RGBA", "LA", "P"])
def test_a_shape_on_transparency_is_visible(tmp_path, mode, shade):
    image = Image.new("RGBA", (8, 8), (shade, shade, shade, 0))
    image.paste((shade, shade, shade, 255), (2, 2, 6, 6))
    image.convert(mode).save(tmp_path / "a.png")
    pixels = read(tmp_path / "a.png")
    assert (pixels[4, 4, 0], pixels[0, 0, 0]) == (shade, 255 - shade)


@pytest.mark.parametrize(
    ("mode", "suffix"), [("L", "png"), ("1", "png"), ("CMYK", "jpg"), ("CMYK", "tif")]
)
def test_colour_modes(tmp_path, mode, suffix):
    BLOCKS.convert(mode).save(tmp_path / f"a.{suffix}")
    assert distance(read(tmp_path / f"a.{suffix}"), BLOCKS.convert(mode).convert("RGB")) < 3


def test_the_first_frame_of_an_animation(tmp_path):
    BLOCKS.save(tmp_path / "a.gif", save_all=True, append_images=[ImageOps.invert(BLOCKS)])
    assert distance(read(tmp_path / "a.gif"), BLOCKS) == 0


def test_a_phone_photo_loads_and_a_bomb_is_refused_unread(tmp_path, recwarn):
    Image.new("L", (12_000, 9_000), 99).save(tmp_path / "phone.jpg")
    assert distance(read(tmp_path / "phone.jpg", Resize("crop", (32, 32))), 99) < 1
    for side in (16_100, 60_000):
        (tmp_path / "bomb.png").write_bytes(png(side, side, 8, 0, []))
        with pytest.raises(PBAError, match=r"bomb\.png.*256 megapixels"):
            read(tmp_path / "bomb.png")
    assert all("259210000" in str(warning.message) for warning in recwarn)


def test_resize_modes(tmp_path):
    BLOCKS.save(path := tmp_path / "a.png")
    assert (
        distance(read(path, Resize("crop", (16, 8))), ImageOps.fit(BLOCKS, (8, 16), Image.BILINEAR))
        == 0
    )
    assert (
        distance(read(path, Resize("stretch", (16, 8))), BLOCKS.resize((8, 16), Image.BILINEAR))
        == 0
    )
    padded = read(path, Resize("pad", (16, 64)))
    assert distance(padded[:, :24], BLOCKS.resize((24, 16), Image.BILINEAR)) == 0
    assert (padded[:, 24:] == 128).all()


def test_public_exif_files(real_data):
    pictures = [
        read(path, Resize("crop", (40, 60)))
        for path in sorted(real_data.glob("formats/exif/*.jpg"))
    ]
    assert len(pictures) == 8
    assert all(distance(picture, pictures[0]) < 4 for picture in pictures)


def test_pngsuite(real_data):
    checked = 0
    for path in (real_data / "formats/pngsuite/png").glob("[!x]*.png"):
        answer = path.parents[1] / "json" / f"{path.stem}.json"
        if answer.exists():
            pixels = read(path)
            rgba = np.reshape(json.loads(answer.read_text()), (*pixels.shape[:2], 4))
            rgba = rgba / (65535 if path.stem.endswith("16") else 255)
            on_white = 255 * (rgba[..., :3] * rgba[..., 3:] + 1 - rgba[..., 3:])
            assert np.abs(pixels - on_white).max() <= 2, path.name
            checked += 1
    assert checked > 100


@pytest.mark.parametrize(
    ("file", "answer", "tolerance"),
    [
        ("pillow/pil_sample_cmyk.jpg", "pillow/pil_sample_rgb.jpg", 12),
        ("pillow/tiff_16bit_RGB.tiff", "pillow/tiff_16bit_RGB_target.png", 1),
        ("tiff/rgb-3c-16b.tiff", "tiff/rgb-3c-8b.ppm", 1),
        ("tiff/minisblack-1c-16b.tiff", "tiff/minisblack-1c-8b.pgm", 1),
        ("tiff/miniswhite-1c-1b.tiff", "tiff/miniswhite-1c-1b.pbm", 0),
        ("tiff/cmyk-3c-8b.tiff", "tiff/rgb-3c-8b.ppm", 12),
        ("heif/RGB_8__128x128.heif", "heif/RGB_8__128x128.png", 3),
        ("heif/RGB_10__128x128.heif", "heif/RGB_16__128x128.png", 3),
    ],
)
def test_public_files_with_known_answers(real_data, file, answer, tolerance):
    wanted = Image.open(real_data / "formats" / answer).convert("RGB")
    assert distance(read(real_data / "formats" / file), wanted) <= tolerance


def test_heic_without_the_extra_is_named(tmp_path):
    (tmp_path / "a.heic").write_bytes(b"\0\0\0\x18ftypheic" + bytes(64))
    code = """if True:
        import sys
        sys.modules["pillow_heif"] = None
        from pba.data.pixels.decode import decode
        decode(open(sys.argv[1], "rb"))"""
    done = subprocess.run(
        [sys.executable, "-c", code, tmp_path / "a.heic"], capture_output=True, text=True
    )
    assert "HEIC needs the heif extra" in done.stderr
