"""`pba apply` moves each label with its image, or refuses."""

import csv
import shutil
from pathlib import Path

import numpy as np
import pytest
import yaml
from box_data import FORMATS, assert_boxes_fit, photo, write, yolo
from folders import make_folder, snapshot
from PIL import Image
from task_data import save, scenes, table

import pba
from pba.cli.main import main


@pytest.fixture
def apply(tmp_path, capsys):
    moves = tmp_path / "moves.json"
    pba.Schedule.constant(pba.Policy(mirror=True, shift=0.05, turn=True)).save(moves)

    def run(data, *flags, status=0, schedule=moves):
        words = ["apply", data, "--schedule", schedule, "--out", tmp_path / "copies", *flags]
        found = main(list(map(str, words)))
        said = capsys.readouterr().err
        assert found == status, said
        return said

    return run


def suffixes(root):
    return {path.suffix for path in root.rglob("*") if path.is_file()}


@pytest.mark.parametrize("form", FORMATS)
def test_boxes_move_and_keep_their_format_and_split(tmp_path, apply, form):
    data = FORMATS[form](tmp_path / "data")
    before = snapshot(data)
    apply(data, "--copies", 2)
    assert snapshot(data) == before
    assert suffixes(tmp_path / "copies") == suffixes(data)
    assert_boxes_fit(tmp_path / "copies", 2 * 12 + 6)
    for split in ("val", "test"):
        assert_boxes_fit(tmp_path / "copies", 3, split=split)
        originals, copies = (pba.ImageDataset(root, split) for root in (data, tmp_path / "copies"))
        assert contents(copies) == contents(originals)


def contents(dataset):
    return sorted(Path(dataset.path(n)).read_bytes() for n in range(len(dataset)))


def test_copies_with_boxes_are_never_mixed_with_other_draws(tmp_path, apply):
    data = yolo(tmp_path / "data")
    save(photo(99, []), data / "images/train/99.png")
    apply(data / "data.yaml")
    assert (tmp_path / "copies/labels/train/99_aug1.txt").read_text() == ""
    assert "already existed" in apply(data)
    assert "another --out" in apply(data, "--seed", 1, status=2)
    assert_boxes_fit(tmp_path / "copies", 19)


@pytest.mark.parametrize("columns", ["tip_x,tip_y", "X1,Y1", "keypoints,kind", "earx,eary"])
def test_places_in_columns_are_not_left_behind(tmp_path, apply, columns):
    data = table(tmp_path / "data", columns.split(","), lambda n: (photo(n), [n, 2 * n]), 6)
    assert repr(columns.partition(",")[0]) in apply(data, status=2)
    apply(data, schedule="colour")
    assert "exists" in apply(data, "--keep-columns", status=2)
    shutil.rmtree(tmp_path / "copies")
    apply(data, "--keep-columns")


def test_masks_under_another_column_are_not_left_behind(tmp_path, apply):
    data = scenes(tmp_path / "data", 6, "a/{n}.png", "b/{n}.png")
    path = write(
        data / "t.csv", "image,drawn\n" + "".join(f"a/{n}.png,b/{n}.png\n" for n in range(6))
    )
    assert "--label-column" in apply(path, status=2)
    apply(path, "--label-column", "drawn")
    for image, mask in pba.ImageDataset(tmp_path / "copies/labels.csv"):
        assert (image[0] > 150).equal(mask == 1)


@pytest.mark.parametrize("column", ["mask", "drawn"])
def test_a_table_of_boxes_and_masks_leaves_neither_behind(tmp_path, apply, column):
    data = scenes(tmp_path / "data", 6, "a/{n}.png", "b/{n}.png")
    rows = "".join(f"a/{n}.png,b/{n}.png,1,2,9,9\n" for n in range(6))
    path = write(data / "t.csv", f"image,{column},xmin,ymin,xmax,ymax\n{rows}")
    assert "seem to mark places" in apply(path, status=2)


def test_every_row_of_an_image_is_kept(tmp_path, apply):
    data = make_folder(tmp_path / "data", {"x": 3})
    rows = [f"x/{n}.png,{tag}\n" for n in range(3) for tag in ("wet", "torn")]
    apply(write(data / "t.csv", "path,tag\n" + "".join(rows)))
    with (tmp_path / "copies/labels.csv").open() as file:
        assert [row["tag"] for row in csv.DictReader(file)] == ["wet", "torn"] * 3


def test_files_that_may_be_labels_are_named(tmp_path, apply):
    data = make_folder(tmp_path / "data", {"x": 5})
    for n in range(5):
        write(data / f"x/{n}.pts", "1 2")
    assert "5 .pts files" in apply(data)


def test_copies_and_their_original_stay_in_one_split(tmp_path, apply):
    apply(make_folder(tmp_path / "data", {"a": 10, "b": 10}), "--copies", 3, schedule="trivial")
    make_folder(tmp_path / "copies", {"a": 10, "b": 10})
    sources = []
    for split in ("train", "val", "test"):
        dataset = pba.ImageDataset(tmp_path / "copies", split)
        sources += {
            dataset.path(n).split("_aug")[0].removesuffix(".png") for n in range(len(dataset))
        }
    assert len(sources) == 20


def test_yolo_copies_without_splits_get_a_val_that_is_not_augmented(tmp_path, apply):
    for n in range(10):
        save(photo(n), tmp_path / f"data/{n}.png")
        write(tmp_path / f"data/{n}.txt", f"{40063813 + n % 2} 0.5 0.5 0.4 0.4\n")
    apply(tmp_path / "data", "--copies", 2)
    document = yaml.safe_load((tmp_path / "copies/data.yaml").read_text())
    assert document["names"] == {0: "40063813", 1: "40063814"}
    val = pba.ImageDataset(tmp_path / "copies", "val")
    assert len(val) == 2
    assert set(contents(val)) < set(contents(pba.ImageDataset(tmp_path / "data")))
    assert len(pba.ImageDataset(tmp_path / "copies")) == 2 + 16


def test_splits_that_count_their_files_alike_stay_apart_among_the_copies(tmp_path, apply):
    make_folder(tmp_path / "data", {"train/a": 4, "train/b": 4, "test/a": 2, "test/b": 2})
    shutil.copy(tmp_path / "data/train/a/3.png", tmp_path / "data/test/a/again.png")
    assert "1 of the 5 images of test" in apply(tmp_path / "data")
    assert len(pba.ImageDataset(tmp_path / "copies", "test")) == 4


def test_dark_deep_images_stay_dark(tmp_path, apply):
    for name, top in (("bright", 60_000), ("dark", 4000)):
        save(np.full((8, 8), top, np.uint16), tmp_path / f"data/{name}.png")
    apply(tmp_path / "data", schedule="none")
    copies = sorted((tmp_path / "copies").glob("*.png"))
    assert [np.asarray(Image.open(path)).max() for path in copies] == [60_000, 4000]
