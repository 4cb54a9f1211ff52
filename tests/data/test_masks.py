"""Masks as people lay them out and save them."""

import io

import numpy as np
import pytest
from folders import make_folder
from PIL import Image, ImageFilter
from task_data import SPLIT_OF, save, scene, scenes

import pba

COLOURS = np.uint8([[0, 0, 0], [0, 200, 90], [220, 20, 60]])
SPLITS = {"train": 8, "val": 2, "test": 2}


def assert_reads_as(data, wanted=lambda mask: mask, share=1.0, size=(24, 32)):
    dataset = pba.ImageDataset(data)
    assert len(dataset) == 12
    for index, (_, mask) in enumerate(dataset):
        number = int("".join(filter(str.isdigit, dataset.path(index).rpartition("/")[2])))
        assert np.mean(mask.numpy() == wanted(scene(number, size)[1])) >= share


@pytest.mark.parametrize(
    ("image", "mask"),
    [
        ("{split}/images/{n}.png", "{split}/masks/{n}.png"),
        ("wrapper/Images/{split}/{n}.png", "wrapper/labels/{split}/{n}.tif"),
        ("images/{split}/city{n}/{n}.png", "annotations/{split}/city{n}/{n}.png"),
        ("{split}/{n}.png", "{split}/{n}_mask.png"),
        ("{split}_images/{n}.png", "{split}_masks/{n}_mask.png"),
        ("{split}/{n}.png", "masks/{n}.png"),
        ("{split}/{n}.png", "{split}annot/{n}.png"),
        ("{split}/JPEGImages/{n}.png", "{split}/SegmentationClass/{n}.png"),
    ],
)
def test_layouts(tmp_path, check, image, mask):
    report = check(scenes(tmp_path, 12, image, mask))
    assert (report["task"], report["splits"]) == ("segmentation", SPLITS)
    assert_reads_as(tmp_path)


def test_without_splits_and_from_a_table(tmp_path, check):
    scenes(tmp_path / "flat", 12, "images/{n}.png", "masks/{n}.png")
    assert check(tmp_path / "flat")["splits"] == SPLITS
    scenes(tmp_path, 12, "shots/{n}.png", "drawn/{n}.png")
    rows = [f"drawn/{n}.png;shots/{n}.png;{SPLIT_OF[n % 6]}" for n in range(12)]
    (tmp_path / "m.csv").write_text("\n".join(["Mask;Image;Set", *rows]))
    assert check(tmp_path / "m.csv")["splits"] == SPLITS
    assert_reads_as(tmp_path / "m.csv")


def in_palette(mask, order=(0, 1, 2)):
    image = Image.fromarray(np.uint8(order)[mask])
    image.putpalette(COLOURS[np.argsort(order)].ravel().tolist())
    return image


@pytest.mark.parametrize(
    ("spell", "classes"),
    [
        (lambda m: m.astype(np.uint16) * 1000, ["0", "1000", "2000"]),
        (lambda m: np.uint8([0, 128, 255])[m], ["0", "128", "255"]),
        (lambda m: np.dstack([m + 3] * 3), ["3", "4", "5"]),
        (in_palette, ["0", "1", "2"]),
        (lambda m: in_palette(m, np.random.default_rng(m.argmax()).permutation(3)), None),
        (lambda m: COLOURS[m], None),
        (
            lambda m: np.dstack([COLOURS[m] + 9 * (m == 0)[..., None], 255 * (m > 0)]).astype("u1"),
            None,
        ),
    ],
)
def test_spellings(tmp_path, check, spell, classes):
    report = check(scenes(tmp_path, 12, spell=spell))
    assert report["classes"] == (classes or ["#000000", "#00c85a", "#dc143c"])
    assert_reads_as(tmp_path)


def as_jpeg(pixels):
    Image.fromarray(pixels).save(file := io.BytesIO(), "JPEG", quality=80)
    return Image.open(file)


@pytest.mark.parametrize(
    ("suffix", "spell", "wanted"),
    [
        ("jpg", lambda m: np.uint8(255 * (m > 0)), lambda m: m > 0),
        ("jpg", lambda m: np.dstack([np.uint8(255 * (m > 0))] * 3), lambda m: m > 0),
        ("jpg", lambda m: COLOURS[m], lambda m: m),
        ("png", lambda m: as_jpeg(np.uint8(255 * (m > 0))), lambda m: m > 0),
        (
            "png",
            lambda m: Image.fromarray(np.uint8(255 * (m > 0))).filter(ImageFilter.GaussianBlur(1)),
            lambda m: m > 0,
        ),
    ],
)
def test_soft_edges(tmp_path, check, suffix, spell, wanted):
    scenes(
        tmp_path, 12, mask=f"{{split}}/masks/{{n}}.{suffix}", spell=spell, size=lambda _: (96, 128)
    )
    assert "soft" in check(tmp_path)["said"]
    assert_reads_as(tmp_path, wanted, 0.98, (96, 128))


def test_what_255_means_is_said_and_can_be_overridden(tmp_path, check):
    numbers = scenes(tmp_path / "numbers", 12, spell=lambda m: np.uint8([0, 1, 255])[m])
    report = check(numbers)
    assert (report["classes"], "255 is taken for unlabelled" in report["said"]) == (
        ["0", "1"],
        True,
    )
    assert_reads_as(numbers, lambda m: np.uint8([0, 1, 255])[m])
    assert check(numbers, "--unlabelled", "none")["classes"] == ["0", "1", "255"]
    assert check(numbers, "--unlabelled", 0)["classes"] == ["1", "255"]
    binary = scenes(tmp_path / "binary", 12, spell=lambda m: m > 0)
    assert "255 is taken for the object" in check(binary)["said"]
    assert "only 0" in check(binary, "--unlabelled", 255)["said"]


def test_missing_misfit_and_strange_masks_are_named(tmp_path, check):
    scenes(tmp_path, 36)
    (tmp_path / "train/masks/0.png").unlink()
    save(np.zeros((5, 5), np.uint8), tmp_path / "train/masks/1.png")
    (tmp_path / "train/masks/2.png").write_text("torn")
    save(np.full((24, 32), 7, np.uint8), tmp_path / "test/masks/5.png")
    report = check(tmp_path, "--assume", "known-classes")
    reasons = {s["path"].removeprefix(f"{tmp_path}/train/"): s["reason"] for s in report["skipped"]}
    assert reasons.keys() == {"images/0.png", "masks/1.png", "masks/2.png"}
    assert "5 x 5" in reasons["masks/1.png"]
    assert (report["classes"], "also hold 7" in report["said"]) == (["0", "1", "2"], True)


def test_masks_under_other_names_are_refused_and_never_a_class(tmp_path, check):
    scenes(tmp_path, 12, "images/photo{n}.png", "masks/drawing70{n}.png")
    assert "no mask has the name of an image" in check(tmp_path, status=2)["said"]


def test_masks_in_class_folders_need_a_task(tmp_path, check):
    scenes(tmp_path, 12, "kind {split}s/{n}.png", "kind {split}s/{n}_mask.png")
    assert "--task segmentation" in check(tmp_path, status=2)["said"]
    assert len(check(tmp_path, "--task", "segmentation")["classes"]) == 3
    assert sum(check(tmp_path, "--task", "classification")["splits"].values()) == 12


@pytest.mark.parametrize(
    "names", [("mask", "no_mask"), ("with_mask", "without_mask"), ("label", "tag")]
)
def test_a_class_may_be_called_mask(tmp_path, check, names):
    report = check(make_folder(tmp_path, dict.fromkeys(names, 6)))
    assert (report["task"], report["classes"]) == ("classification", list(names))
