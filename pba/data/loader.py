"""Batches on the device, in an order that follows from the seed and the epoch alone."""

import warnings
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from pba.data.catalog import Catalog
from pba.data.kinds.kind import Store
from pba.data.pixels.store import Pixels, round_up
from pba.images.devices import upload

_POOL_BATCHES = 32
# Batches of one size travel and are augmented several at a time, up to this many pixels.
_CHUNK_PIXELS = {"cpu": 1 << 20, "cuda": 1 << 24}


class Chunk(NamedTuple):
    """One or more batches."""

    indices: np.ndarray
    images: Tensor
    targets: Tensor
    sizes: Tensor | None  # on the host; None when no image is padded


class Loader:
    """`stride` is the model's. Images stay on the device if they take under `device_bytes`."""

    def __init__(
        self,
        catalog: Catalog,
        pixels: Pixels,
        device: torch.device,
        stride: int,
        device_bytes: int,
        labels: Store | None = None,
    ) -> None:
        """Without `labels`, they are read past the cache."""
        self.spans = catalog.spans
        self.pixels = pixels
        self.device = device
        self.stride = stride
        self._labels = labels or catalog.labels(pixels.resize, 0, 0)
        self._resident_pixels = _on_device(pixels, device, device_bytes)
        room_left = max(0, device_bytes - pixels.nbytes)
        self._resident_labels = _on_device(self._labels, device, room_left)

    def training(self, batch_size: int, seed: int, epoch: int) -> Iterator[Chunk]:
        count = len(self.spans["train"])
        rng = np.random.default_rng([seed, epoch])
        order = epoch_order(count, batch_size, rng)
        canvas = self.pixels.resize.canvas
        if canvas:
            most = _CHUNK_PIXELS.get(self.device.type, 0) if self.pixels.cached >= count else 0
            batches = max(1, most // (batch_size * canvas[0] * canvas[1]))
            return self._chunks(_cut(order, batches * batch_size))
        alike = []
        for pool in _cut(order, _POOL_BATCHES * batch_size):
            alike += _cut(pool[np.lexsort(self._shapes(pool).T)], batch_size)
        return self._chunks([alike[i] for i in rng.permutation(len(alike))])

    def evaluation(self, indices: np.ndarray, batch_size: int) -> Iterator[Chunk]:
        """Only images of one padded shape share a batch, so none affects another's prediction."""
        if self.pixels.resize.canvas:
            return self._chunks(_cut(indices, batch_size))
        indices = indices[np.lexsort(self._shapes(indices).T)]
        changes = np.flatnonzero(np.diff(self._shapes(indices), axis=0).any(1)) + 1
        batches = []
        for same_shape in np.split(indices, changes):
            batches += _cut(same_shape, batch_size)
        return self._chunks(batches)

    def _shapes(self, indices: np.ndarray) -> np.ndarray:
        return round_up(self.pixels.sizes[indices], self.stride)

    def _chunks(self, groups: list[np.ndarray]) -> Iterator[Chunk]:
        all_images = self._batches(self.pixels, self._resident_pixels, groups)
        all_targets = self._batches(self._labels, self._resident_labels, groups)
        has_padding = self.pixels.resize.mode in ("pad", "none")
        for indices, images, targets in zip(groups, all_images, all_targets, strict=True):
            sizes = torch.from_numpy(self.pixels.sizes[indices]) if has_padding else None
            yield Chunk(indices, images, targets, sizes)

    def _batches(
        self, store: Store, resident: Tensor | None, groups: list[np.ndarray]
    ) -> Iterator[Tensor]:
        if resident is None:
            return (upload(batch, self.device) for batch in store.batches(groups, self.stride))
        return (resident[upload(indices, self.device)] for indices in groups)


def _on_device(store: Store, device: torch.device, room: int) -> Tensor | None:
    everything = store.as_one_array()
    if everything is None or store.nbytes > room:
        return None
    with warnings.catch_warnings(action="ignore"):  # the map is read-only, and only read
        return torch.from_numpy(everything).to(device)


def epoch_order(count: int, batch_size: int, rng: np.random.Generator) -> np.ndarray:
    """Every image at least once. The last batch is filled up, so all have one shape."""
    return np.resize(rng.permutation(count), steps_per_epoch(count, batch_size) * batch_size)


def steps_per_epoch(images: int, batch_size: int) -> int:
    return -(-images // batch_size)


def _cut(indices: np.ndarray, length: int) -> list[np.ndarray]:
    return [indices[start : start + length] for start in range(0, len(indices), length)]
