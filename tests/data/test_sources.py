"""One source lies in one split: a patient, a video, a picture and its copies."""

import io
import shutil
from collections import defaultdict
from pathlib import Path

import numpy as np
import pytest
from box_data import write
from folders import make_folder, picture, splits
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageOps
from task_data import save

import pba
from pba.core.settings import DataConfig
from pba.data.groups import MARKS, separated
from pba.data.sites import open_catalog


def photo(seed, size=(64, 48)):
    coarse = np.random.default_rng(seed).integers(30, 226, (5, 5, 3), dtype=np.uint8)
    return Image.fromarray(coarse).resize(size, Image.Resampling.BICUBIC)


def names_by_split(data, **settings):
    catalog = open_catalog(DataConfig(data=data, **settings))
    return {split: [Path(catalog.name(n)) for n in span] for split, span in catalog.spans.items()}


def straddlers(data, source_of, **settings):
    found = defaultdict(set)
    for split, paths in names_by_split(data, **settings).items():
        assert paths
        for path in paths:
            found[source_of(path)].add(split)
    return [source for source, own in found.items() if len(own) > 1]


def patients_table(root, header, cells):
    lines = [f"path,label,{header}"]
    for n in range(60):
        save(photo(n), root / f"{n}.png")
        lines.append(f"{n}.png,{'ab'[n // 3 % 2]},{cells(n)}")
    return write(root / "labels.csv", "\n".join(lines))


def patient_of(path):
    return int(path.stem) // 3


@pytest.mark.parametrize(
    ("header", "cells"),
    [
        ("patient_id", lambda n: n // 3),
        ("PatientID", lambda n: f"{'pP'[n % 2]}{n // 3}"),
        ("subject,visit", lambda n: f"{n // 3}{'.0' * (n % 2)},{n % 3}"),
        ("lesion_id,hospital_id", lambda n: f"HAM_{n // 3},{n % 2}"),
        ("tree_uid", lambda n: n // 3),
        ("video", lambda n: f"take{n // 3}.mp4"),
    ],
)
def test_a_column_of_sources_is_found_by_its_name(tmp_path, header, cells):
    data = patients_table(tmp_path, header, cells)
    assert not straddlers(data, patient_of)
    assert straddlers(data, patient_of, assume="independent")


@pytest.mark.parametrize("cells", [lambda n: f"K{n // 3}", lambda n: 100 + n // 3])
def test_a_column_that_only_might_name_sources_is_asked_about(tmp_path, check, cells):
    data = patients_table(tmp_path, "Tier", cells)
    assert "'Tier'" in check(data, status=2)["said"]
    assert not straddlers(data, patient_of, group_column="Tier")


@pytest.mark.parametrize(
    ("header", "cells"),
    [
        ("age", lambda n: 20 + n % 7),
        ("class_id", lambda n: n // 3 % 2),
        ("scene", lambda n: ["indoor", "outdoor"][n % 2]),
        ("weight", lambda n: n // 3 + 0.5),
    ],
)
def test_other_columns_tie_nothing(tmp_path, header, cells):
    assert (open_catalog(DataConfig(data=patients_table(tmp_path, header, cells))).groups < 0).all()


def test_a_table_of_boxes_keeps_its_patients_together(tmp_path):
    data = patients_table(tmp_path, "patient,xmin,ymin,xmax,ymax", lambda n: f"{n // 3},1,2,20,30")
    assert not straddlers(data, patient_of)


@pytest.mark.parametrize(
    "pattern",
    [
        "{label}/patient{source}/{n}.png",
        "{label}/{source}x/{n}.png",
        "{label}/case_{source}_slice_{n}.png",
        "{label}/take{source}-frame{n}.png",
        "{label}/P{source}_{n}.png",
        "{label}/roof{source}_tile_{n}.png",
        "{label}/pic{source}{copy}.png",
        "{label}/pic{source}_jpg.rf.{n:032}.png",
    ],
)
def test_paths_keep_a_source_together(tmp_path, pattern):
    sources = {}
    for n in range(72):
        copy = ["", "_aug1", "_flipped"][n % 3]
        path = tmp_path / pattern.format(label="ab"[n // 3 % 2], source=n // 3, n=n, copy=copy)
        save(photo(n), path)
        sources[path] = n // 3
    assert not straddlers(tmp_path, sources.get)


@pytest.mark.parametrize(
    "pattern",
    ["frame_{n}", "{label}_{n}", "IMG_20240101_{n}", "cat ({n})", "n0{label}1_{n}", "case_{n}"],
)
def test_names_that_only_count_tie_nothing(tmp_path, pattern):
    for number, (folder, count) in enumerate(splits(12).items()):
        for n in range(count):
            name = pattern.format(label=folder[-1], n=n)
            save(photo(100 * number + n), tmp_path / folder / f"{name}.png")
    assert (open_catalog(DataConfig(data=tmp_path)).groups < 0).all()


def as_jpeg(image):
    file = io.BytesIO()
    image.save(file, "JPEG", quality=70)
    return Image.open(file)


def a_moment_later(image):
    noise = np.random.default_rng(0).normal(0, 3, (image.height, image.width, 3))
    return Image.fromarray((np.roll(image, 1, 1) + noise + 4).clip(0, 255).astype(np.uint8))


COPIES = {
    "bmp": lambda image: image,
    "jpeg": as_jpeg,
    "smaller": lambda image: image.resize((40, 30)),
    "mirrored": ImageOps.mirror,
    "next frame": a_moment_later,
}


@pytest.mark.parametrize("change", COPIES)
def test_copies_are_known_by_their_pixels(tmp_path, change):
    for n in range(40):
        save(photo(n), tmp_path / f"{'ab'[n % 2]}/{n}.png")
        save(COPIES[change](photo(n)), tmp_path / f"{'ab'[n % 2]}/{100 + n}.bmp")
    assert not straddlers(tmp_path, lambda path: int(path.stem) % 100)


@pytest.mark.parametrize("noise", [2, 60])
def test_images_that_merely_look_alike_are_not_merged(tmp_path, noise):
    """A production line: one scene, with a small part in any place."""
    rng = np.random.default_rng(0)
    for n in range(200):
        pixels = np.array(photo(0)) // 2 + rng.integers(noise, size=(48, 64, 3), dtype=np.uint8)
        top, left = rng.integers(40), rng.integers(56)
        pixels[top : top + 6, left : left + 6, n % 2] = 255
        save(pixels, tmp_path / f"{'ab'[n % 2]}/{n}.png")
    catalog = open_catalog(DataConfig(data=tmp_path))
    assert len(set(catalog.units("train"))) > 0.9 * catalog.counts["train"]


def test_what_the_users_splits_share_is_left_out_and_counted(tmp_path, check):
    make_folder(tmp_path, splits())
    Image.open(tmp_path / "train/a/0.png").save(tmp_path / "val/a/again.bmp")
    shutil.copy(tmp_path / "val/b/1.png", tmp_path / "test/b/again.png")
    save(picture("a/other"), tmp_path / "train/a/patient7/0.png")
    save(picture("a/another"), tmp_path / "test/a/patient7/1.png")
    report = check(tmp_path)
    assert report["splits"] == {"train": 17, "val": 8, "test": 8}
    assert "1 of the 9 images of val" in report["said"]
    assert "2 of the 10 images of test" in report["said"]
    assert len(pba.ImageDataset(tmp_path, "test", verify=False)) == 8


def test_a_split_that_shares_every_source_is_not_replaced_unasked(tmp_path, check):
    data = patients_table(tmp_path, "patient,split", lambda n: f"{n // 3},{'test' * (n % 3 == 0)}")
    assert "20 of the 20 images of test" in check(data, status=2)["said"]
    assert not straddlers(data, patient_of, assume="made-splits")
    assert check(data, "--test-size", 0)["splits"]["test"] == 0


def test_too_few_sources_for_a_split_stop_the_command(tmp_path, check):
    for n in range(40):
        save(photo(n), tmp_path / f"{'ab'[n % 2]}/video{n % 2}_frame{n}.png")
    assert "too few sources" in check(tmp_path, status=2)["said"]
    assert check(tmp_path, "--assume", "independent")["splits"]["test"] == 8


def test_a_site_loses_the_images_that_home_has_too(tmp_path):
    home = make_folder(tmp_path / "home", splits())
    site = make_folder(tmp_path / "site", {"away/a": 4, "away/b": 4}) / "away"
    Image.open(home / "train/a/0.png").save(site / "a/again.bmp")
    assert len(names_by_split(home, test_data=site)["test"]) == 8


def test_a_flag_column_gives_the_split(tmp_path):
    data = patients_table(tmp_path, "is_valid", lambda n: n < 12)
    assert sorted(int(path.stem) for path in names_by_split(data)["val"]) == list(range(12))


@given(
    st.lists(st.tuples(*[st.integers(0, 2)], *[st.integers(0, 25)] * 2), min_size=1, max_size=60)
)
def test_no_source_is_left_in_two_splits_and_the_test_sways_no_other(rows):
    given, pictures, ties = np.array(rows).T
    marks = np.zeros(len(rows), MARKS)
    marks["picture"] = pictures + 1
    marks["tie"] = ties
    _, is_shared = separated(marks, given, None)
    assert not is_shared[given == 0].any()
    for key in (marks["picture"], marks["tie"]):
        for value in set(key.tolist()) - {0}:
            assert len(set(given[(key == value) & ~is_shared])) <= 1
    others = given != 2
    if others.any():
        assert (separated(marks[others], given[others], None)[1] == is_shared[others]).all()


@pytest.mark.parametrize("damaged", ["test/*/*", "val/a/*", "train/a/*"])
def test_skipped_files_are_counted_split_by_split(tmp_path, check, damaged):
    make_folder(tmp_path, splits(8, 4, 1) | {"train/b": 30, "val/b": 1})
    for path in tmp_path.glob(damaged):
        path.write_bytes(b"")
    split = damaged.partition("/")[0]
    assert f"files of {split} cannot be used" in check(tmp_path, status=2)["said"]
    with pytest.raises(pba.PBAError, match="too many to skip"):
        pba.ImageDataset(tmp_path, split)


def test_a_strict_dataset_skips_nothing(tmp_path):
    (make_folder(tmp_path, splits()) / "train/a/0.png").write_bytes(b"")
    with pytest.raises(pba.PBAError, match="--strict"):
        pba.ImageDataset(tmp_path, "train", verify=False, strict=True)
