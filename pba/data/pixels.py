"""A catalog's fitted pixels: from the cache as far as it reaches, from the source beyond."""

import hashlib
from collections.abc import Iterable, Iterator
from itertools import islice, tee

import numpy as np
import PIL

from pba.console import progress
from pba.data.cache import Cache
from pba.data.catalog import Catalog
from pba.data.resize import PAD_GREY, Fit
from pba.data.threads import read_ahead

_STATISTICS_IMAGES = 2000


class Pixels:
    def __init__(self, catalog: Catalog, fit: Fit, cache_gb: float, workers: int | None) -> None:
        self.catalog, self.fit = catalog, fit
        self.sizes = fit.sizes(catalog.sizes)
        self._workers = workers if catalog.source.thread_safe else 0
        self._shapes = np.broadcast_to(fit.canvas, self.sizes.shape) if fit.canvas else self.sizes
        self._starts = np.concatenate([[0], (3 * self._shapes.prod(1, dtype=np.int64)).cumsum()])
        cache = Cache(cache_gb)
        self.nbytes = int(self._starts[-1])
        # An entry cut short by one bound must not stand in for a larger one.
        key = repr((fit, PIL.__version__, min(cache.bound, 2 * self.nbytes))).encode()
        name = "pixels-" + hashlib.sha256(key + catalog.digests.tobytes()).hexdigest()[:24]
        stored = cache.read_or_build(name, self.nbytes, self._decode_first)
        self._stored = np.empty(0, np.uint8) if stored is None else stored
        self.cached = self._count_within(len(self._stored))

    def _count_within(self, room: int) -> int:
        return int(np.searchsorted(self._starts, room, side="right")) - 1

    def _decode_first(self, room: int) -> Iterator[np.ndarray]:
        count = self._count_within(room)
        with progress("Decoding images", count) as update:
            for done, image in enumerate(read_ahead(self._decode, range(count), self._workers)):
                if done % 64 == 0:
                    update(done)
                yield image

    def _decode(self, place: int) -> np.ndarray:
        row, digest = int(self.catalog.rows[place]), int(self.catalog.digests[place])
        return self.catalog.source.load(row, self.fit, digest)

    def image(self, place: int) -> np.ndarray:
        """CHW pixels as stored: with their padding, in mode pad."""
        if place >= self.cached:
            return self._decode(place)
        start, end = self._starts[place : place + 2]
        return self._stored[start:end].reshape(3, *self._shapes[place])

    def images(self, places: Iterable[int]) -> Iterator[np.ndarray]:
        streaming = self.cached < len(self.sizes)
        return read_ahead(self.image, places, self._workers if streaming else 0)

    def as_one_array(self) -> np.ndarray | None:
        """All images as NCHW, if they are cached and of one size."""
        if self.fit.canvas is None or self.cached < len(self.sizes):
            return None
        return self._stored.reshape(-1, 3, *self.fit.canvas)

    def batches(self, groups: Iterable[np.ndarray], multiple: int = 1) -> Iterator[np.ndarray]:
        """One NCHW array for each group of places."""
        if (everything := self.as_one_array()) is not None:
            yield from (everything[places] for places in groups)
            return
        groups, ahead = tee(groups)
        images = self.images(place for places in ahead for place in places)
        for places in groups:
            shape = self.fit.canvas or round_up(self.sizes[places].max(0), multiple)
            yield padded(islice(images, len(places)), (len(places), 3, *shape))

    def statistics(self) -> tuple[tuple[float, ...], tuple[float, ...]]:
        """Mean and deviation of each channel, 0 to 1, over training images spread evenly."""
        train = len(self.catalog.spans["train"])
        places = np.linspace(0, train - 1, min(train, _STATISTICS_IMAGES)).astype(int)
        counts = np.zeros((3, 256))
        for image, (height, width) in zip(self.images(places), self.sizes[places], strict=True):
            counts += [np.bincount(c[:height, :width].ravel(), minlength=256) for c in image]
        shares, greys = counts / counts.sum(1, keepdims=True), np.arange(256) / 255
        mean = shares @ greys
        deviation = np.sqrt((shares * (greys - mean[:, None]) ** 2).sum(1)).clip(min=1 / 255)
        return tuple(mean.round(4).tolist()), tuple(deviation.round(4).tolist())


def round_up(sizes: np.ndarray, multiple: int) -> np.ndarray:
    return -(-sizes // multiple) * multiple


def padded(images: Iterable[np.ndarray], shape: tuple[int, ...]) -> np.ndarray:
    batch = np.full(shape, PAD_GREY, np.uint8)
    for slot, image in zip(batch, images, strict=True):
        slot[:, : image.shape[1], : image.shape[2]] = image
    return batch
