"""Scores a network on a job's images."""

from collections.abc import Callable
from contextlib import nullcontext
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from pba.augment.engine.colours import Colours, normalise
from pba.augment.engine.stream import Draws
from pba.data.loader import Loader
from pba.evolution.scores import Evaluation
from pba.models.registry import model_stride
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
    """Scores a network on the job's device. With float32 it computes as a saved model will."""

    def __init__(
        self,
        job: Job,
        network: nn.Module,
        feed: Feed | SampleFeed,
        dtype: torch.dtype = torch.float32,
    ) -> None:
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
            parts.append(self._run(self.job.learning.score, images, targets))
            indices.append(rows)
        order = np.concatenate(indices).argsort()
        evaluation = {}
        for key in parts[0]:
            evaluation[key] = torch.cat([part[key] for part in parts]).cpu().numpy()[order]
        return evaluation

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
        mixed = torch.autocast(images.device.type, dtype) if is_mixed else nullcontext()
        images = images.contiguous(memory_format=self.job.footprint.layout)
        with self.job.learning.running(), mixed:
            return method(self._network, images, *targets)
