"""Batches as a task takes them: augmented or plain, normalised, and with their targets."""

import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from pba.augment.call.conversion import through_batch
from pba.augment.call.samples import Sample
from pba.augment.call.targets import Target, Unpacked, apply_with_targets, unpack
from pba.augment.engine.backends.interface import Inputs
from pba.augment.engine.colours import Colours, normalise
from pba.augment.engine.stream import Draws, Window
from pba.augment.foreign import Pipeline
from pba.data.catalog import Catalog
from pba.data.kinds.kind import LabelKind
from pba.data.loader import Chunk, Loader, epoch_order
from pba.data.pixels.reading import decoded_in_memory
from pba.data.pixels.resize import Resize
from pba.formats.sources import Samples
from pba.images.conversion import tensor_of_array
from pba.images.nesting import like, map_leaves, tv_kind
from pba.images.padding import padded
from pba.training.rivals import through_pipeline

Timer = Callable[[], AbstractContextManager[None]]  # of the augmentation


class Feed:
    """Batches from the cached pixels, with labels of one of our kinds."""

    def __init__(self, loader: Loader, kind: LabelKind) -> None:
        self._loader = loader
        self._kind = kind

    def training(
        self,
        size: int,
        seed: int,
        epoch: int,
        draws: Draws | Pipeline,
        colours: Colours,
        timed: Timer,
    ) -> Iterator[tuple[Tensor, Any]]:
        for chunk in self._loader.training(size, seed, epoch):
            with timed():
                batches = self._training_batches(chunk, size, draws, colours)
            yield from batches

    def evaluation(
        self, indices: np.ndarray, size: int, colours: Colours, draws: Draws | None = None
    ) -> Iterator[tuple[np.ndarray, Tensor, Any]]:
        for chunk in self._loader.evaluation(indices, size):
            if draws:
                window = draws.take(len(chunk.images))
                yield chunk.indices, *self._augmented(chunk, window, colours)
            else:
                yield chunk.indices, normalise(chunk.images, colours), chunk.targets

    def _training_batches(
        self, chunk: Chunk, size: int, draws: Draws | Pipeline, colours: Colours
    ) -> list[tuple[Tensor, Tensor]]:
        if isinstance(draws, Pipeline):
            images, targets = through_pipeline(draws, self._kind, chunk)
            return list(
                zip(normalise(images, colours).split(size), targets.split(size), strict=True)
            )
        window = draws.take(len(chunk.images))
        images, targets = self._augmented(chunk, window, colours, size)
        plans = np.split(window.rows(len(images)), len(images) // size)
        return list(
            map(self._kind.transform.mosaics, images.split(size), targets.split(size), plans)
        )

    def _augmented(
        self, chunk: Chunk, window: Window, colours: Colours, batch_size: int = 0
    ) -> tuple[Tensor, Tensor]:
        inputs = Inputs(chunk.images, window, colours, chunk.sizes, batch_size=batch_size)
        return self._kind.transform.by_engine(inputs, chunk.targets)


class SampleFeed:
    """Straight from the user's Dataset, whose targets may be anything that `Augment` can move."""

    def __init__(self, catalog: Catalog, resize: Resize, device: torch.device) -> None:
        assert isinstance(catalog.source, Samples)
        self._catalog = catalog
        self._source = catalog.source
        self._resize = resize
        self._device = device

    def training(
        self,
        size: int,
        seed: int,
        epoch: int,
        draws: Draws | Pipeline,
        colours: Colours,
        timed: Timer,
    ) -> Iterator[tuple[Tensor, Any]]:
        assert not isinstance(draws, Pipeline), "compare refuses that"
        rng = np.random.default_rng([seed, epoch])
        order = epoch_order(self._catalog.counts["train"], size, rng)
        for indices in order.reshape(-1, size):
            samples = [self._sample(index) for index in indices]
            with timed():
                images = self._augmented(samples, draws, colours)
            yield self._batch(images, samples, colours)

    def evaluation(
        self, indices: np.ndarray, size: int, colours: Colours, draws: Draws | None = None
    ) -> Iterator[tuple[np.ndarray, Tensor, Any]]:
        for start in range(0, len(indices), size):
            batch = indices[start : start + size]
            samples = [self._sample(index) for index in batch]
            if draws:
                images = self._augmented(samples, draws, colours)
            else:
                images = [sample.images.to(self._device) for sample in samples]
            yield batch, *self._batch(images, samples, colours)

    def _augmented(self, samples: list[Sample], draws: Draws, colours: Colours) -> list[Tensor]:
        """The images, still as bytes. The samples' targets are moved in place."""

        def augment(images: Tensor, sizes: Tensor | None, targets: Sequence[Unpacked]) -> Tensor:
            inputs = Inputs(images, draws.take(len(images)), Colours.checked(colours.fill), sizes)
            return apply_with_targets(inputs, targets, 0)

        targets = []
        for number, sample in enumerate(samples):
            for target in sample.targets:
                target.owner = number
                targets.append(target)
        images = [sample.images.to(self._device) for sample in samples]
        return through_batch(augment, images, None, targets)

    def _sample(self, index: int) -> Sample:
        image, target = self._source.sample(int(self._catalog.rows[index]))
        rgb, size, *_ = decoded_in_memory(image, self._resize.white)
        target = map_leaves(lambda leaf: _as_torch(leaf, size), target)
        height, width = self._resize.sizes(np.array([size]))[0]
        pixels = torch.from_numpy(self._resize.apply(rgb, size))[:, :height, :width]
        sample = Sample((torch.empty(3, *size, device="meta"), [target, None], {}), lenient=False)
        sample.images = pixels
        if index == 0 and _may_be_a_box(target, size):
            warnings.warn(
                "The Dataset's target is four numbers, which stay as they are when its image is "
                'moved. If they are a box, give {"boxes": tensor of shape (1, 4)} instead.',
                stacklevel=2,
            )
        if (height, width) != size:
            for each in sample.targets:
                self._resize_target(each, size, (int(height), int(width)))
        return sample

    def _resize_target(
        self, target: Target, before: tuple[int, int], after: tuple[int, int]
    ) -> None:
        found = unpack(target, 1, before, is_padded=False)
        if target.kind == "masks":
            found.finish(torch.from_numpy(self._resize.nearest(found.tensor.numpy())))
            return
        corner, scale = (torch.tensor(part).flip(0) for part in self._resize.placement(before))
        values = found.tensor.double().clone()
        if target.kind == "boxes" and values.numel():
            values = (values - corner.repeat(2)) * scale.repeat(2)
            values = values.clamp(min=0).minimum(torch.tensor(after[::-1] * 2))
        elif values.numel():  # points count from the middle of the first pixel
            values[..., :2] = (values[..., :2] + 0.5 - corner) * scale - 0.5
        found.finish(values)
        if tv_kind(target.value):
            target.value = like(target.value, target.value, canvas_size=after)

    def _batch(
        self, images: list[Tensor], samples: list[Sample], colours: Colours
    ) -> tuple[Tensor, Any]:
        size = self._resize.canvas or np.max([image.shape[1:] for image in images], 0).tolist()
        targets: Any = [sample.with_images(None)[1][0] for sample in samples]
        targets = map_leaves(lambda t: t.to(self._device) if isinstance(t, Tensor) else t, targets)
        if self._source.stacks:
            plain = [torch.as_tensor(t, device=self._device).as_subclass(Tensor) for t in targets]
            is_mask = tv_kind(targets[0]) == "Mask"
            targets = padded(plain, size) if is_mask else torch.stack(plain)
        return normalise(padded(images, size), colours), targets


def first_batch(catalog: Catalog, resize: Resize, count: int) -> tuple[Tensor, Any]:
    """A few training images from 0 to 1, with their targets, on the CPU and past the cache."""
    cpu = torch.device("cpu")
    feed: Feed | SampleFeed
    if catalog.has_own_targets:
        feed = SampleFeed(catalog, resize, cpu)
    else:
        feed = Feed(Loader(catalog, catalog.pixels(resize, 0, 0), cpu, 1, 0), catalog.kind)
    indices = np.array(catalog.spans["train"])
    _, images, targets = next(feed.evaluation(indices, count, Colours.checked(0, 0, 1)))
    return images, targets


def _may_be_a_box(target: Any, size: tuple[int, int]) -> bool:
    if type(target) is not Tensor or target.shape != (4,):
        return False
    left, top, right, bottom = target.tolist()
    height, width = size
    return 0 <= left < right <= width and 0 <= top < bottom <= height and max(right, bottom) > 1


def _as_torch(leaf: Any, size: tuple[int, int]) -> Any:
    """Whatever has the image's own size is a mask."""
    from torchvision.tv_tensors import Mask

    if isinstance(leaf, np.ndarray | Image.Image) and np.asarray(leaf).dtype.kind in "biuf":
        leaf = tensor_of_array(np.asarray(leaf))
    if type(leaf) is Tensor and leaf.shape[-2:] == size:
        return Mask(leaf)
    return leaf
