"""Files of any bands and depth, against the arrays that they were written from."""

import io

import numpy as np
import pytest
import tifffile
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageOps
from test_decode import png

import pba
from pba.cli.main import main
from pba.core.settings import DataConfig
from pba.data.catalog import build_catalog
from pba.data.pixels.decode import decode
from pba.data.pixels.raster import Raster, Stacks
from pba.data.pixels.reading import load
from pba.data.pixels.resize import Resize


def scene(number, bands=5, dtype=np.uint16, size=(20, 24), top=4000):
    """CHW: smooth, and unlike any other."""
    rng = np.random.default_rng(number)
    coarse = torch.from_numpy(rng.uniform(0.1, 1, (1, bands, 4, 4)))
    fine = torch.nn.functional.interpolate(coarse, size, mode="bilinear")[0].numpy()
    return (fine * top).astype(dtype)


def last(image):
    return np.moveaxis(image, 0, 2)


def as_tiff(arrange=lambda image: image, **options):
    return ".tif", lambda path, image: tifffile.imwrite(path, arrange(image), **options)


def as_pages(path, image):
    first, *others = map(Image.fromarray, image)
    first.save(path, save_all=True, append_images=others, compression="tiff_lzw")


_GREY = {"photometric": "minisblack"}
STATED = {
    "interleaved": as_tiff(last, planarconfig="contig", byteorder=">", **_GREY),
    "planar": as_tiff(planarconfig="separate", compression="zlib", **_GREY),
    "imagej": as_tiff(imagej=True, metadata={"axes": "CYX"}),
    "ome": as_tiff(ome=True, metadata={"axes": "CYX"}, **_GREY),
    "named-last": as_tiff(last, metadata={"axes": "YXC"}, **_GREY),
    "npy-last": (".npy", lambda path, image: np.save(path, last(image))),
    "npy-first": (".npy", np.save),
}
UNSTATED = {"first": as_tiff(**_GREY), "last": as_tiff(last, **_GREY), "lzw": (".tif", as_pages)}


def folder(root, form=STATED["planar"], make=scene, count=6):
    """The images, in the order of their paths."""
    suffix, write = form
    images = [make(number) for number in range(count)]
    for number, image in enumerate(images):
        path = root / "ab"[2 * number // count] / f"{number:02}{suffix}"
        path.parent.mkdir(parents=True, exist_ok=True)
        write(path, image)
    return images


def read_all(root, **reading):
    return [image.numpy() for image, _ in pba.ImageDataset(root, **reading)]


def scaled(root):
    catalog = build_catalog(DataConfig(data=root, val_size=0, test_size=0))
    resize = Resize(levels=catalog.levels)
    return np.stack([load(catalog.source, row, resize) for row in range(len(catalog.rows))])


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16, np.float32])
@pytest.mark.parametrize("form", STATED)
def test_every_band_is_read_in_its_own_type(tmp_path, form, dtype):
    images = folder(tmp_path, STATED[form], lambda n: scene(n, dtype=dtype, top=250))
    for verify in (True, False):
        found = read_all(tmp_path, verify=verify)
        assert found[0].dtype == dtype and np.array_equal(found, images)
    assert np.array_equal(read_all(tmp_path, bands="4,3,1"), np.array(images)[:, [3, 2, 0]])


@pytest.mark.parametrize("form", UNSTATED)
def test_a_stack_without_named_axes_is_a_question(tmp_path, form):
    images = folder(tmp_path, UNSTATED[form])
    with pytest.raises(pba.PBAError, match=r"6 stacks.*stacks-are-bands.*first-page"):
        read_all(tmp_path)
    assert np.array_equal(read_all(tmp_path, assume="stacks-are-bands"), images)
    assert np.array_equal(read_all(tmp_path, bands=[5, 1]), np.array(images)[:, [4, 0]])


def test_slices_are_not_taken_for_bands(tmp_path):
    def volume(number):
        return np.stack([scene(number, 2), scene(number + 50, 2), scene(number + 99, 2)])

    volumes = folder(tmp_path / "ome", as_tiff(ome=True, metadata={"axes": "ZCYX"}), volume)
    with pytest.raises(pba.PBAError, match="stacks"):
        read_all(tmp_path / "ome", bands="1,2")
    assert np.array_equal(read_all(tmp_path / "ome", assume="first-page"), np.array(volumes)[:, 0])
    folder(tmp_path / "npy", STATED["npy-first"], lambda n: scene(n, 18))
    with pytest.raises(pba.PBAError, match="--program"):
        read_all(tmp_path / "npy")


@pytest.mark.parametrize(("bands", "colour_type"), [(1, 0), (2, 4), (3, 2), (4, 6)])
def test_pngs_of_16_bits(tmp_path, bands, colour_type):
    def write(path, image):
        rows = [row.tobytes() for row in last(image).astype(">u2")]
        path.write_bytes(png(24, 20, 16, colour_type, rows))

    images = folder(tmp_path, (".png", write), lambda n: scene(n, bands))
    assert np.array_equal(read_all(tmp_path), images)


def test_a_fourth_channel_is_a_band_unless_it_looks_like_transparency(tmp_path):
    form = ".png", lambda path, image: Image.fromarray(last(image)).save(path)
    images = folder(tmp_path, form, lambda n: scene(n, 4, np.uint8, top=250))
    assert np.array_equal(read_all(tmp_path), images)
    Image.fromarray(last(scene(9, 3, np.uint8, top=250))).save(tmp_path / "a/photo.png")
    assert {len(image) for image in read_all(tmp_path)} == {3}


@given(st.integers(1, 8))
def test_bands_are_turned_upright_as_pillow_turns_a_picture(orientation):
    pixels = last(scene(0, 3, np.uint8, top=250))
    image = Image.fromarray(pixels)
    image.getexif()[0x0112] = orientation
    wanted = np.asarray(ImageOps.exif_transpose(image))
    assert np.array_equal(Raster(pixels).turned(orientation).values, wanted)


@pytest.mark.parametrize(
    ("dtype", "odd", "tags"),
    [
        (np.uint16, 65535, []),
        (np.uint16, 60000, [(42113, "s", 0, "60000")]),
        (np.int16, -9999, []),
        (np.float32, np.nan, []),
        (np.float32, -3.4e38, []),
        (np.float32, 9.97e36, []),
    ],
)
def test_holes_and_hot_pixels_leave_the_other_pixels_as_they_were(tmp_path, dtype, odd, tags):
    def spoilt(number):
        image = scene(number, dtype=dtype, top=400)
        image[:, 9:12, 9:14] = odd
        image[:, 2, 3] = image[:, 15, 20] = 20_000 + number
        return image

    form = as_tiff(planarconfig="separate", extratags=tags, **_GREY)
    folder(tmp_path / "clean", form, lambda n: scene(n, dtype=dtype, top=400))
    folder(tmp_path / "spoilt", form, spoilt)
    clean, found = scaled(tmp_path / "clean"), scaled(tmp_path / "spoilt")
    assert found.min() >= 0 and found.max() <= 1
    assert found[..., 3:9, :] == pytest.approx(clean[..., 3:9, :], abs=0.02)


def test_each_band_has_its_own_range_and_keeps_its_levels_and_its_rare_spots(tmp_path):
    def uneven(number):
        image = scene(number, 3, np.float32, (64, 64), 1) * np.float32([[[1e-7]], [[1]], [[1e5]]])
        image[1] += 280
        image[2, 5:7, 5:7] = 1e6 + 1e5 * number
        return image

    folder(tmp_path, STATED["npy-first"], uneven)
    found = scaled(tmp_path)
    assert np.ptp(found, axis=(0, 2, 3)).min() > 0.8
    assert len(np.unique(found[0, 0])) > 2000
    assert (np.diff(found[:, 2, 5, 5]) > 0).all()


def test_dim_images_and_those_that_differ_in_a_late_band_are_no_duplicates(tmp_path, check):
    def blank_at_first(number):
        return scene(number, 6, np.float32, top=1e-3) * (np.arange(6) > 3)[:, None, None]

    folder(tmp_path, STATED["npy-last"], blank_at_first, 30)
    report = check(tmp_path)
    assert sum(report["splits"].values()) == 30 and "Duplicate" not in report["said"]
    assert "6 bands of floats" in report["said"]


def test_pictures_show_bands_with_structure(tmp_path):
    def noisy(number):
        image = scene(number, 7)
        image[[0, 2, 5]] = np.random.default_rng(number).integers(4000, size=(3, 20, 24))
        image[6] = 0
        return image

    folder(tmp_path, make=noisy)
    shown = build_catalog(DataConfig(data=tmp_path)).levels.shown
    assert [place for place, *_ in shown] == [4, 3, 1]


def test_bands_that_are_not_there_and_arrays_that_are_no_images(tmp_path, check):
    folder(tmp_path, STATED["npy-last"])
    np.save(tmp_path / "features.npy", np.ones((60, 512)))
    assert sum(check(tmp_path)["splits"].values()) == 6
    assert "has 5 bands" in check(tmp_path, "--bands", "6", status=2)["said"]
    for wrong in ("0,1", "2,2", "red"):
        assert "count from 1" in check(tmp_path, "--bands", wrong, status=2)["said"]
    np.save(tmp_path / "a/pickled.npy", np.array([[{}]]), allow_pickle=True)
    assert "holds object" in check(tmp_path)["skipped"][0]["reason"]


@pytest.mark.parametrize("form", ["interleaved", "npy-last"])
def test_the_masks_of_bands_are_found_by_their_content(tmp_path, check, form):
    suffix, write = STATED[form]
    for part in ("sentinel", "cover"):
        (tmp_path / part).mkdir()
    for number in range(8):
        write(tmp_path / f"sentinel/t{number}{suffix}", image := scene(number))
        np.save(tmp_path / f"cover/t{number}.npy", image[0] > image[0].mean())
    assert "--task segmentation" in check(tmp_path, status=2)["said"]
    assert check(tmp_path, "--task", "segmentation")["classes"] == ["0", "1"]


def test_an_array_too_large_is_refused_unread():
    header = {"descr": "<f4", "fortran_order": False, "shape": (50_000, 50_000, 3)}
    np.lib.format.write_array_header_1_0(file := io.BytesIO(), header)
    file.seek(0)
    with pytest.raises(Exception, match="256 megapixels"):
        decode(file, stacks=Stacks.ALL)


@pytest.mark.parametrize("name", ["scan.nii.gz", "slice.dcm"])
def test_volumes_are_named_and_pointed_to_a_program(tmp_path, check, name):
    (tmp_path / "a").mkdir()
    (tmp_path / "a" / name).write_bytes(bytes(400))
    assert "examples/volumes.py" in check(tmp_path, status=2)["said"]


@pytest.mark.parametrize(
    ("form", "dtype", "bands"),
    [("planar", np.int16, 5), ("interleaved", np.uint16, 3), ("npy-last", np.float32, 3)],
)
def test_copies_keep_bands_depth_holes_and_layout(tmp_path, form, dtype, bands):
    def odd(number):
        image = scene(number, bands, dtype) - dtype(0 if dtype == np.uint16 else 700)
        image[:, 0, :3] = {np.int16: -9999, np.uint16: 65535, np.float32: np.nan}[dtype]
        image[:, 5, 5:7] = 0, 30_000
        return image

    images = folder(tmp_path / "data", STATED[form], odd)
    pba.Schedule.constant(pba.Policy(mirror=True)).save(tmp_path / "mirror.json")
    for name, schedule in (("mirrored", tmp_path / "mirror.json"), ("mild", "mild")):
        words = [tmp_path / "data", "--schedule", schedule, "--out", tmp_path / name]
        assert main(["apply", *map(str, words)]) == 0
    read = np.load if form == "npy-last" else tifffile.imread
    originals = map(read, sorted((tmp_path / "data").glob("*/*")))
    mirrored = map(read, sorted((tmp_path / "mirrored").glob("*/*")))
    across = 2 if form == "planar" else 1
    is_mirrored = []
    for original, copy in zip(originals, mirrored, strict=True):
        is_mirrored.append(copy.tobytes() != original.tobytes())
        assert (
            copy.tobytes() == (np.flip(original, across) if is_mirrored[-1] else original).tobytes()
        )
    assert 0 < sum(is_mirrored) < len(images)
    for copy in map(read, (tmp_path / "mild").glob("*/*")):
        assert copy.dtype == dtype and len(np.unique(copy)) > 500
