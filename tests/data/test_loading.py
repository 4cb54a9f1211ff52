"""The dataset, the collate function, the pixel cache and the loader."""

import errno
import os
import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
import pytest
import torch
from folders import make_folder, splits
from PIL import Image
from scipy.io import savemat
from torch.nn import functional as F
from torch.utils.data import DataLoader
from torchvision import datasets

import pba
from pba.core.settings import DataConfig
from pba.data.catalog import build_catalog
from pba.data.loader import Loader
from pba.data.pixels import store
from pba.data.pixels.cache import Cache
from pba.data.pixels.resize import Resize

CROP = Resize("crop", (16, 16))


@pytest.fixture(autouse=True)
def cache_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("PBA_CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture
def data(tmp_path):
    return make_folder(tmp_path / "data", splits(train=20), size=lambda n: (9 + 2 * n, 50 - n))


def pixels_of(data, resize=CROP, gigabytes=1.0, workers=2):
    return build_catalog(DataConfig(data=data, cache_gb=gigabytes)).pixels(
        resize, gigabytes, workers
    )


def everything(pixels):
    return [image.tobytes() for image in pixels.images(range(len(pixels.sizes)))]


def test_the_dataset_decodes_when_asked(data):
    dataset = pba.ImageDataset(data, verify=False)
    assert (len(dataset), dataset.classes) == (56, ["a", "b"])
    Image.new("RGB", (3, 2), (1, 2, 3)).save(dataset.path(0))
    assert dataset[0][0].tolist() == [[[value] * 3] * 2 for value in (1, 2, 3)]
    os.remove(dataset.path(1))
    with pytest.raises(pba.PBAError, match="missing"):
        dataset[1]
    assert pba.ImageDataset(data, "val", "8x24")[0][0].shape == (3, 8, 24)


def test_pad_collate_in_a_loader_with_an_augment(data):
    dataset = pba.ImageDataset(data)
    augment = pba.Augment(pba.Policy(slots=[("Invert", 1, 0)], shift=0.3), seed=0)
    collate = partial(pba.pad_collate, multiple=32, fill=(1, 2, 3), transforms=[augment])
    batch = next(iter(DataLoader(dataset, 4, collate_fn=collate, num_workers=1)))
    assert batch.images.shape == (4, 3, 32, 64)
    assert batch.sizes.tolist() == [list(dataset[i][0].shape[1:]) for i in range(4)]
    assert batch.mask.sum((1, 2)).tolist() == batch.sizes.prod(1).tolist()
    assert (batch.images.permute(0, 2, 3, 1)[~batch.mask] == torch.tensor([1, 2, 3])).all()
    assert batch.labels.tolist() == [0] * 4


def test_pad_collate_pads_masks_and_takes_two_dimensions():
    samples = [(torch.ones(h, w), torch.ones(h, w, dtype=torch.uint8)) for h, w in ((1, 2), (2, 1))]
    batch = pba.pad_collate(samples, target_fill=-1)
    assert batch.images.tolist() == [[[1, 1], [0, 0]], [[1, 0], [1, 0]]]
    assert batch.labels.tolist() == [[[1, 1], [-1, -1]], [[1, -1], [1, -1]]]
    assert pba.pad_collate([torch.ones(3, 2, 2)]).labels is None
    with pytest.raises(pba.PBAError, match="agree in channels"):
        pba.pad_collate([torch.ones(3, 2, 2), torch.ones(1, 2, 2)])


def test_pad_collate_takes_dicts():
    samples = [
        {
            "image": torch.ones(3, side, 2),
            "mask": np.ones((side, 2), np.uint8),
            "boxes": torch.ones(side, 4),
            "meta": {"id": side, "path": Path("a.png"), "name": "a"},
        }
        for side in (1, 2)
    ]
    batch = pba.pad_collate(samples, target_fill=255)
    assert (batch.images.shape, batch.sizes.tolist()) == ((2, 3, 2, 2), [[1, 2], [2, 2]])
    assert batch.labels["mask"].tolist() == [[[1, 1], [255, 255]], [[1, 1], [1, 1]]]
    assert [len(boxes) for boxes in batch.labels["boxes"]] == [1, 2]
    meta = batch.labels["meta"]
    assert (meta["id"].tolist(), meta["name"], meta["path"][1]) == (
        [1, 2],
        ["a"] * 2,
        Path("a.png"),
    )
    assert batch.to("meta").labels["boxes"][1].is_meta
    with pytest.raises(pba.PBAError, match="under 'image'"):
        pba.pad_collate([{"photo": torch.ones(3, 2, 2)}])


def test_pad_collate_takes_volumes_with_their_labels():
    shapes = [(3, 5, 2), (1, 2, 6)]
    samples = [(torch.rand(2, *shape), torch.randint(9, shape)) for shape in shapes]
    batch = pba.pad_collate(samples, multiple=4, fill=7)
    assert batch.sizes.tolist() == [list(shape) for shape in shapes]
    for number, ((depth, height, width), (volume, labels)) in enumerate(
        zip(shapes, samples, strict=True)
    ):
        margins = (0, 8 - width, 0, 8 - height, 0, 4 - depth)
        assert torch.equal(batch.images[number], F.pad(volume, margins, value=7))
        assert torch.equal(batch.labels[number], F.pad(labels, margins, value=-1))
    assert torch.equal(batch.mask, batch.labels >= 0)


def test_statistics_come_from_training_pixels_without_padding(tmp_path):
    data = make_folder(tmp_path / "data", splits(), size=(16, 9))
    values = np.stack([Image.open(path) for path in data.glob("train/*/*")]) / 255
    mean, std = pixels_of(data, Resize("pad", (16, 16))).statistics(16)
    assert mean == pytest.approx(values.mean((0, 1, 2)), abs=1e-4)
    assert std == pytest.approx(values.std((0, 1, 2)), abs=1e-4)


@pytest.mark.parametrize("resize", [CROP, Resize("pad", (16, 32)), Resize()])
def test_cached_bounded_and_streamed_pixels_are_the_same(data, cache_folder, resize):
    streamed = pixels_of(data, resize, gigabytes=0)
    assert not cache_folder.exists()
    bounded = pixels_of(data, resize, gigabytes=20e-6)
    assert sum(path.stat().st_size for path in cache_folder.iterdir()) <= 20_000
    whole = pixels_of(data, resize)
    assert streamed.cached == 0 < bounded.cached < whole.cached == 56
    assert everything(streamed) == everything(bounded) == everything(whole)


def test_the_cache_is_built_once_and_notices_a_changed_file(data, monkeypatch):
    loads, load = [], store.load
    monkeypatch.setattr(store, "load", lambda *given: loads.append(1) or load(*given))
    with ThreadPoolExecutor(3) as pool:
        first, *_ = pool.map(lambda _: pixels_of(data), range(3))
    assert len(loads) == 56
    path = data / "train/a/0.png"
    before = path.stat()
    Image.new("RGB", (16, 16), "white").save(path)
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert set(everything(pixels_of(data))) - set(everything(first)) == {b"\xff" * 768}


def test_a_killed_build_or_a_torn_entry_is_built_again(cache_folder):
    code = """if True:
        import os, numpy
        from pba.data.pixels.cache import Cache
        def build(room):
            yield numpy.zeros(50_000, "u1")
            os.kill(os.getpid(), 9)
        Cache(1).read_or_build("x", 60_000, build)"""
    assert subprocess.run([sys.executable, "-c", code]).returncode == -9
    for _ in range(2):
        assert Cache(1).read_or_build("x", 3, lambda room: [np.ones(3, "u1")]).tolist() == [1] * 3
        os.truncate(cache_folder / "x.entry", 65)
    assert not list(cache_folder.glob("*.partial"))


def test_on_a_full_disk_images_stream(data, cache_folder, monkeypatch, caplog):
    def full(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(os, "fsync", full)
    assert everything(pixels_of(data)) == everything(pixels_of(data, gigabytes=0))
    assert "No space left" in caplog.text
    assert not list(cache_folder.glob("*.partial"))


def test_whole_images_are_grouped_by_size_and_padded_to_the_stride(data):
    loader = Loader(
        build_catalog(DataConfig(data=data)), pixels_of(data, Resize()), torch.device("cpu"), 8, 0
    )
    chunks = list(loader.training(4, seed=0, epoch=0))
    assert sorted(np.concatenate([chunk.indices for chunk in chunks])) == list(range(40))
    for chunk in chunks:
        assert list(chunk.images.shape[2:]) == (-(-chunk.sizes.amax(0) // 8) * 8).tolist()
        assert chunk.sizes[:, 0].max() - chunk.sizes[:, 0].min() < 16


def test_resident_images_equal_streamed_ones(data):
    resident, streamed = (
        Loader(
            build_catalog(DataConfig(data=data)),
            pixels_of(data, gigabytes=room),
            torch.device("cpu"),
            8,
            room * 10**9,
        )
        for room in (1, 0)
    )
    ours, theirs = (
        torch.cat([c.images for c in each.training(16, 0, 3)]) for each in (resident, streamed)
    )
    assert len(ours) == 48
    assert torch.equal(ours, theirs)


@pytest.mark.parametrize("name", ["cifar10", "cifar100", "svhn"])
def test_built_in_sets_load_through_torchvision(tmp_path, monkeypatch, name):
    rng = np.random.default_rng(0)
    images = {}

    def draw(file):
        images[file] = rng.integers(256, size=(20, 3, 32, 32), dtype=np.uint8)
        return images[file]

    if name == "svhn":
        for file in ("train_32x32.mat", "test_32x32.mat"):
            savemat(tmp_path / file, {"X": draw(file).transpose(2, 3, 1, 0), "y": [[10], [1]] * 10})
    else:
        kind = datasets.CIFAR10 if name == "cifar10" else datasets.CIFAR100
        (folder := tmp_path / kind.base_folder).mkdir()
        for file, _ in kind.train_list + kind.test_list:
            batch = {"data": draw(file).reshape(20, -1), "labels": [0, 1] * 10}
            (folder / file).write_bytes(pickle.dumps(batch))
        (folder / kind.meta["filename"]).write_bytes(pickle.dumps({kind.meta["key"]: ["0", "1"]}))
    # These small files cannot have the published checksums.
    for module in (datasets.cifar, datasets.svhn):
        monkeypatch.setattr(module, "check_integrity", lambda *_: True)
    monkeypatch.setattr(datasets.SVHN, "download", lambda _: None)
    catalog = build_catalog(DataConfig(data=name, data_root=tmp_path))
    pixels = catalog.pixels(Resize(), 0, 0)
    found = {
        (pixels.image(p).tobytes(), catalog.task.names[catalog.targets[p]])
        for p in catalog.spans["test"]
    }
    assert found == {
        (image.tobytes(), str(n % 2)) for n, image in enumerate(list(images.values())[-1])
    }
