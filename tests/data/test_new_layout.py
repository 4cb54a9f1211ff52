"""A new format needs one function and one row of `READERS`."""

import os

import pytest
from PIL import Image

import pba
from pba.formats import detect
from pba.formats.doubts import Doubt, Topic
from pba.formats.index import Sample, collect


def read(tree, options):
    """The class is the start of the file's name, as in cat.0.png."""
    images = list(tree.images())
    if any(os.sep in name or name.count(".") != 2 for name in images):
        return None
    entries = [Sample(name, label=name.split(".")[0]) for name in images]
    for name in tree.ending_in(".ask"):
        entries.append(Doubt.question(f"What is {name}?", Topic[name.removesuffix(".ask")]))
    return collect(tree.root, entries)


@pytest.fixture(autouse=True)
def new_format(monkeypatch):
    monkeypatch.setattr(detect, "READERS", (read, *detect.READERS))


def dataset_of(root, names):
    """The grey level of each image is its place among the names."""
    for grey, name in enumerate(names):
        path = root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.new("L", (8, 8), grey).save(path)
    return pba.ImageDataset(root)


def test_a_new_reader_labels_the_folder_that_it_fits(tmp_path):
    dataset = dataset_of(tmp_path / "pets", ["cat.0.png", "cat.1.png", "dog.0.png", "dog.1.png"])
    assert list(dataset.classes) == ["cat", "dog"]
    label_of_grey = {int(image[0, 0, 0]): label for image, label in dataset}
    assert label_of_grey == {0: 0, 1: 0, 2: 1, 3: 1}


def test_other_folders_go_on_to_the_next_readers(tmp_path):
    names = ["day/cat.0.png", "day/dog.0.png", "night/cat.1.png", "night/dog.1.png"]
    dataset = dataset_of(tmp_path / "pets", names)
    assert list(dataset.classes) == ["day", "night"]


def test_a_question_stops_every_caller_that_does_not_pass_over_its_topic(tmp_path, check):
    root = tmp_path / "pets"
    dataset_of(root, ["cat.0.png", "dog.0.png"])
    (root / "UNREAD_LABELS.ask").touch()
    assert "What is UNREAD_LABELS.ask?" in check(root, status=2)["said"]
    assert len(pba.ImageDataset(root)) == 2
    (root / "FILES.ask").touch()
    with pytest.raises(pba.PBAError, match="What is FILES"):
        pba.ImageDataset(root)
