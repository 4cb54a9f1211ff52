"""Batches of patches at the images' own resolution, cut from the cache."""

import math
from collections.abc import Iterable, Iterator
from functools import cached_property

import numpy as np
import torch

from pba.data.catalog import Catalog
from pba.data.kinds.kind import PatchStore
from pba.data.loader import Chunk, steps_per_epoch
from pba.data.pixels.store import Pixels
from pba.images.devices import upload
from pba.images.tiling import Tiling

_IN_AN_EPOCH = 256  # unless the images hold fewer, or there are more images
SCORED = 512  # of a split, likewise
_ON_OBJECTS = 0.5  # the share that is placed on an object, with each class as often as any other
_JITTER = 0.4  # of the side, by which that object may be off the middle
_CHUNK_PIXELS = 1 << 20


def patches_per_epoch(sizes: np.ndarray, side: int) -> int:
    """For training images of these sizes."""
    to_cover = int(np.ceil(sizes / side).prod(1).sum())
    return max(len(sizes), min(to_cover, _IN_AN_EPOCH))


class PatchLoader:
    """As `Loader`, but a chunk's `indices` name the image of each patch."""

    def __init__(
        self, catalog: Catalog, pixels: Pixels, labels: PatchStore, side: int, device: torch.device
    ) -> None:
        self._catalog = catalog
        self._pixels = pixels
        self._labels = labels
        self._side = side
        self._device = device
        self._fixed: dict[int, np.ndarray] = {}

    def training(self, batch_size: int, seed: int, epoch: int) -> Iterator[Chunk]:
        rng = np.random.default_rng([seed, epoch])
        train = self._catalog.spans["train"]
        wanted = patches_per_epoch(self._catalog.sizes[train], self._side)
        count = steps_per_epoch(wanted, batch_size) * batch_size
        owners = rng.permutation(np.resize(rng.permutation(train), count))
        corners = rng.integers(self._room(owners) + 1)
        for number in np.flatnonzero(rng.random(count) < _ON_OBJECTS) if self._objects else ():
            of_a_class = self._objects[rng.integers(len(self._objects))]
            owner, *place = of_a_class[rng.integers(len(of_a_class))]
            owners[number] = owner
            corners[number] = self._around(owner, np.array(place), rng)
        batches = max(1, _CHUNK_PIXELS // (batch_size * self._side**2))
        return self._chunks(owners, corners, batches * batch_size)

    def evaluation(self, indices: Iterable[int], batch_size: int) -> Iterator[Chunk]:
        """Each image has the same patches every time."""
        corners = {int(index): self._fixed_corners(int(index)) for index in indices}
        owners = np.repeat(list(corners), list(map(len, corners.values())))
        return self._chunks(owners, np.concatenate(list(corners.values())), batch_size)

    @cached_property
    def _objects(self) -> list[np.ndarray]:
        """For each class, rows of a training image's index and a place on an object in it."""
        anchors = [self._labels.anchors(index) for index in self._catalog.spans["train"]]
        owners = np.repeat(self._catalog.spans["train"], list(map(len, anchors)))
        classes, *places = np.concatenate(anchors).T
        rows = np.column_stack([owners, *places])
        return [rows[classes == number] for number in np.unique(classes)]

    def _fixed_corners(self, index: int) -> np.ndarray:
        if index in self._fixed:
            return self._fixed[index]
        split = next(span for span in self._catalog.spans.values() if index in span)
        count = max(1, SCORED // len(split))
        corners = Tiling(tuple(self._catalog.sizes[index]), self._side, overlap=0).corners()
        if len(corners) > count:
            rng = np.random.default_rng(self._catalog.digests[index])
            corners = rng.permutation(corners)[:count]
            anchors = rng.permutation(self._labels.anchors(index))[: math.ceil(_ON_OBJECTS * count)]
            corners[: len(anchors)] = self._around(index, anchors[:, 1:], rng)
        self._fixed[index] = corners
        return corners

    def _room(self, indices: np.ndarray | int) -> np.ndarray:
        return (self._catalog.sizes[indices] - self._side).clip(min=0)

    def _around(self, index: int, places: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        offsets = self._side * (0.5 + rng.uniform(-_JITTER, _JITTER, places.shape))
        return (places - offsets).astype(int).clip(0, self._room(index))

    def _chunks(self, owners: np.ndarray, corners: np.ndarray, length: int) -> Iterator[Chunk]:
        for start in range(0, len(owners), length):
            yield self._chunk(owners[start : start + length], corners[start : start + length])

    def _chunk(self, owners: np.ndarray, corners: np.ndarray) -> Chunk:
        images = self._pixels.patches(owners, corners, self._side)
        labels = self._labels.patches(owners, corners, self._side)
        sizes = self._catalog.sizes[owners].clip(max=self._side)
        own_sizes = torch.from_numpy(sizes) if (sizes < self._side).any() else None
        return Chunk(owners, upload(images, self._device), upload(labels, self._device), own_sizes)
