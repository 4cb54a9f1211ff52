"""Resized pixels: from the cache as far as it reaches, from the source beyond."""

import hashlib
from collections.abc import Iterable, Iterator
from itertools import islice, tee

import numpy as np
import PIL
import torch

from pba.core.log import progress
from pba.core.threads import read_ahead
from pba.data.pixels.cache import Cache, release
from pba.data.pixels.masks import MaskCode, load_mask
from pba.data.pixels.reading import load, threads_for
from pba.data.pixels.resize import Resize
from pba.formats.sources import Source
from pba.images.padding import padded
from pba.images.tiling import cut
from pba.tasks.segmentation import UNLABELLED

_STATISTICS_IMAGES = 2000
_STATISTICS_PIXELS = 1 << 19  # of each
_LARGE = 1 << 20  # bytes of an image


class Pixels:
    """The pixels of the images at `rows` of the source, which have these digests and sizes.

    With a `code` they are masks, of one channel.
    """

    def __init__(
        self, source: Source, rows: np.ndarray, digests: np.ndarray, sizes: np.ndarray,
        resize: Resize, cache: Cache, threads: int | None, code: MaskCode | None = None,
    ) -> None:  # fmt: skip
        self._source = source
        self._rows = rows
        self._digests = digests
        self.resize = resize
        self.sizes = resize.sizes(sizes)
        self._code = code
        self._channels = 1 if code else resize.levels.channels
        self._pad = np.uint8(UNLABELLED) if code else resize.pad
        self._threads = threads_for(source, threads, sizes)
        self._shapes = self.sizes
        if resize.canvas:
            self._shapes = np.broadcast_to(resize.canvas, self.sizes.shape)
        self._starts = _starts(self._shapes, self._channels * self._pad.itemsize)
        self.nbytes = int(self._starts[-1])
        self._chunk = 1 if self.nbytes > _LARGE * len(sizes) else 8
        # An entry cut short by one bound must not stand in for a larger one.
        key = repr((resize, code, PIL.__version__, min(cache.bound, 2 * self.nbytes))).encode()
        name = "pixels-" + hashlib.sha256(key + digests.tobytes()).hexdigest()[:24]
        stored = cache.read_or_build(name, self.nbytes, self._decode_first)
        self._stored = np.empty(0, np.uint8) if stored is None else stored
        self.cached = self._count_within(len(self._stored))

    def _count_within(self, room: int) -> int:
        return int(np.searchsorted(self._starts, room, side="right")) - 1

    def _decode_first(self, room: int) -> Iterator[np.ndarray]:
        count = self._count_within(room)
        with progress("Decoding images", count) as update:
            images = read_ahead(self._decode, range(count), self._threads, self._chunk)
            for done, image in enumerate(images):
                if done % self._chunk**2 == 0:
                    update(done)
                yield image

    def _decode(self, index: int) -> np.ndarray:
        row = int(self._rows[index])
        digest = int(self._digests[index])
        if self._code:
            return load_mask(self._code, self._source, row, self.resize, digest)
        return load(self._source, row, self.resize, digest)

    def image(self, index: int) -> np.ndarray:
        """CHW pixels as stored: with their padding, in mode pad."""
        if index >= self.cached:
            return self._decode(index)
        start, end = self._starts[index : index + 2]
        if self._chunk == 1:  # memory is to follow what is in use, and not the whole set
            release(self._stored)
        stored = self._stored[start:end].view(self._pad.dtype)
        return stored.reshape(self._channels, *self._shapes[index])

    def images(self, indices: Iterable[int]) -> Iterator[np.ndarray]:
        streaming = self.cached < len(self.sizes)
        return read_ahead(self.image, indices, self._threads if streaming else 0, self._chunk)

    def as_one_array(self) -> np.ndarray | None:
        """All images as NCHW, if they are cached and of one size."""
        if self.resize.canvas is None or self.cached < len(self.sizes):
            return None
        return self._stored.view(self._pad.dtype).reshape(-1, self._channels, *self.resize.canvas)

    def batches(self, groups: Iterable[np.ndarray], multiple: int = 1) -> Iterator[np.ndarray]:
        """One NCHW array for each group of indices."""
        everything = self.as_one_array()
        if everything is not None:
            yield from (everything[indices] for indices in groups)
            return
        groups, ahead = tee(groups)
        images = self.images(index for indices in ahead for index in indices)
        for indices in groups:
            shape = self.resize.canvas or round_up(self.sizes[indices].max(0), multiple)
            parts = [torch.tensor(image) for image in islice(images, len(indices))]
            yield padded(parts, list(shape), self._pad.item()).numpy()

    def patches(self, indices: np.ndarray, corners: np.ndarray, side: int) -> np.ndarray:
        """A patch of each of these images, at its top and left, as NCHW."""
        patches = np.empty((len(indices), self._channels, side, side), self._pad.dtype)
        distinct = np.unique(indices)
        for index, image in zip(distinct, self.images(distinct), strict=True):
            patches[indices == index] = cut(image, corners[indices == index], side, self._pad)
        return patches

    def statistics(self, train: int) -> tuple[tuple[float, ...], tuple[float, ...]]:
        """Each channel's mean and deviation, 0 to 1, spread over the first `train` images."""
        indices = np.linspace(0, train - 1, min(train, _STATISTICS_IMAGES)).astype(int)
        white = 1 if self.resize.bands else 255
        sums = np.zeros((3, self._channels))
        for image, (height, width) in zip(self.images(indices), self.sizes[indices], strict=True):
            step = 1 + height * width // _STATISTICS_PIXELS
            shares = image[:, :height:step, :width].reshape(self._channels, -1) / float(white)
            sums[0] += shares.shape[1]
            sums[1] += shares.sum(1, float)
            sums[2] += np.square(shares).sum(1, float)
        mean, square = sums[1:] / sums[0]
        deviation = np.sqrt((square - mean**2).clip(min=0)).clip(min=1 / 255)
        return tuple(mean.round(4).tolist()), tuple(deviation.round(4).tolist())


def _starts(shapes: np.ndarray, pixel_bytes: int) -> np.ndarray:
    """The offset of each image in bytes, and then the end of the last."""
    lengths = pixel_bytes * shapes.prod(1, dtype=np.int64)
    return np.concatenate([[0], lengths.cumsum(out=lengths)])


def round_up(sizes: np.ndarray, multiple: int) -> np.ndarray:
    return -(-sizes // multiple) * multiple
