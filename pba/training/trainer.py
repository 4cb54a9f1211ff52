"""The one trainer behind search, train and compare."""

import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from pba.augment.backends import apply_plan
from pba.augment.backends.interface import Inputs
from pba.augment.colours import Colours, normalise
from pba.augment.plan import Mixture
from pba.augment.stream import PlanStream
from pba.data.loader import Loader, steps_per_epoch
from pba.models.registry import build_model, model_stride
from pba.policy.history import Scores
from pba.training.job import Job
from pba.training.step import learning_rate, make_step

_AVERAGED_SHARE = 2 / 3
_AVERAGED_SAMPLES = 20


class Evaluation(NamedTuple):
    """One value for each image of a split, in the catalog's order."""

    labels: np.ndarray
    wrong: np.ndarray
    losses: np.ndarray

    def class_weights(self) -> np.ndarray:
        """Weights with a mean of 1 that make every class present count the same."""
        counts = np.bincount(self.labels)
        return len(self.labels) / np.count_nonzero(counts) / counts[self.labels]

    def scores(self) -> Scores:
        balanced = (self.wrong * self.class_weights()).mean()
        return Scores(
            float(self.losses.mean(dtype=float)), float(self.wrong.mean()), float(balanced)
        )


class Trainer:
    """Holds one network and its data. Call `reset` or `load` before training it."""

    def __init__(self, job: Job) -> None:
        self.job, self.recipe, self.device = job, job.recipe, torch.device(job.device)
        self.steps_per_epoch = steps_per_epoch(
            len(job.catalog.spans["train"]), job.recipe.batch_size
        )
        self.seconds: dict[str, float] = defaultdict(float)
        self.loader = Loader(
            job.pixels(), self.device, model_stride(job.recipe.model), job.device_bytes
        )
        with self._seeded(0):
            self.model = self._fresh_model().to(self.device)
            for tensor in self.model.parameters():
                if tensor.ndim == 4:
                    tensor.data = tensor.data.to(memory_format=torch.channels_last)
            self._step = make_step(self.model, self.recipe, self.device, job.fit.canvas)
        self._exact = Colours.checked(job.fill, job.mean, job.std)
        dtype = torch.bfloat16 if self._step.mixed else torch.float32
        self._fast = Colours.checked(job.fill, job.mean, job.std, dtype)
        self._weights = [t for t in self.model.state_dict().values() if t.is_floating_point()]
        self._average: list[Tensor] = []
        self._averaged_steps = range(0)

    def reset(self, seed: int) -> None:
        with self._seeded(seed):
            self.model.load_state_dict(self._fresh_model().state_dict())
        for tensor in self._step.optimizer_state().values():
            tensor.zero_()

    def state(self) -> dict[str, Tensor]:
        """The live tensors of the network and the optimiser."""
        optimizer = {f"optimizer.{key}": t for key, t in self._step.optimizer_state().items()}
        return {**self.model.state_dict(prefix="model."), **optimizer}

    def load(self, state: dict[str, Tensor]) -> None:
        for key, tensor in self.state().items():
            tensor.copy_(state[key])

    def train_epoch(
        self, mixture: Mixture, epoch: int, epochs: int, seed: int, member: int = 0
    ) -> float:
        """Return the mean loss. Members share the order of the images, which keeps luck out of
        their ranking, but each has its own augmentation draws.
        """
        draws = PlanStream(mixture, (seed, member, epoch))
        step, batch_size = epoch * self.steps_per_epoch, self.recipe.batch_size
        self.model.train()
        self._step.loss_sum.zero_()
        with self._seeded(seed, member, epoch), self.timed("training"), torch.enable_grad():
            for chunk in self.loader.training(batch_size, seed, epoch):
                with self.timed("augmentation"):
                    window = draws.take(len(chunk.images))
                    images = apply_plan(
                        Inputs(chunk.images, window, self._fast, chunk.sizes)
                    ).images
                for batch in zip(
                    images.split(batch_size), chunk.labels.split(batch_size), strict=True
                ):
                    self._step(
                        *batch, learning_rate(self.recipe, step, epochs * self.steps_per_epoch)
                    )
                    if step in self._averaged_steps:
                        self._add_to_average(self._averaged_steps.index(step))
                    step += 1
            return self._step.loss_sum.item() / self.steps_per_epoch

    @torch.no_grad()
    def evaluate(self, split: str, exact: bool = False) -> Evaluation:
        """`exact` computes in float32, as a saved model will."""
        self.model.eval()
        span = self.job.catalog.spans[split]
        colours, mixed = (self._exact, False) if exact else (self._fast, self._step.mixed)
        places, results = [], []
        with self.timed("validation"), torch.autocast(self.device.type, torch.bfloat16, mixed):
            for chunk in self.loader.evaluation(split, self.recipe.eval_batch_size):
                images = normalise(chunk.images, colours)
                logits = self.model(images.contiguous(memory_format=torch.channels_last)).float()
                losses = F.cross_entropy(logits, chunk.labels, reduction="none")
                results.append(torch.stack([logits.argmax(1) != chunk.labels, losses]))
                places.append(chunk.places)
            wrong, losses_found = (
                torch.cat(results, 1).cpu().numpy()[:, np.concatenate(places).argsort()]
            )
        return Evaluation(self.job.catalog.labels[span.start : span.stop], wrong > 0, losses_found)

    def start_average(self, start: int, stop: int) -> None:
        """Average the weights over the later part of epochs `start` to `stop`.

        At a high learning rate, the average predicts the final ranking far better than the last
        weights do. It is only for scoring: training goes on from the last weights.
        """
        steps = round(_AVERAGED_SHARE * (stop - start) * self.steps_per_epoch)
        last, stride = stop * self.steps_per_epoch - 1, max(1, steps // _AVERAGED_SAMPLES)
        self._averaged_steps = range(last, last - steps, -stride)[::-1]

    def _add_to_average(self, samples_so_far: int) -> None:
        if samples_so_far:
            torch._foreach_lerp_(self._average, self._weights, 1 / (samples_so_far + 1))
        else:
            self._average = [tensor.clone() for tensor in self._weights]

    def evaluate_average(self, split: str) -> Evaluation:
        last = [tensor.clone() for tensor in self._weights]
        torch._foreach_copy_(self._weights, self._average)
        evaluation = self.evaluate(split)
        torch._foreach_copy_(self._weights, last)
        self._averaged_steps = range(0)
        return evaluation

    def _fresh_model(self) -> nn.Module:
        model = build_model(self.recipe.model, len(self.job.catalog.classes), self.job.fit.canvas)
        model.load_state_dict(self.job.pretrained_weights, strict=False)
        return model

    @contextmanager
    def _seeded(self, *key: int) -> Iterator[None]:
        """Initialisation and dropout draw from torch's global generators; put those back after."""
        seed = int(np.random.SeedSequence([len(key), *key]).generate_state(1)[0])
        is_cuda = self.device.type == "cuda"
        with torch.random.fork_rng(devices=[self.device] if is_cuda else []):
            torch.default_generator.manual_seed(seed)
            if is_cuda:
                torch.cuda.manual_seed(seed)
            yield

    @contextmanager
    def timed(self, what: str) -> Iterator[None]:
        start = time.perf_counter()
        yield
        self.seconds[what] += time.perf_counter() - start


@contextmanager
def torch_settings(job: Job) -> Iterator[None]:
    """Process-wide settings for training, undone on the way out."""
    threads, benchmark = torch.get_num_threads(), torch.backends.cudnn.benchmark
    torch.set_num_threads(job.threads)
    torch.backends.cudnn.benchmark = job.fit.canvas is not None
    try:
        with torch.cuda.device(job.device if job.device.startswith("cuda:") else -1):
            yield
    finally:
        torch.set_num_threads(threads)
        torch.backends.cudnn.benchmark = benchmark
