"""Indexing, memory and decoding speed of the data layer.

    python scripts/benchmark_data.py FOLDER_OF_FULL_SIZE_JPEGS

Each measurement runs in a fresh process, on files in a temporary folder. Linux only.
"""

import argparse
import os
import resource
import shutil
import statistics
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from typing import Any

import numpy as np
import psutil
import torch
from PIL import Image
from torch.utils.data import DataLoader
from torchvision.datasets import ImageFolder
from torchvision.transforms import v2

import pba
from pba.core.settings import DataConfig
from pba.core.threads import usable_cores
from pba.data.catalog import build_catalog
from pba.data.loader import Loader
from pba.data.pixels.resize import Resize

MEGABYTE = 1e6


def fresh(function: Callable[..., Any], *arguments: Any) -> Any:
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def peak_bytes() -> int:
    return 1024 * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss


def index_many(root: Path) -> str:
    before, start = psutil.Process().memory_info().rss, time.perf_counter()
    dataset = pba.ImageDataset(root)
    seconds, peak = time.perf_counter() - start, peak_bytes() - before
    read, write = os.pipe()
    if os.fork() == 0:  # as a DataLoader's worker does
        own = psutil.Process().memory_full_info().uss
        for row in range(len(dataset)):
            dataset.path(row)
        os.write(write, str(psutil.Process().memory_full_info().uss - own).encode())
        os._exit(0)
    growth = int(os.read(read, 64))
    return (
        f"{len(dataset):,} paths: {seconds:.1f} s, {peak / MEGABYTE:.0f} MB at the peak; a forked "
        f"worker that reads every path grows by {growth / MEGABYTE:.1f} MB"
    )


def train_streaming(root: Path) -> int:
    out = root.with_name(f"{root.name}-run")
    pba.train(
        pba.TrainConfig(data=root, out=out, schedule="trivial", epochs=1, image_size=64, cache_gb=0)
    )
    return peak_bytes()


def decoding_rates(root: Path) -> list[float]:
    """ImageFolder, then our first pass (check, fill the cache, read it), then a cached pass."""
    transform = v2.Compose([v2.Resize(64), v2.CenterCrop(64), v2.PILToTensor()])
    start = time.perf_counter()
    # Spawned workers would charge the peer for importing torch.
    workers = {"num_workers": usable_cores(), "multiprocessing_context": "fork"}
    peer = DataLoader(ImageFolder(root, transform), 64, shuffle=True, **workers)
    count = sum(len(labels) for _, labels in peer)
    times = [start, time.perf_counter()]
    catalog = build_catalog(DataConfig(data=root, val_size=0, test_size=0))
    loader = Loader(
        catalog, catalog.pixels(Resize("crop", (64, 64)), 8, None), torch.device("cpu"), 8, 0
    )
    for epoch in range(2):
        assert sum(len(chunk.images) for chunk in loader.training(64, 0, epoch)) >= count
        times.append(time.perf_counter())
    return list(count / np.diff(times))


def make_links(root: Path, count: int) -> Path:
    for number in range(count):
        folder = root / f"class-{number // 1000:04}"
        if number % 1000 == 0:
            folder.mkdir(parents=True)
            Image.new("RGB", (8, 8)).save(first := folder / "first.png")
        else:
            os.link(first, f"{folder}/image-{number:08}.png")
    return root


def make_copies(root: Path, photos: list[bytes], count: int) -> Path:
    """A different tail makes each file distinct, and decoders ignore it."""
    for number in range(count):
        (folder := root / str(number % 5)).mkdir(parents=True, exist_ok=True)
        (folder / f"{number}.jpg").write_bytes(photos[number % len(photos)] + b"%d" % number)
    return root


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos", type=Path)
    parser.add_argument("--parts", nargs="+", default=["index", "memory", "decoding"])
    given = parser.parse_args()
    photos = [path.read_bytes() for path in sorted(given.photos.rglob("*.jpg"))]
    with tempfile.TemporaryDirectory() as name:
        temp = Path(name)
        os.environ["PBA_CACHE_DIR"] = str(temp / "cache")
        if "index" in given.parts:
            print(fresh(index_many, make_links(temp / "million", 1_000_000)))
        if "memory" in given.parts:
            few, many = (
                fresh(train_streaming, make_copies(temp / str(n), photos, n))
                for n in (1000, 10_000)
            )
            print(
                f"Peak memory, streaming 1,000 images: {few / MEGABYTE:.0f} MB; 10,000: "
                f"{many / MEGABYTE:.0f} MB ({many / few - 1:+.1%})"
            )
        if "decoding" in given.parts:
            root, runs = make_copies(temp / "decoding", photos, 2560), []
            for _ in range(3):
                shutil.rmtree(temp / "cache", ignore_errors=True)
                runs.append(fresh(decoding_rates, root))
            peer, first, cached = map(statistics.median, zip(*runs, strict=True))
            print(
                f"Images/s to 64 px: ImageFolder {peer:,.0f}; first pass {first:,.0f} "
                f"({first / peer:.2f}x); cached {cached:,.0f} ({cached / peer:.0f}x)"
            )


if __name__ == "__main__":
    main()
