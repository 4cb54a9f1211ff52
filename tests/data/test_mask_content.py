"""Masks that are known by what they hold, and values that are decided over the whole set."""

import re
import shlex

import numpy as np
import pytest
from box_data import write
from folders import make_folder
from PIL import Image
from task_data import SPLIT_OF, save, scene, scenes

import pba
from pba.cli.main import main

COLOURS = [0, 0, 0, 200, 0, 0, 0, 0, 200]


def assert_masks_fit(data, count=12, **options):
    dataset = pba.ImageDataset(data, **options)
    assert len(dataset) == count
    for image, mask in dataset:
        assert ((image[0] > 150) + 2 * (image[1] > 150)).equal(mask.long())


@pytest.mark.parametrize(
    ("image", "mask"),
    [
        ("rgb/{split}/town_{n:04}_cam8bit.png", "gtExact/{split}/town_{n:04}_gtExact_ids.png"),
        ("Set1_{split}_Input/S_{n}.png", "Set1_{split}_GroundTruth/S_{n}_segmentation.png"),
        ("all/img{n}.png", "all/mask{n}.png"),
        ("photos/um_{n}.png", "gt_2/um_road_{n}.png"),
        ("images/{n}.png", "annotations/trimaps/{n}.png"),
    ],
)
def test_names_are_learned_from_the_files(tmp_path, check, image, mask):
    report = check(scenes(tmp_path, 12, image, mask))
    assert (report["task"], report["splits"]["val"], report["skipped"]) == ("segmentation", 2, [])
    assert_masks_fit(tmp_path)


def test_a_folder_for_each_image(tmp_path, check):
    scenes(tmp_path, 12, "case{n}/scan.png", "case{n}/drawn.png")
    assert "--task segmentation" in check(tmp_path, status=2)["said"]
    assert_masks_fit(tmp_path, task="segmentation")


def test_copies_of_masks_under_learned_names_are_read_as_masks_again(tmp_path, capsys, check):
    data = scenes(tmp_path / "data", 12, "rgb/{n}_cam.png", "gtExact/{n}_ids.png")
    scenes(data, 12, "rgb/{n}_cam.png", "gtExact/{n}_instances.png", spell=lambda mask: 9 * mask)
    assert main(["apply", str(data), "--schedule", "none", "--out", str(tmp_path / "copies")]) == 0
    assert "Warning" not in capsys.readouterr().err
    assert_masks_fit(tmp_path / "copies")
    assert check(tmp_path / "copies")["warnings"] == []


def test_masks_with_no_telling_name_may_be_a_class(tmp_path, check):
    said = check(scenes(tmp_path, 12, "raw/{n}.png", "done/{n}_L.png"), status=2)["said"]
    assert "--task segmentation" in said
    assert_masks_fit(tmp_path, task="segmentation")
    assert check(tmp_path, "--task", "classification")["classes"] == ["done", "raw"]


@pytest.mark.parametrize(("size", "first"), [((24, 32), 100), ((16, 16), 0)])
def test_drawings_with_no_photo_of_their_size_and_name_are_a_class(tmp_path, check, size, first):
    make_folder(tmp_path, {"photo": 12}, size)
    for n in range(12):
        save(100 * scene(n)[1], tmp_path / f"drawing/{first + n}.png")
    assert check(tmp_path)["classes"] == ["drawing", "photo"]


@pytest.mark.parametrize("other", ["{split}/mask/{n}_{split}_mask.gif", "{split}/second/{n}_b.png"])
def test_of_two_kinds_the_printed_flag_picks_one(tmp_path, check, other):
    scenes(tmp_path, 12, "{split}/images/{n}_{split}.png", "{split}/first/{n}_manual1.png")
    for n in range(12):
        lens = np.pad(np.full((20, 28), 255, np.uint8), 2)
        save(lens, tmp_path / other.format(split=SPLIT_OF[n % 6], n=n))
    flags = re.findall(r"--masks=\S*[^.\s]", check(tmp_path, status=2)["said"])
    reports = [check(tmp_path, *shlex.split(flag)) for flag in flags]
    assert sorted(len(report["classes"]) for report in reports) == [2, 3]
    assert [report["skipped"] for report in reports] == [[], []]
    assert "no files" in check(tmp_path, "--masks", "third", status=2)["said"]


def test_masks_of_objects_are_passed_over_and_lists_give_the_splits(tmp_path, check):
    scenes(tmp_path, 12, "JPEGImages/s{n}.png", "SegmentationClass/s{n}.png")
    for n in range(12):
        save(5 * scene(n)[1], tmp_path / f"SegmentationObject/s{n}.png")
    for name, numbers in (("train", range(7)), ("val", range(7, 12))):
        write(tmp_path / f"ImageSets/Segmentation/{name}.txt", "".join(f"s{n}\n" for n in numbers))
    report = check(tmp_path)
    assert (report["classes"], report["skipped"]) == (["0", "1", "2"], [])
    val = pba.ImageDataset(tmp_path, "val")
    assert {val.path(n).rpartition("/")[2] for n in range(5)} == {f"s{n}.png" for n in range(7, 12)}


@pytest.mark.parametrize(("step", "skipped"), [(1, 1), (120, 0)])
def test_one_jpeg_changes_no_class(tmp_path, check, step, skipped):
    path = scenes(tmp_path, 12, spell=lambda mask: step * mask) / "train/masks/0.png"
    Image.open(path).save(path.with_suffix(".jpg"))
    path.unlink()
    report = check(tmp_path)
    assert report["classes"] == [str(step * n) for n in range(3)]
    assert len(report["skipped"]) == skipped


@pytest.mark.parametrize("step", [1, 120])
def test_stray_pixels_are_no_classes(tmp_path, check, step):
    scenes(tmp_path, 12, spell=lambda mask: step * mask)
    mask = step * scene(0)[1]
    mask[-1, :20] = np.repeat([7, 31, 99, 200], 5)
    save(mask, tmp_path / "train/masks/0.png")
    report = check(tmp_path)
    assert (len(report["classes"]), "7, 31, 99, 200" in report["said"]) == (3, True)


@pytest.mark.parametrize("width", [1, 2])
def test_thin_classes_survive(tmp_path, check, width):
    mask = np.zeros((24, 32), np.uint8)
    for n in range(1, 7):
        mask[:, 4 * n : 4 * n + width] = 40 * n
    assert len(check(scenes(tmp_path, 12, spell=lambda _: mask))["classes"]) == 7


def test_smoothing_neither_merges_close_greys_nor_adds_any(tmp_path, check):
    def smoothed(mask):
        large = Image.fromarray(np.uint8([0, 90, 120])[mask]).resize((96, 72), Image.NEAREST)
        return large.rotate(7, Image.BILINEAR).resize((32, 24), Image.BOX)

    assert check(scenes(tmp_path, 12, spell=smoothed))["classes"] == ["0", "90", "120"]


def test_numbered_objects(tmp_path, check):
    for n in range(12):
        mask = np.zeros((24, 32), np.uint16)
        for number in range(6 + n):
            mask[8 * (number // 6) : 8 * (number // 6) + 7, 5 * (number % 6) :][:, :4] = number + 1
        save(scene(n)[0], tmp_path / f"images/{n}.png")
        save(mask, tmp_path / f"masks/{n}.tif")
    assert "--mask-values instances" in check(tmp_path, status=2)["said"]
    assert "--mask-values" not in check(tmp_path, "--mask-values", "classes")["said"]
    dataset = pba.ImageDataset(tmp_path, mask_values="instances")
    assert (dataset.classes, int(dataset[0][1].sum())) == (["0", "1"], 6 * 28)


@pytest.mark.parametrize("alphas", [[0, 90, 90], [255, 100, 100], [0, 60, 255]], ids=str)
def test_translucent_paint(tmp_path, alphas):
    paints = np.uint8([[0, 0, 0, 0], [0, 0, 200, 0], [200, 0, 0, 0]])
    paints[:, 3] = alphas
    assert_masks_fit(scenes(tmp_path, 12, spell=lambda mask: paints[mask]))


def with_palette(mask, order=(0, 1, 2)):
    image = Image.fromarray(np.uint8(order)[mask], "P")
    image.putpalette(np.reshape(COLOURS, (3, 3))[np.argsort(order)].ravel().tolist())
    return image


def test_another_splits_palette_is_matched_by_colour(tmp_path, check):
    scenes(tmp_path, 12, spell=with_palette)
    save(with_palette(scene(4)[1], (2, 0, 1)), tmp_path / "val/masks/4.png")
    save(with_palette(scene(5)[1]).convert("RGB"), tmp_path / "test/masks/5.png")
    assert check(tmp_path)["warnings"] == []
    assert_masks_fit(tmp_path, 2, split="val")
    assert_masks_fit(tmp_path, 2, split="test")


def test_an_object_of_255_is_not_lost_outside_train(tmp_path, check, capsys):
    data = scenes(tmp_path / "data", 12, spell=lambda mask: mask.clip(max=1))
    run = pba.train(pba.TrainConfig(data=data, schedule="none", epochs=1, out=tmp_path / "run"))
    other = scenes(tmp_path / "other", 12, spell=lambda mask: 255 * mask.clip(max=1))
    assert main(["evaluate", str(run.out), str(other), "--out", str(tmp_path / "e")]) == 2
    assert "'255'" in capsys.readouterr().err
    save(255 * scene(5)[1].clip(max=1), data / "test/masks/5.png")
    assert "masks of test also hold 255" in check(data, status=2)["said"]
    for n in (5, 11):
        save(np.full((24, 32), 255, np.uint8), data / f"test/masks/{n}.png")
    assert "label no pixel" in check(data, "--assume", "known-classes")["said"]


@pytest.mark.parametrize(("orientation", "words"), [(3, "but not their masks"), (6, "likewise")])
def test_an_orientation_that_the_mask_lacks_is_named(tmp_path, check, orientation, words):
    exif = Image.Exif()
    exif[274] = orientation
    scene(0)[0].save(scenes(tmp_path, 12) / "train/images/0.png", exif=exif)
    report = check(tmp_path)
    assert words in report["said"] + str(report["skipped"])
    Image.fromarray(scene(0)[1]).save(tmp_path / "train/masks/0.png", exif=exif)
    report = check(tmp_path)
    assert (report["warnings"], report["skipped"]) == ([], [])


def test_the_sheet_and_the_report_have_a_legend(tmp_path):
    data = scenes(tmp_path / "data", 12, spell=lambda mask: 77 * mask)
    assert main(["check", str(data), "--out", str(tmp_path / "sheet.png")]) == 0
    legend = pba.ImageDataset(data)._kind.legend()
    last_lines = np.array(Image.open(tmp_path / "sheet.png"))[-20:]
    run = pba.train(pba.TrainConfig(data=data, schedule="none", epochs=1, out=tmp_path / "run"))
    assert [name for name, _ in legend] == ["77", "154"]
    for name, colour in legend:
        assert (last_lines == colour).all(2).any()
        assert f"&nbsp;{name} " in (run.out / "report.html").read_text()
    assert main(["check", str(data), "--out", str(data / "sheet.png")]) == 2
