"""Cells and files that could be misread: each is read right, or raises a question that helps."""

import csv
import json
import re

import numpy as np
import pytest
from box_data import write
from folders import make_folder, picture, splits
from hypothesis import given
from hypothesis import strategies as st
from task_data import save

import pba
from pba.formats.list_cells import listed

TAGS = [["wet"], ["torn", "wet"], ["Oslo, Norway"], ["it's new", "torn"], []] * 4


@pytest.fixture
def table(tmp_path):
    def make(header, rows, name="t.csv", **dialect):
        with (tmp_path / name).open("w", newline="", encoding="utf-8") as file:
            writer = csv.writer(file, **dialect)
            writer.writerow(["path", *header.split(",")])
            for n, row in enumerate(rows):
                save(picture(f"x/{name}{n}", (8, 8)), tmp_path / f"{name}{n:03}.png")
                writer.writerow([f"{name}{n:03}.png", *([row] if isinstance(row, str) else row)])
        return tmp_path / name

    return make


def tags_in(data, **options):
    dataset = pba.ImageDataset(data, **options)
    return [sorted(dataset.classes[n] for n in np.flatnonzero(row)) for row in dataset.targets]


def targets_in(data, **options):
    targets = [target for _, target in pba.ImageDataset(data, **options)]
    return [target if isinstance(target, str) else target.tolist() for target in targets]


SPELLINGS = {
    "json": json.dumps,
    "list": repr,
    "tuple": lambda items: repr(tuple(items)),
    "numpy": lambda items: str(np.array(items)),
    "array": lambda items: repr(np.array(items, dtype=object)),
    "scalars": lambda items: repr(list(np.array(items))),
}


@given(
    st.sampled_from(list(SPELLINGS)),
    st.lists(st.text("ab ,;'\"[]()é", min_size=1).filter(lambda t: t == t.strip()), max_size=30)
    | st.lists(st.integers(-5, 10**6), max_size=30),
)
def test_lists_as_python_writes_them(spelling, items):
    assert listed(SPELLINGS[spelling](items)) == list(map(str, items))


@pytest.mark.parametrize("spelling", ["json", "tuple", "numpy"])
def test_lists_of_tags(table, spelling):
    assert tags_in(table("found", map(SPELLINGS[spelling], TAGS))) == TAGS


def test_lists_of_flags_and_of_amounts(table, check):
    flags = [[n >> bit & 1 for bit in range(3)] for n in range(16)]
    assert targets_in(table("labels", map(str, np.array(flags)))) == flags
    places = [(n / 4, n / 2) for n in range(1, 17)]
    assert targets_in(table("place", map(str, places))) == list(map(list, places))
    pairs = table("pair", [str([n, 20 + n % 3]) for n in range(16)])
    assert "--task regression" in check(pairs, status=2)["said"]
    assert targets_in(pairs, task="regression")[1] == [1, 21]
    assert tags_in(pairs, task="multilabel")[1] == ["1", "21"]


@pytest.mark.parametrize(
    ("column", "cells", "readings"),
    [
        ("labels", ["2,5", "2", "5", "1,2"] * 4, {"multilabel": [0, 1, 1], "regression": [2.5]}),
        ("meter", [f"{n + 7:04}" for n in range(30)], {"text": "0007", "regression": [7]}),
        ("code", [str(4001 + 97 * n) for n in range(30)], {"text": "4001", "regression": [4001]}),
        ("words", ["up on", "up", "on", "on up"] * 4, {"text": "up on", "multilabel": [1, 1]}),
    ],
)
def test_each_printed_task_gives_its_reading(table, check, column, cells, readings):
    data = table(column, cells)
    assert set(re.findall(r"--task (\w+)", check(data, status=2)["said"])) >= readings.keys()
    for task, wanted in readings.items():
        assert targets_in(data, task=task)[0] == wanted


def test_decimal_commas_under_the_name_of_an_amount_raise_no_question(table):
    assert targets_in(table("stars", ["2,5", "4", "3,5", "1"] * 4))[:2] == [[2.5], [4]]


def test_spaces_within_tags_or_between_them(table, check):
    assert tags_in(table("tags", ["wet torn", "wet", "torn"] * 6 + ["wet,"]))[0] == ["torn", "wet"]
    for cells in (["leaf rust", "spot"] * 6, ["leaf rust", "leaf", "rust"] * 6 + ["leaf;rust"]):
        data = table("tags", cells)
        assert "--tag-separator space" in check(data, status=2)["said"]
        assert tags_in(data, tag_separator=";")[0] == ["leaf rust"]
        assert tags_in(data, tag_separator="space")[0] == ["leaf", "rust"]


def test_evaluate_splits_tags_as_the_training_did(table, tmp_path):
    data = table("tags", ["sea ice;fog", "sea ice", "fog"] * 6)
    run = pba.train(pba.TrainConfig(data=data, schedule="none", epochs=1, out=tmp_path / "run"))
    other = table("tags", ["sea ice", "fog"] * 6, "other.csv")
    assert sorted(pba.evaluate(run.out, other, out=tmp_path / "e").parts) == ["fog", "sea ice"]


@pytest.mark.parametrize("cell", ['{"bbox": [[1, 2, 3, 4]], "kind": [0]}', "[[1, 2], [3, 4]]"])
def test_nested_cells_are_no_tags(table, check, cell):
    assert "nested values" in check(table("objects", [cell] * 6), status=2)["said"]


def test_minus_one(table, check):
    flags = [[n >> bit & 1 for bit in range(2)] for n in range(12)]
    assert targets_in(table("hat,tie", 2 * np.array(flags) - 1)) == flags
    unsure = table("hat,tie", [*flags, [1, -1]])
    for words in ([], ["--task", "multilabel"]):
        assert "'tie' holds -1" in check(unsure, *words, status=2)["said"]


def test_a_row_for_each_tag(tmp_path, check):
    make_folder(tmp_path, {"x": 9})
    wanted = [["sea ice"], ["fog", "sea ice"], ["fog"]] * 3
    rows = "".join(f"x/{n}.png,{tag}\n" for n, tags in enumerate(wanted) for tag in tags)
    assert tags_in(write(tmp_path / "t.csv", f"path,tag\n{rows}")) == wanted
    data = write(tmp_path / "t.csv", f"path,class\n{rows}")
    assert "several rows" in check(data, status=2)["said"]
    assert tags_in(data, task="multilabel") == wanted


def test_tags_that_train_lacks_and_a_split_without_any(table, check):
    rows = [(tags, split) for split in ("train", "val") for tags in ["wet;torn", "wet", "torn"] * 3]
    report = check(table("tags,split", [*rows, ("Wet;torn", "test")]), status=2)
    assert "train lacks: 'Wet'" in report["said"]
    report = check(table("tags,split", rows + [("", "test")] * 4))
    assert "4 images of test have no label" in report["said"]
    assert sum(report["splits"].values()) == 18


def test_points_for_thousands_beside_decimal_commas(table, check):
    data = table("price", ["1.250", "980,5", "12,25"] * 4, delimiter=";")
    assert "1.250 may mark thousands" in check(data, status=2)["said"]


def test_quotes_that_belong_to_the_text(table, check):
    texts = ['"No" she said', 'a 5" nail', '"open'] * 4
    plain = {"quoting": csv.QUOTE_NONE, "quotechar": None}
    assert targets_in(table("text", texts, delimiter="\t", **plain)) == texts
    assert targets_in(table("text", texts, delimiter="\t")) == texts
    assert "line 2: a cell goes on" in check(table("text", texts, **plain), status=2)["said"]


def test_a_header_of_very_many_tags(table, check):
    header = ",".join(f"a rather long name for the tag {n}" for n in range(5000))
    flags = np.random.default_rng(0).integers(2, size=(8, 5000))
    assert len(check(table(header, flags))["classes"]) == 5000


@pytest.mark.slow
def test_a_script_from_right_to_left_is_learned(tmp_path):
    rng = np.random.default_rng(0)
    glyphs = np.uint8([[250, 0, 0], [0, 250, 0], [0, 0, 250]])
    lines = ["path,text"]
    for n, word in enumerate(rng.integers(3, size=(100, 8))):
        image = np.zeros((32, 8, 16, 3), np.uint8)
        image[:, :, 4:12] = glyphs[word[::-1], None]
        save(image.reshape(32, 128, 3), tmp_path / f"data/{n}.png")
        lines.append(f"{n}.png," + "".join("\u0645\u0646\u0644"[k] for k in word))
    data = write(tmp_path / "data/t.csv", "\n".join(lines))
    settings = {"epochs": 14, "batch_size": 8, "threads": 1, "out": tmp_path / "run"}
    run = pba.train(pba.TrainConfig(data=data, schedule="none", **settings))
    assert run.test_error < 0.1
    assert pba.load_model(run.out).predict([tmp_path / "data/99.png"]) == [lines[-1][7:]]


@pytest.mark.parametrize(
    ("files", "named"),
    [
        ({f"notes/img{n}.json": '{"shapes": []}' for n in range(8)}, "8 .json files"),
        ({f"gt/gt_{n}.txt": "1,2,3,4,5,6,7,8,word" for n in range(12)}, "12 .txt files"),
        ({"rec.txt": "".join(f"x/img{n}.png\tword\n" for n in range(12))}, "rec.txt"),
        ({"all.json": json.dumps({f"img{n}": "cat" for n in range(12)})}, "all.json"),
        ({"truth.xlsx": "PK"}, "truth.xlsx"),
    ],
)
def test_labels_that_cannot_be_read_are_named(tmp_path, check, files, named):
    for n in range(12):
        save(picture(f"x/{n}"), tmp_path / f"x/img{n}.png")
    for name, text in files.items():
        write(tmp_path / name, text)
    assert named in check(tmp_path, status=2)["said"]
    assert len(pba.ImageDataset(tmp_path)) == 12


def test_clutter_raises_nothing(tmp_path, check):
    quiet = check(make_folder(tmp_path, splits()))
    for image in list(tmp_path.rglob("*.png")):
        write(image.with_suffix(".xmp"), "<x/>")
    write(tmp_path / "README.txt", "0.png 1.png 2.png 3.png 4.png 5.png")
    write(tmp_path / "settings.json", json.dumps(list(range(50))))
    assert check(tmp_path) == quiet


def test_a_split_that_goes_unused_and_copies_on_both_sides(tmp_path, check):
    make_folder(tmp_path, splits())
    assert "8 images of val are not used" in check(tmp_path, "--val-size", 0)["said"]
    for split in ("train", "test"):
        save(picture(f"a/{split}"), tmp_path / f"{split}/a/7_jpg.rf.{split * 6}.png")
    assert check(tmp_path)["splits"] == {"train": 17, "val": 8, "test": 8}


def test_a_model_that_learned_nothing_gets_no_verdict(table, tmp_path, capsys):
    data = table("label", "aaab" * 10)
    for path in tmp_path.glob("*.png"):
        save(np.zeros((8, 8, 3), np.uint8) + int(path.stem[-3:]) // 4, path)
    shared = {"data": data, "schedule": "mild", "epochs": 1, "model": "networks:tiny"}
    run = pba.train(pba.TrainConfig(**shared, out=tmp_path / "nothing"))
    assert "commonest answer" in capsys.readouterr().err
    assert "commonest answer" in (run.out / "report.html").read_text()
    config = pba.CompareConfig(**shared, seeds=1, concurrency=1, out=tmp_path / "compared")
    result = pba.compare(config)
    assert (result.verdict, "commonest answer" in result.message) == ("none", True)


def test_a_stack_of_slices_is_named(tmp_path, check):
    first, *others = (picture(f"a/{n}").convert("L") for n in range(3))
    first.save(
        make_folder(tmp_path, splits()) / "train/a/s.tif", save_all=True, append_images=others
    )
    assert "1 stack of several pages" in check(tmp_path, status=2)["said"]
    assert check(tmp_path, "--assume", "first-page")["splits"]["train"] == 17
    first.save(tmp_path / "train/a/s.tif", save_all=True, append_images=[first.resize((4, 4))])
    assert check(tmp_path)["splits"]["train"] == 17  # a preview is no slice
