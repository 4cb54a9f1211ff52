"""Scores a network on a job's images."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple, cast

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from pba.augment.engine.colours import Colours, normalise
from pba.augment.engine.stream import Draws
from pba.data.kinds.kind import PatchStore, Store
from pba.data.loader import Loader
from pba.evolution.scores import Evaluation
from pba.models.registry import model_stride
from pba.tasks.parts.learning import WholeLabel
from pba.training.exactness import without_tf32
from pba.training.feeds import Feed, SampleFeed
from pba.training.job import Job
from pba.training.patches import PatchLoader
from pba.training.tiles import in_tiles


def loader_for(job: Job, device: torch.device) -> Loader | PatchLoader:
    side = job.recipe.patch_size
    if side:
        return PatchLoader(job.catalog, job.pixels(), cast(PatchStore, job.labels()), side, device)
    stride = model_stride(job.recipe.model)
    return Loader(job.catalog, job.pixels(), device, stride, job.device_bytes, job.labels())


def feed_for(job: Job) -> Feed | SampleFeed:
    device = torch.device(job.device)
    if job.catalog.has_own_targets:
        return SampleFeed(job.catalog, job.resize, device)
    return Feed(loader_for(job, device), job.catalog.kind)


class Shown(NamedTuple):
    """One image, or one patch of it, as a batch of one."""

    pixels: np.ndarray
    label: np.ndarray
    size: np.ndarray  # without its padding


class Evaluator:
    """Scores a network on the job's device.

    If it `is_exact`, it computes as a saved model will, and scores masks at their own size.
    With patches it then scores whole images in tiles, and otherwise some patches of each.
    """

    def __init__(
        self,
        job: Job,
        network: nn.Module,
        feed: Feed | SampleFeed,
        dtype: torch.dtype = torch.float32,
        is_exact: bool = True,
    ) -> None:
        self._is_exact = is_exact
        self.job = job
        self.colours = Colours.checked(job.fill, job.mean, job.std, dtype)
        self._feed = feed
        self._network = network

    def evaluate(self, split: str) -> Evaluation:
        return self.score(np.array(self.job.catalog.spans[split]))

    @torch.no_grad()
    def score(
        self,
        chosen: np.ndarray,
        draws: Draws | None = None,
        swap: Callable[[Tensor], Tensor] | None = None,
    ) -> Evaluation:
        """Scores the images at the `chosen` indices, with the rows in the catalog's order.

        `draws` augments them, with their targets. `swap` gives a batch's targets other images.
        """
        self._network.eval()
        batch_size = self.job.recipe.eval_batch_size
        indices = []
        parts = []
        for rows, images, targets in self._feed.evaluation(chosen, batch_size, self.colours, draws):
            if swap:
                images = swap(images)
            whole = self._whole_labels(rows) if self._is_exact and not draws else []
            if whole:
                parts.append(self._run(self.job.learning.score_whole, images, targets, whole))
            else:
                parts.append(self._run(self.job.learning.score, images, targets))
            indices.append(rows)
        owners = np.concatenate(indices)
        order = owners.argsort(stable=True)
        found = {key: _joined([part[key] for part in parts]).cpu()[order] for key in parts[0]}
        if self.job.recipe.patch_size:
            found = self._by_image(found, owners[order], self._is_exact and not draws and not swap)
        return {key: tensor.numpy() for key, tensor in found.items()}

    def _by_image(
        self, of_patches: dict[str, Tensor], owners: np.ndarray, in_full: bool
    ) -> dict[str, Tensor]:
        """An image's loss is always that of its patches."""
        rows = []
        for index in np.unique(owners).tolist():
            own = {key: tensor[owners == index] for key, tensor in of_patches.items()}
            row = self._in_tiles(index) if in_full else self.job.learning.pooled(own)
            rows.append(row | {"losses": own["losses"].mean(0, keepdim=True)})
        return {key: _joined([row[key] for row in rows]).cpu() for key in rows[0]}

    def _in_tiles(self, index: int) -> dict[str, Tensor]:
        job = self.job
        assert job.recipe.patch_size
        (image,) = job.pixels().images([index])
        found = in_tiles(job.learning, self.outputs, image, job.recipe.patch_size, job.resize.pad)
        label = torch.from_numpy(next(job.labels().batches([np.array([index])], 1))[0])
        return job.learning.score_stitched(found, label.to(found.device))

    def _whole_labels(self, indices: np.ndarray) -> list[WholeLabel]:
        """The labels that resizing has changed, as the user gave them. They are read when used."""
        catalog = self.job.catalog
        resize = self.job.resize
        sizes = catalog.sizes[indices]
        resized = resize.sizes(sizes)
        if not catalog.kind.LOSES_DETAIL or (resized == sizes).all():
            return []
        return [
            WholeLabel((height, width), partial(catalog.kind.at_own_size, row, resize, size))
            for row, size, (height, width) in zip(
                catalog.rows[indices].tolist(), sizes, resized.tolist(), strict=True
            )
        ]

    def outputs(self, pixels: Tensor) -> Tensor:
        """The network's outputs for a batch of pixels as they are stored."""
        self._network.eval()
        images = normalise(pixels.to(self.job.device), self.colours)
        return self._run(self.job.learning.outputs, images)

    def shown(self, index: int) -> Shown:
        """The image as the network sees it. With patches, that is the one that it does worst on."""
        job = self.job
        if not job.recipe.patch_size:
            stride = model_stride(job.recipe.model)
            stores: tuple[Store, ...] = (job.pixels(), job.labels())
            pixels, label = (next(each.batches([np.array([index])], stride)) for each in stores)
            return Shown(pixels, label, job.pixels().sizes[index])
        loader = loader_for(job, torch.device("cpu"))
        chunk = next(loader.evaluation(np.array([index]), job.recipe.eval_batch_size))
        images = normalise(chunk.images.to(job.device), self.colours)
        losses = self._run(job.learning.score, images, chunk.targets.to(job.device))["losses"]
        worst = [int(losses.argmax())]
        size = job.catalog.sizes[index].clip(max=job.recipe.patch_size)
        return Shown(chunk.images[worst].numpy(), chunk.targets[worst].numpy(), size)

    @torch.no_grad()
    def _run(self, method: Callable[..., Any], images: Tensor, *targets: Any) -> Any:
        """Calls a method of the task's learning, in this evaluator's precision."""
        dtype = self.colours.dtype
        is_mixed = dtype != torch.float32
        mixed = torch.autocast(images.device.type, dtype) if is_mixed else without_tf32()
        images = images.contiguous(memory_format=self.job.footprint.layout)
        with self.job.learning.running(), mixed:
            return method(self._network, images, *targets)


def _joined(parts: list[Tensor]) -> Tensor:
    """Where batches differ in the length of their rows, as with detections, zeros fill them up."""
    if parts[0].ndim < 2:
        return torch.cat(parts)
    longest = max(part.shape[1] for part in parts)
    trailing = (0, 0) * (parts[0].ndim - 2)
    return torch.cat([F.pad(part, (*trailing, 0, longest - part.shape[1])) for part in parts])
