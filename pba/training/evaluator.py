"""Scores a network on a job's images."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from pba.augment.engine.colours import Colours, normalise
from pba.augment.engine.stream import Draws
from pba.data.loader import Loader
from pba.evolution.scores import Evaluation
from pba.models.registry import model_stride
from pba.tasks.parts.learning import WholeLabel
from pba.training.exactness import without_tf32
from pba.training.feeds import Feed, SampleFeed
from pba.training.job import Job


def feed_for(job: Job) -> Feed | SampleFeed:
    catalog = job.catalog
    device = torch.device(job.device)
    if catalog.has_own_targets:
        return SampleFeed(catalog, job.resize, device)
    stride = model_stride(job.recipe.model)
    loader = Loader(catalog, job.pixels(), device, stride, job.device_bytes, job.labels())
    return Feed(loader, catalog.kind)


class Evaluator:
    """Scores a network on the job's device.

    If it `is_exact`, it computes as a saved model will, and scores masks at their own size.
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
        order = np.concatenate(indices).argsort()
        evaluation = {}
        for key in parts[0]:
            evaluation[key] = _joined([part[key] for part in parts]).cpu().numpy()[order]
        return evaluation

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

    def output_for(self, pixels: np.ndarray) -> Tensor:
        """The network's outputs for a batch of one image, as it is stored."""
        self._network.eval()
        images = normalise(torch.tensor(pixels, device=self.job.device), self.colours)
        return self._run(self.job.learning.outputs, images)[0].cpu()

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
