"""A new layout of folders needs two functions and one row of `LAYOUTS`."""

import os

import pytest
from PIL import Image

import pba
from pba.formats import folders
from pba.formats.layouts.folder import Layout


def fits(folder):
    """The class is the start of the file's name, as in cat.0.png."""
    images, subfolders = folder.tree.contents(folder.top)
    return not subfolders and all(name.count(".") == 2 for name in images)


def add_entries(folder):
    for path in folder.tree.images(folder.top):
        label = os.path.basename(path).split(".")[0]
        folder.add_image(path, label)


@pytest.fixture(autouse=True)
def new_layout(monkeypatch):
    monkeypatch.setattr(folders, "LAYOUTS", (Layout(fits, add_entries), *folders.LAYOUTS))


def dataset_of(root, names):
    """The grey level of each image is its place among the names."""
    for grey, name in enumerate(names):
        path = root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.new("L", (8, 8), grey).save(path)
    return pba.ImageDataset(root)


def test_a_new_layout_labels_the_folder_that_it_fits(tmp_path):
    dataset = dataset_of(tmp_path / "pets", ["cat.0.png", "cat.1.png", "dog.0.png", "dog.1.png"])
    assert list(dataset.classes) == ["cat", "dog"]
    label_of_grey = {int(image[0, 0, 0]): label for image, label in dataset}
    assert label_of_grey == {0: 0, 1: 0, 2: 1, 3: 1}


def test_other_folders_go_on_to_the_next_layouts(tmp_path):
    names = ["day/cat.0.png", "day/dog.0.png", "night/cat.1.png", "night/dog.1.png"]
    dataset = dataset_of(tmp_path / "pets", names)
    assert list(dataset.classes) == ["day", "night"]
