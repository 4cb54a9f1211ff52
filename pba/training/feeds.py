"""Batches as a task takes them: augmented or plain, normalised, and with their targets."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from pba.augment.call.ambiguity import check_coordinates
from pba.augment.call.dataset_samples import Repack, unpack_target
from pba.augment.engine.backends.interface import Inputs
from pba.augment.engine.colours import Colours, normalise
from pba.augment.engine.image_lists import apply_to_list
from pba.augment.engine.moving import Target, apply_with_targets
from pba.augment.engine.stream import Draws, Window
from pba.augment.interop.pipelines import Pipeline
from pba.data.catalog import Catalog
from pba.data.kinds.kind import LabelKind
from pba.data.loader import Chunk, Loader, epoch_order
from pba.data.pixels.reading import load_given
from pba.data.pixels.resize import Resize
from pba.formats.sources import Samples
from pba.images.nesting import map_leaves, tv_kind
from pba.images.padding import padded
from pba.training.patches import PatchLoader
from pba.training.rivals import through_pipeline

Timer = Callable[[], AbstractContextManager[None]]  # of the augmentation


class Feed:
    """Batches from the cached pixels, with labels of one of our kinds."""

    def __init__(self, loader: Loader | PatchLoader, kind: LabelKind) -> None:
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


class _Sample(NamedTuple):
    image: Tensor  # CHW
    targets: list[Target]
    repack: Repack


class SampleFeed:
    """Batches from the user's Dataset, whose targets may be anything that `Augment` can move."""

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
                samples = self._augmented(samples, draws, colours)
            yield self._batch(samples, colours)

    def evaluation(
        self, indices: np.ndarray, size: int, colours: Colours, draws: Draws | None = None
    ) -> Iterator[tuple[np.ndarray, Tensor, Any]]:
        for start in range(0, len(indices), size):
            batch = indices[start : start + size]
            samples = [self._sample(index) for index in batch]
            if draws:
                samples = self._augmented(samples, draws, colours)
            yield batch, *self._batch(samples, colours)

    def _augmented(self, samples: list[_Sample], draws: Draws, colours: Colours) -> list[_Sample]:
        def step(
            images: Tensor, sizes: Tensor | None, targets: Sequence[Target]
        ) -> tuple[Tensor, list[Tensor]]:
            check_coordinates(targets)
            inputs = Inputs(images, draws.take(len(images)), Colours.checked(colours.fill), sizes)
            return apply_with_targets(inputs, targets)

        targets = [
            target._replace(owner=number)
            for number, sample in enumerate(samples)
            for target in sample.targets
        ]
        images, tensors = apply_to_list(step, [sample.image for sample in samples], targets)
        moved = iter(tensors)
        return [
            _Sample(image, [target._replace(tensor=next(moved)) for target in own], repack)
            for image, (_, own, repack) in zip(images, samples, strict=True)
        ]

    def _sample(self, index: int) -> _Sample:
        image, target = self._source.sample(int(self._catalog.rows[index]))
        loaded, size = load_given(image, self._resize)
        height, width = self._resize.sizes(np.array([size]))[0]
        pixels = torch.from_numpy(loaded)[:, :height, :width]
        targets, repack = unpack_target(target, size)
        new_size = int(height), int(width)
        if new_size != size:
            targets = [
                each._replace(tensor=self._resized(each, size, new_size)) for each in targets
            ]
        return _Sample(pixels.to(self._device), targets, repack)

    def _resized(self, target: Target, before: tuple[int, int], after: tuple[int, int]) -> Tensor:
        if target.kind == "masks":
            return torch.from_numpy(self._resize.nearest(target.tensor.numpy()))
        corner, scale = (torch.tensor(part).flip(0) for part in self._resize.placement(before))
        values = target.tensor.double().clone()
        if target.kind == "boxes" and values.numel():
            values = (values - corner.repeat(2)) * scale.repeat(2)
            values = values.clamp(min=0).minimum(torch.tensor(after[::-1] * 2))
        elif values.numel():  # points count from the middle of the first pixel
            values[..., :2] = (values[..., :2] + 0.5 - corner) * scale - 0.5
        return values

    def _batch(self, samples: list[_Sample], colours: Colours) -> tuple[Tensor, Any]:
        images = [sample.image for sample in samples]
        size = self._resize.canvas or np.max([image.shape[1:] for image in images], 0).tolist()
        targets: Any = [repack(own, image.shape[1:]) for image, own, repack in samples]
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
