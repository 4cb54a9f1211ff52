"""Iterables, and Hugging Face's data sets, as data."""

import io
import itertools

import datasets
import pytest
import torch
from folders import picture
from ray import cloudpickle

import pba
from pba.core.settings import DataConfig
from pba.data.catalog import build_catalog
from pba.data.pixels.resize import Resize

SAMPLES = [(picture(f"{'ab'[n % 2]}/{n}"), n % 2) for n in range(40)]
QUICK = {"epochs": 2, "threads": 1, "model": "networks:tiny"}


class Stream(torch.utils.data.IterableDataset):
    passes = 0

    def __iter__(self):
        self.passes += 1
        return iter(SAMPLES[::-1])


def encoded(image):
    image.save(file := io.BytesIO(), "PNG")
    return file.getvalue()


def fingerprint(data):
    return build_catalog(DataConfig(data=data)).fingerprint("train", "val", "test")


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("PBA_CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path / "cache"


def test_a_stream_is_read_once_and_trains_like_the_list(tmp_path):
    stream, models = Stream(), []
    for name, data in (("list", SAMPLES), ("stream", stream)):
        out = pba.train(
            pba.TrainConfig(data=data, schedule="mild", out=tmp_path / name, **QUICK)
        ).out
        models.append((out / "model.safetensors").read_bytes())
    assert models[0] == models[1]
    assert stream.passes == 1


def test_a_copy_in_a_worker_reads_the_file_and_leaves_it():
    source = build_catalog(DataConfig(data=iter(SAMPLES))).source
    copy = cloudpickle.loads(cloudpickle.dumps(source))
    assert copy.sample(7) == SAMPLES[7]
    del copy
    assert source.sample(8) == SAMPLES[8]


def test_a_generator_may_reuse_its_buffer_or_yield_bytes():
    def reusing(buffer=torch.empty(3, 16, 16, dtype=torch.uint8)):  # noqa: B008
        for image, label in SAMPLES:
            yield buffer.copy_(pba.to_tensor(image)), label

    as_bytes = ({"image": encoded(image), "label": label} for image, label in SAMPLES)
    assert fingerprint(reusing()) == fingerprint(as_bytes) == fingerprint(SAMPLES)
    with pytest.raises(pba.PBAError, match="used before"):
        fingerprint(as_bytes)


def test_an_endless_stream_is_refused_and_leaves_nothing(cache):
    with pytest.raises(pba.PBAError, match="must be finite"):
        build_catalog(DataConfig(data=itertools.cycle(SAMPLES), cache_gb=0.001))
    assert not list(cache.iterdir())


def test_a_stream_and_its_pixels_share_the_bound(cache):
    catalog = build_catalog(DataConfig(data=iter(SAMPLES), cache_gb=1e-4))
    pixels = catalog.pixels(Resize("crop", (32, 32)), 1e-4, 0)
    assert 0 < pixels.cached < 40 == len(list(pixels.images(range(40))))
    assert sum(path.stat().st_size for path in cache.iterdir()) <= 1e5
    del catalog, pixels
    assert not list(cache.glob("stream-*"))


def test_a_failing_stream_names_its_line():
    with pytest.raises(pba.PBAError, match=r"IndexError.*\n.*test_streams.py, line"):
        fingerprint(SAMPLES[n] for n in range(99))


@pytest.mark.parametrize("form", ["decoded", "undecoded", "streamed"])
def test_hugging_faces_splits_and_class_names_are_kept(form):
    features = {"image": datasets.Image(), "label": datasets.ClassLabel(names=["zebra", "ant"])}

    def part(samples):
        columns = dict(zip(features, map(list, zip(*samples, strict=True)), strict=True))
        found = datasets.Dataset.from_dict(columns, datasets.Features(features))
        if form == "undecoded":
            return found.cast_column("image", datasets.Image(decode=False))
        return found.to_iterable_dataset() if form == "streamed" else found

    hidden = [(image, -1) for image, _ in SAMPLES[36:]]
    parts = {"train": part(SAMPLES[:30]), "validation": part(SAMPLES[30:36]), "test": part(hidden)}
    catalog = build_catalog(DataConfig(data=datasets.DatasetDict(parts)))
    assert (catalog.task.names, catalog.counts) == (
        ["zebra", "ant"],
        {"train": 24, "val": 6, "test": 6},
    )
    assert sorted(catalog.rows[catalog.spans["val"]]) == list(range(30, 36))
    assert (catalog.targets == catalog.rows % 2).all()
