"""Messy folders and manifests, as `pba check` reports them."""

import shutil
from collections import defaultdict

import numpy as np
import pytest
from folders import make_folder, picture, snapshot, splits
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

import pba
from pba.core.settings import DataConfig
from pba.data.catalog import build_catalog
from pba.data.groups import MARKS, separated
from pba.data.splits import assign_splits

CLEAN = {"train": 16, "val": 8, "test": 8}


@pytest.fixture
def data(tmp_path):
    return make_folder(tmp_path / "data", splits())


def test_every_suffix_and_a_misnamed_file(data, check):
    for suffix in ("JPG", "jfif", "gif", "webp", "avif", "bmp", "ppm", "tif"):
        picture(f"a/{suffix}").save(data / f"train/a/x.{suffix}")
    picture("a/misnamed").save(data / "train/a/misnamed.jpg", "PNG")
    report = check(data)
    assert (report["splits"]["train"], report["skipped"]) == (25, [])


def test_junk_is_never_an_image_or_a_class(data, check):
    for folder in (data, data / "train", data / "train/a"):
        make_folder(folder, {"__MACOSX/a": 1, ".ipynb_checkpoints": 1})
        for name in (".DS_Store", "._a.jpg", "Thumbs.db", "labels.csv", "LICENSE"):
            (folder / name).write_text("junk")
    report = check(data)
    assert (report["classes"], report["splits"], report["skipped"]) == (["a", "b"], CLEAN, [])


def test_damaged_files_are_named_and_skipped(data, check):
    (data / "train/a/empty.jpg").touch()
    picture("a/half", (200, 200)).save(half := data / "train/a/half.jpg")
    half.write_bytes(half.read_bytes()[: half.stat().st_size // 2])
    (data / "train/a/link.png").symlink_to("nowhere.png")
    report = check(data)
    reasons = {item["path"].split("/")[-1]: item["reason"] for item in report["skipped"]}
    assert report["splits"] == CLEAN
    assert "empty" in reasons["empty.jpg"]
    assert "half-written" in reasons["half.jpg"]
    assert "missing" in reasons["link.png"]
    assert "empty.jpg" in check(data, "--strict", status=2)["said"]
    for number in range(8):
        (data / f"train/b/{number}.jpg").write_text("<html>")
    assert "too many" in check(data, status=2)["said"]


@pytest.mark.parametrize(
    ("counts", "wanted"),
    [
        (splits(names=("Train", "valid", "testing")), CLEAN),
        (splits(names=("wrap/per/training", "wrap/per/Validation", "wrap/per/test")), CLEAN),
        (splits(names=("train/train", "val/val", "test/test")), CLEAN),
        (splits(train=10, val=0), {"train": 16, "val": 4, "test": 8}),
        (splits(train=10, test=0), {"train": 16, "val": 8, "test": 4}),
        (
            {"wrapper/a": 10, "wrapper/b/x": 5, "wrapper/b/y/z": 5},
            {"train": 12, "val": 4, "test": 4},
        ),
    ],
)
def test_layouts(tmp_path, check, counts, wanted):
    report = check(make_folder(tmp_path, counts))
    assert (report["classes"], report["splits"]) == (["a", "b"], wanted)


def test_a_class_may_be_called_train_and_names_take_any_script(tmp_path, check):
    names = ["car", "train", "with space", "猫"]
    assert check(make_folder(tmp_path, dict.fromkeys(names, 5)))["classes"] == names


def test_links_are_followed_and_loops_are_not(tmp_path, data, check):
    make_folder(tmp_path / "elsewhere", {"more": 3})
    (data / "train/a/more").symlink_to(tmp_path / "elsewhere/more")
    for link, target in (
        ("train/a/up", ".."),
        ("train/b/top", "../../.."),
        ("train/self", "."),
        ("knot", "knot"),
    ):
        (data / link).symlink_to(target)
    report = check(data)
    assert (report["classes"], report["splits"]["train"]) == (["a", "b"], 19)


def test_labels_are_matched_by_name(tmp_path, check):
    counts = {**splits(classes="bc"), "train/a": 8, "test/a": 1, "val/extra": 2, "val/a": 0}
    assert "--assume known-classes" in check(make_folder(tmp_path, counts), status=2)["said"]
    report = check(tmp_path, "--assume", "known-classes")
    assert report["classes"] == ["a", "b", "c"]
    for words in (
        "val has no image of 'a'",
        "train lacks: 'extra'",
        "val/a has no images",
    ):
        assert words in report["said"]
    for verify in (True, False):
        assert len(pba.ImageDataset(tmp_path, verify=verify)) == sum(counts.values())
        val = pba.ImageDataset(tmp_path, "val", verify=verify, assume="known-classes")
        assert [label for _, label in val] == [1] * 4 + [2] * 4


def test_duplicates_are_reported(data, check):
    shutil.copy(data / "train/a/0.png", data / "train/a/twin.png")
    shutil.copy(data / "train/a/1.png", data / "test/a/leak.png")
    shutil.copy(data / "train/a/2.png", data / "train/b/mislabelled.png")
    warnings = check(data)["warnings"]
    for name, words in (
        ("twin", "one split"),
        ("leak", "They are left out"),
        ("mislabelled", "two different labels"),
    ):
        assert any(name in warning and words in warning for warning in warnings)


def test_tiny_classes_imbalance_and_small_validation_warn(tmp_path, check):
    report = check(make_folder(tmp_path, {"big": 40, "one": 1, "two": 2}))
    assert report["classes"] == ["big", "one", "two"]
    for words in (
        "one or two training images: 'one', 'two'",
        "balanced-accuracy",
        "too small to rank",
    ):
        assert words in report["said"]


@pytest.mark.parametrize("folder", ["only", "."])
def test_a_search_needs_two_classes(tmp_path, folder):
    data = make_folder(tmp_path / "data", {folder: 6})
    with pytest.raises(pba.PBAError, match=r"two classes.*pba apply"):
        pba.search(pba.SearchConfig(data=data, out=tmp_path / "run"))
    assert not (tmp_path / "run").exists()


def test_deep_images_share_one_white_level_in_8_bits(tmp_path):
    for name, value in (("dark", 200), ("bright", 4000)):
        (tmp_path / name).mkdir()
        Image.fromarray(np.full((8, 8), value, np.uint16)).save(tmp_path / name / "0.png")
    assert build_catalog(DataConfig(data=tmp_path, bands="8-bit")).levels[:2] == (4095, 0)
    for bands, wanted in ((None, [4000, 200]), ("8-bit", [249, 12])):
        images = pba.ImageDataset(tmp_path, bands=bands)
        assert [int(image[0, 0, 0]) for image, _ in images] == wanted


def test_other_depths_among_sixteen_bit_files_are_scaled_and_reported(tmp_path, check):
    ramp = np.linspace(0, 1, 64).reshape(8, 8)
    for top, dtype in ((65535, np.uint16), (4095, np.uint16), (1, np.float32)):
        Image.fromarray((ramp * top).astype(dtype)).save(tmp_path / f"{top}.tif")
    means = [image.float().mean() for image, _ in pba.ImageDataset(tmp_path)]
    assert means == pytest.approx([32767, 2047, 32767], abs=1)  # a dark image stays dark
    assert "1.tif" in check(tmp_path, "--val-size", "0", "--test-size", "0")["said"]


def test_deep_images_share_one_black_level_and_a_hot_pixel_is_clipped(tmp_path):
    for n in range(12):
        pixels = np.random.default_rng(n).integers(100, 2000, (8, 8)).astype(np.int32)
        pixels[0, :2] = 1000, -1000 * (n % 2)
        (tmp_path / "data" / "ab"[n % 2]).mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels).save(tmp_path / f"data/{'ab'[n % 2]}/{n}.tif")
    (grey,) = {
        int(image[0, 0, 0]) for image, _ in pba.ImageDataset(tmp_path / "data", bands="8-bit")
    }
    assert grey == round(255 * 2000 / 5095)
    config = pba.TrainConfig(
        data=tmp_path / "data", schedule="none", epochs=1, bands="8-bit", out=tmp_path / "run"
    )
    hot = np.full((16, 16), 1000, np.uint16)
    hot[0, 0] = 60_000
    assert pba.load_model(pba.train(config).out).preprocess(Image.fromarray(hot))[0, 8, 8] == grey


def test_nothing_is_written_among_the_images(data):
    before = snapshot(data)
    pba.train(pba.TrainConfig(data=data, schedule="none", epochs=1, out=data.parent / "run"))
    with pytest.raises(pba.PBAError, match="never written to"):
        pba.train(pba.TrainConfig(data=data, schedule="none", out=data / "run"))
    assert snapshot(data) == before


def test_made_splits_are_stratified_and_ignore_names(tmp_path):
    make_folder(tmp_path, {"a": 50, "b": 25, "c": 10})
    first = build_catalog(DataConfig(data=tmp_path))
    counts = [np.bincount(first.targets[span]).tolist() for span in first.spans.values()]
    assert counts == [[30, 15, 6], [10, 5, 2], [10, 5, 2]]
    (tmp_path / "a/0.png").rename(tmp_path / "a/zzz.png")
    assert build_catalog(DataConfig(data=tmp_path)).digests.tolist() == first.digests.tolist()
    smaller = build_catalog(DataConfig(data=tmp_path, train_size=17, val_size=9))
    assert smaller.counts == {"train": 17, "val": 9, "test": 17}
    assert smaller.fingerprint("test") == first.fingerprint("test")
    with pytest.raises(pba.PBAError, match="--train-size is 99"):
        build_catalog(DataConfig(data=tmp_path, train_size=99))


@given(
    st.lists(
        st.tuples(st.integers(0, 3), st.integers(0, 60), st.integers(-1, 25)),
        min_size=1,
        max_size=80,
    )
)
def test_copies_and_groups_never_straddle_and_every_class_trains(rows):
    labels, pictures, groups = np.array(rows).T
    digests = np.random.default_rng(0).integers(2**63, size=61, dtype=np.uint64)[pictures]
    marks = np.zeros(len(rows), MARKS)
    marks["picture"] = digests
    marks["tie"] = groups + 1
    given = np.zeros(len(rows), np.int8)
    made = assign_splits(given, labels, digests, separated(marks, given, None)[0], DataConfig())
    seen = defaultdict(set)
    for split, digest, group in zip(made, digests, groups, strict=True):
        seen["picture", digest].add(split)
        if group >= 0:
            seen["group", group].add(split)
    assert all(len(found) == 1 for found in seen.values())
    assert set(labels[made == 0]) == set(labels)


def manifest_rows(root):
    make_folder(root / "my images", {"é": 15, "b": 15})
    labels = {"é": "007", "b": "7"}
    rows = [
        f"my images/{folder}/{n}.png,{labels[folder]},p{n // 3}"
        for folder in labels
        for n in range(15)
    ]
    return "\n".join(["path,label,group", *rows]) + "\n"


@pytest.mark.parametrize(
    "save",
    [
        lambda text: text.replace(",", ";").replace("\n", "\r\n").encode("utf-8-sig"),
        lambda text: text.replace(",", "\t").encode("utf-16"),
        lambda text: text.replace(",", " | ").encode("cp1252"),
        lambda text: text.replace("path,label,group", '"Path", "LABEL",Group ').encode(),
        lambda text: ("My survey,,\n\n" + text.replace("\n", "\n,,\n")).encode(),
        lambda text: ("sep=,\r" + text.replace("/", "\\").replace("\n", "\r")).encode(),
    ],
)
def test_manifests_as_people_save_them(tmp_path, save):
    text = manifest_rows(tmp_path)
    (tmp_path / "clean.csv").write_text(text)
    (tmp_path / "saved.csv").write_bytes(save(text))
    clean, saved = (
        build_catalog(DataConfig(data=tmp_path / n, assume="exact-labels"))
        for n in ("clean.csv", "saved.csv")
    )
    assert (saved.task.names, saved.skipped) == (["007", "7"], [])
    assert saved.fingerprint(*saved.spans) == clean.fingerprint(*clean.spans)
    assert [len(set(saved.groups[span])) for span in saved.spans.values()] == [3, 1, 1]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a.png,cat", "no header"),
        ("path,label,split\na.png,cat,tset", "line 2: unknown split 'tset'. Did you mean 'test'"),
        ("path,label\na,b.png,cat", "line 2: the cells do not match"),
        ('path,label\n"a.png,cat\nb.png,cat', "open quote"),
    ],
)
def test_bad_manifests_are_explained(tmp_path, check, text, message):
    (tmp_path / "m.csv").write_text(text)
    assert message in check(tmp_path / "m.csv", status=2)["said"]
