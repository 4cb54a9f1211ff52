"""Data sets as people download them, and tables of every kind of label."""

import hashlib
import json
import unicodedata

import pytest
from folders import make_folder, picture, splits
from hypothesis import given
from hypothesis import strategies as st
from task_data import save

import pba
from pba.cli.main import main
from pba.core.settings import DataConfig
from pba.data.catalog import build_catalog

CLEAN = {"train": 16, "val": 8, "test": 8}
STYLES = [str.lower, str.upper, str.title]
PATTERNS = ["{}", "{}_set", "{} Data", "seg_{}", "{}-images", "{}2017", "x/{}/images"]


@given(
    st.sampled_from(PATTERNS),
    st.sampled_from(STYLES),
    st.sampled_from(["train val test", "training validation testing"]),
)
def test_splits_under_other_names(tmp_path_factory, pattern, style, words):
    names = [pattern.format(style(word)) for word in words.split()]
    catalog = build_catalog(
        DataConfig(data=make_folder(tmp_path_factory.mktemp("d"), splits(2, 1, 1, names=names)))
    )
    assert (catalog.task.names, list(catalog.counts.values())) == (["a", "b"], [4, 2, 2])


def test_splits_inside_the_classes_and_classes_that_sound_like_splits(tmp_path, check):
    inside = {"/".join(folder.split("/")[::-1]): count for folder, count in splits().items()}
    assert check(make_folder(tmp_path / "inside", inside))["splits"] == CLEAN
    names = ["bullet_train", "test_tube"]
    things = make_folder(tmp_path / "things", dict.fromkeys(names, 5))
    assert "sound like splits" in check(things, status=2)["said"]
    assert check(things, "--class-level", 1)["classes"] == names


def test_a_level_at_which_every_class_holds_the_same_folders(tmp_path, check):
    make_folder(tmp_path, {f"{site}/{kind}": 4 for site in ("north", "south") for kind in "ab"})
    assert "north, south holds a, b" in check(tmp_path, status=2)["said"]
    assert check(tmp_path, "--class-level", 2)["classes"] == ["a", "b"]
    assert check(tmp_path, "--class-level", 1)["classes"] == ["north", "south"]
    assert "no folders at --class-level 3" in check(tmp_path, "--class-level", 3, status=2)["said"]


def test_system_folders_are_no_classes(tmp_path, check):
    junk = [
        "#recycle",
        "@Recycle",
        "#snapshot",
        "@__thumb",
        "System Volume Information",
        "a/@eaDir",
    ]
    report = check(make_folder(tmp_path, dict.fromkeys([*junk, "a", "#sunset", "$"], 5)))
    assert (report["classes"], sum(report["splits"].values())) == (["#sunset", "$", "a"], 15)


def labels_by_file(data, **settings):
    catalog = build_catalog(DataConfig(data=data, **settings))
    return {
        catalog.name(n).removeprefix(catalog.source.root + "/"): (
            split,
            catalog.task.labels.caption(catalog.targets[n]),
        )
        for split, span in catalog.spans.items()
        for n in span
    }


def test_kaggle(tmp_path, check):
    make_folder(tmp_path, {"train_images": 20, "test_images": 20})
    (tmp_path / "train.csv").write_text(
        "id_code,target\n" + "".join(f"{n},{n % 2}\n" for n in range(20))
    )
    (tmp_path / "test.csv").write_text("id_code\n" + "".join(f"{n}\n" for n in range(20)))
    (tmp_path / "sample_submission.csv").write_text("id_code,target\n0,0\n1,0\n")
    found = {path: label for path, (_, label) in labels_by_file(tmp_path).items()}
    assert found == {f"train_images/{n}.png": str(n % 2) for n in range(20)}
    assert "train.csv" in check(tmp_path)["said"]
    assert (
        main(
            [
                "apply",
                str(tmp_path / "test.csv"),
                "--schedule",
                "none",
                "--out",
                str(tmp_path.parent / "copies"),
            ]
        )
        == 0
    )
    assert len(list(tmp_path.parent.glob("copies/test_images/*"))) == 20


@pytest.mark.parametrize(
    ("name", "write"),
    [
        (
            "_classes.csv",
            lambda rows: (
                "filename, b, a\n"
                + "".join(f"{f}, {int(c == 'b')}, {int(c == 'a')}\n" for f, c in rows)
            ),
        ),
        ("metadata.csv", lambda rows: "file_name,label\n" + "".join(f"{f},{c}\n" for f, c in rows)),
        (
            "metadata.jsonl",
            lambda rows: "\n".join(json.dumps({"label": c, "file_name": f}) for f, c in rows),
        ),
    ],
)
def test_a_table_in_each_split(tmp_path, name, write):
    folders = {"train": "train", "valid": "val", "test": "test"}
    for folder in make_folder(tmp_path, dict.fromkeys(folders, 4)).iterdir():
        (folder / name).write_text(write([(f"{n}.png", "ab"[n % 2]) for n in range(4)]))
    wanted = {f"{f}/{n}.png": (s, "ab"[n % 2]) for f, s in folders.items() for n in range(4)}
    assert labels_by_file(tmp_path) == wanted


def test_class_folders_stay_the_labels_beside_a_table(tmp_path, check):
    make_folder(tmp_path, {"a": 5, "b": 5})
    (tmp_path / "notes.csv").write_text("path,label\na/0.png,x\nb/0.png,y\n")
    report = check(tmp_path)
    assert (report["classes"], "notes.csv" in report["said"]) == (["a", "b"], True)


def test_roboflows_copies_stay_together(tmp_path):
    for n in range(60):
        tag = hashlib.md5(bytes(n)).hexdigest()
        save(picture(f"x/{n}"), tmp_path / "ab"[n // 30] / f"s{n // 3}_jpg.rf.{tag}.png")
    sides = {
        (path.partition(".rf.")[0], split) for path, (split, _) in labels_by_file(tmp_path).items()
    }
    assert (len(sides), len({split for _, split in sides})) == (20, 3)


@pytest.fixture(scope="module")
def table(tmp_path_factory):
    root = make_folder(tmp_path_factory.mktemp("table"), {"pictures": 90})

    def write(header, cells, separator=","):
        rows = [[f"pictures/{n}.png", *map(str, cells(n))] for n in range(90)]
        lines = [header.split(","), *([f'"{c}"' for c in row] for row in rows)]
        (root / "t.csv").write_text("\n".join(separator.join(line) for line in lines))
        return root / "t.csv"

    return write


@pytest.mark.parametrize(
    ("header", "cells", "task", "names"),
    [
        ("path,label", lambda n: [n % 25], "classification", 25),
        ("path,label", lambda n: [["hot dog", "dog", "red panda"][n % 3]], "classification", 3),
        ("path,label", lambda n: [["tench, Tinca", "hen, Gallus"][n % 2]], "classification", 2),
        ("path,label,text", lambda n: [n % 2, f"note {n}"], "classification", 2),
        ("picture,species", lambda n: ["xyz"[n % 3]], "classification", 3),
        ("path,is_cat", lambda n: [n % 2], "classification", 2),
        ("path,label", lambda n: [["a", "b", "a;b"][n % 3]], "multilabel", 2),
        ("path,labels", lambda n: [["a", "b", "a b"][n % 3]], "multilabel", 2),
        ("path,tags", lambda n: [["", "big cat, b", "b"][n % 3]], "multilabel", 2),
        ("path,label", lambda n: [[["a"], ["b", "a"]][n % 2]], "multilabel", 2),
        ("id,helmet,mask,text", lambda n: [n % 2, n % 3 == 0, "1.0"], "multilabel", 3),
        ("path,label_1,label_2", lambda n: ["1" * (n % 2), "1" * (n % 3 == 0)], "multilabel", 2),
        ("path,a,b,is_valid", lambda n: [n % 2, n % 3 == 0, n % 5 == 0], "multilabel", 2),
        ("path,label", lambda n: [n / 8], "regression", 1),
        ("path,age", lambda n: [n % 40], "regression", 1),
        ("path,x,y,patient_id", lambda n: [n / 8, -n, n // 3], "regression", 2),
        ("path,text", lambda n: [f"{n:03}"], "text", 10),
    ],
)
def test_the_task_is_read_from_the_labels(table, check, header, cells, task, names):
    report = check(table(header, cells))
    assert (report["task"], len(report["classes"])) == (task, names)
    assert sum(report["splits"].values()) == 90


@pytest.mark.parametrize(
    ("header", "cells", "flags", "task"),
    [
        ("path,label", lambda n: [f"word{n}"], ["--task", "text"], "text"),
        ("path,label", lambda n: [n], ["--task", "regression"], "regression"),
        ("path,grade", lambda n: [n % 5], ["--task", "classification"], "classification"),
        (
            "path,label",
            lambda n: [["a", "b", "a b"][n % 3]],
            ["--task", "multilabel"],
            "multilabel",
        ),
        ("path,sex,age", lambda n: ["fm"[n % 2], n], ["--label-column", "AGE"], "regression"),
    ],
)
def test_where_it_could_be_two_things_the_flag_is_named(table, check, header, cells, flags, task):
    path = table(header, cells)
    assert flags[0] in check(path, status=2)["said"]
    assert check(path, *flags)["task"] == task


def test_numbers_as_people_write_them(table, check):
    clean = labels_by_file(table("path,mass", lambda n: [n / 4]))
    assert (
        labels_by_file(table("path,mass", lambda n: [str(n / 4).replace(".", ",")], ";")) == clean
    )
    report = check(table("path,mass", lambda n: [["", "#N/A"][n] if n < 2 else n / 4]))
    assert (report["task"], len(report["skipped"])) == ("regression", 2)
    typo = table("path,label", lambda n: [n / 4 if n else "3 kg"])
    assert "'3 kg' in the column 'label'" in check(typo, status=2)["said"]
    assert "thousands" in check(table("path,mass", lambda n: [f"{n + 1},250"]), status=2)["said"]


def test_test_images_do_not_shape_the_standardisation(table):
    catalog = build_catalog(DataConfig(data=table("path,mass", lambda n: [n**2 / 4])))
    assert catalog.task.labels.centres == pytest.approx(catalog.targets_of("train").mean(0))


@given(
    st.permutations(range(4)),
    st.sampled_from(",;\t|"),
    st.sampled_from(STYLES),
    st.sampled_from(["image_id,target,set", "File Name,Class,Partition", "photo,kind,part"]),
)
def test_headers_in_any_order_case_and_words(table, order, separator, style, header):
    path = table("path,label", lambda n: [0])
    rows = [[*style(header).split(","), "patient_id"]]
    rows += [[f"{n}.png", "ab"[n % 2], ["train", "val", "test"][n % 3], "p"] for n in range(12)]
    path.write_text("\n".join(separator.join(row[n] for n in order) for row in rows))
    wanted = {f"pictures/{n}.png": (rows[n + 1][2], rows[n + 1][1]) for n in range(12)}
    assert labels_by_file(path) == wanted


def test_an_unused_column_is_named_and_a_flag_uses_it(table, check):
    path = table("path,label,patient_id", lambda n: ["ab"[n // 3 % 2], n // 3])
    assert "'patient_id'" in check(path)["said"]
    found = labels_by_file(path, group_column="patient id")
    assert len({(int(name[9:-4]) // 3, split) for name, (split, _) in found.items()}) == 30
    assert "'path', 'label', 'patient_id'" in check(path, "--group-column", "x", status=2)["said"]


@pytest.mark.parametrize("odd", ["Cat", "#N/A", "hot_dog"])
def test_labels_that_look_alike_or_missing_are_asked_about(table, check, odd):
    data = table("path,label", lambda n: [["cat", "hot dog", odd][n % 3]])
    assert repr(odd) in check(data, status=2)["said"]
    assert odd in check(data, "--assume", "exact-labels")["classes"]


@pytest.mark.parametrize(("on_disk", "typed"), [("NFD", "NFC"), ("NFC", "NFD")])
def test_accents_match(tmp_path, on_disk, typed):
    make_folder(tmp_path, {unicodedata.normalize(on_disk, "café"): 10})
    rows = "".join(f"café/{n}.png,{n % 2}\n" for n in range(10))
    (tmp_path / "t.csv").write_text(unicodedata.normalize(typed, "path,label\n" + rows))
    assert len(pba.ImageDataset(tmp_path / "t.csv")) == 10


def test_a_row_that_sounds_like_a_header_is_a_row(tmp_path, check):
    for n in range(10):
        save(picture(f"x/{n}"), tmp_path / f"image{n}.png")
    (tmp_path / "t.csv").write_text(
        "id,target\n" + "".join(f"image{n},class{n % 2}\n" for n in range(10))
    )
    assert sum(check(tmp_path / "t.csv")["splits"].values()) == 10


def test_a_bare_id_that_fits_two_files_is_refused(tmp_path, check):
    make_folder(tmp_path, {"left": 4, "right": 4})
    (tmp_path / "t.csv").write_text("id,label\n0,a\n1,b\n")
    assert "left/0.png, right/0.png" in check(tmp_path / "t.csv", status=2)["said"]


@pytest.mark.parametrize(
    ("name", "what"), [("a.xlsx", "workbook"), ("a.tar.gz", "archive"), ("a.png", "one image")]
)
def test_what_is_no_table_is_called_what_it_is(tmp_path, check, name, what):
    (tmp_path / name).write_bytes(b"PK\3\4\0")
    assert what in check(tmp_path / name, status=2)["said"]


@pytest.mark.parametrize(
    ("header", "label"),
    [
        ("text", lambda n, odd: "ab" * (1 + n % 3 + 4 * odd)),
        ("mass", lambda n, odd: n / 4 - 50 * odd),
        ("tags", lambda n, odd: "a;b" if odd else ["a", "b", "a;c", "b;c", "a"][n % 5]),
    ],
)
def test_test_labels_change_nothing_that_a_search_sees(table, header, label):
    def seen(odd):
        def cells(n):
            return ["test" if n >= 50 else "train", label(n, odd and n >= 50)]

        catalog = build_catalog(DataConfig(data=table(f"path,split,{header}", cells)))
        return catalog.task, catalog.fingerprint("train", "val")

    assert seen(False) == seen(True)


def test_a_row_of_totals_does_not_turn_tags_into_numbers(table, check):
    path = table("path,rust,miner", lambda n: [n % 2, int(n % 3 == 0)])
    path.write_text(path.read_text() + "\nTotal,45,30")
    report = check(path)
    assert (report["task"], len(report["skipped"])) == ("multilabel", 1)
