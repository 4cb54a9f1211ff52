"""Resized pixels: from the cache as far as it reaches, from the source beyond."""

import hashlib
from collections.abc import Iterable, Iterator
from itertools import islice, tee

import numpy as np
import PIL
import torch

from pba.core.log import progress
from pba.core.threads import read_ahead
from pba.data.pixels.cache import Cache
from pba.data.pixels.masks import MaskCode, load_mask
from pba.data.pixels.reading import load, threads_for
from pba.data.pixels.resize import PAD_GREY, Resize
from pba.formats.sources import Source
from pba.images.padding import padded
from pba.tasks.segmentation import UNLABELLED

_STATISTICS_IMAGES = 2000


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
        self._channels = 1 if code else 3
        self._pad = UNLABELLED if code else PAD_GREY
        self._threads = threads_for(source, threads)
        self._shapes = self.sizes
        if resize.canvas:
            self._shapes = np.broadcast_to(resize.canvas, self.sizes.shape)
        self._starts = _starts(self._shapes, self._channels)
        self.nbytes = int(self._starts[-1])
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
            for done, image in enumerate(read_ahead(self._decode, range(count), self._threads)):
                if done % 64 == 0:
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
        return self._stored[start:end].reshape(self._channels, *self._shapes[index])

    def images(self, indices: Iterable[int]) -> Iterator[np.ndarray]:
        streaming = self.cached < len(self.sizes)
        return read_ahead(self.image, indices, self._threads if streaming else 0)

    def as_one_array(self) -> np.ndarray | None:
        """All images as NCHW, if they are cached and of one size."""
        if self.resize.canvas is None or self.cached < len(self.sizes):
            return None
        return self._stored.reshape(-1, self._channels, *self.resize.canvas)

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
            yield padded(parts, list(shape), self._pad).numpy()

    def statistics(self, train: int) -> tuple[tuple[float, ...], tuple[float, ...]]:
        """Each channel's mean and deviation, 0 to 1, spread over the first `train` images."""
        indices = np.linspace(0, train - 1, min(train, _STATISTICS_IMAGES)).astype(int)
        counts = np.zeros((3, 256))
        for image, (height, width) in zip(self.images(indices), self.sizes[indices], strict=True):
            unpadded = image[:, :height, :width]
            counts += [np.bincount(channel.ravel(), minlength=256) for channel in unpadded]
        shares = counts / counts.sum(1, keepdims=True)
        greys = np.arange(256) / 255
        mean = shares @ greys
        variance = (shares * (greys - mean[:, None]) ** 2).sum(1)
        deviation = np.sqrt(variance).clip(min=1 / 255)
        return tuple(mean.round(4).tolist()), tuple(deviation.round(4).tolist())


def _starts(shapes: np.ndarray, channels: int) -> np.ndarray:
    """The offset of each image in bytes, and then the end of the last."""
    lengths = channels * shapes.prod(1, dtype=np.int64)
    return np.concatenate([[0], lengths.cumsum(out=lengths)])


def round_up(sizes: np.ndarray, multiple: int) -> np.ndarray:
    return -(-sizes // multiple) * multiple
