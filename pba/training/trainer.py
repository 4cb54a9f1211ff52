"""The one trainer behind search, train and compare."""

import math
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from functools import partial
from itertools import islice

import numpy as np
import torch
from torch import Tensor, nn

from pba.augment.engine.stream import Draws, PlanStream
from pba.augment.interop.pipelines import Pipeline
from pba.augment.module import mixture_at
from pba.evolution.learner import TrainingSpec
from pba.evolution.scores import Evaluation
from pba.models.footprint import laid_out
from pba.policy.policy import Policy
from pba.policy.schedule import Schedule
from pba.training.averaging import WeightAverage
from pba.training.evaluator import Evaluator, feed_for
from pba.training.job import Job
from pba.training.probe import MOST_IMAGES, features_of, fitted_head
from pba.training.step import Step, learning_rate, make_step


class Trainer:
    """Holds one network and its data. Call `reset` or `load` before training it."""

    def __init__(self, job: Job, step: Callable[[nn.Module, Job], Step] = make_step) -> None:
        self.job = job
        self.recipe = job.recipe
        self.device = torch.device(job.device)
        self.learning = job.learning
        self.steps_per_epoch = job.steps_per_epoch
        self.seconds: dict[str, float] = defaultdict(float)
        self._feed = feed_for(job)
        with self._seeded(0):
            self.model = laid_out(self._fresh_model().to(self.device), job.footprint.layout)
            self._step = step(self.model, job)
        self.exact = Evaluator(job, self.model, self._feed)
        dtype = self._step.mixed or torch.float32
        self.fast = Evaluator(job, self.model, self._feed, dtype, is_exact=False)
        self._weights = [t for t in self.model.state_dict().values() if t.is_floating_point()]
        self.average = WeightAverage()
        self._probes: dict[int, dict[str, Tensor]] = {}  # by seed, as members share theirs

    def reset(self, seed: int) -> None:
        with self._seeded(seed):
            fresh = self._fresh_model().state_dict()
            self.model.load_state_dict(fresh)
            if self.recipe.head == "probe":
                if seed not in self._probes:
                    self._probes = {seed: self._probe(seed)}
                self.model.load_state_dict(fresh | self._probes[seed])
        for tensor in self._step.optimizer_state().values():
            tensor.zero_()

    def state(self) -> dict[str, Tensor]:
        """The live tensors of the network and the optimiser."""
        optimizer = {f"optimizer.{key}": t for key, t in self._step.optimizer_state().items()}
        return {**self.model.state_dict(prefix="model."), **optimizer}

    def load(self, state: dict[str, Tensor]) -> None:
        for key, tensor in self.state().items():
            # Only a device with float16 has a scale, and a run may move between devices.
            if key == "optimizer.scale":
                tensor.copy_(state.get(key, 0 * tensor))
            else:
                tensor.copy_(state[key])

    def train_epoch(self, spec: TrainingSpec, epoch: int) -> float:
        """Trains one epoch, and returns its mean loss."""
        key = (spec.seed, spec.member, epoch)
        size = self.recipe.batch_size
        mixture = mixture_at(spec.schedule, epoch, spec.epochs, spec.flatten)
        draws: Draws | Pipeline = PlanStream(mixture, key, operations=self.job.operations)
        if spec.rival:
            draws = spec.rival.at(epoch, spec.epochs)
        step = epoch * self.steps_per_epoch
        steps = spec.epochs * self.steps_per_epoch
        self.model.train()
        self._step.loss_sum.zero_()
        with self._seeded(*key), self.timed("training"), torch.enable_grad():
            timed = partial(self.timed, "augmentation")
            for images, targets in self._feed.training(
                size, spec.seed, epoch, draws, self.fast.colours, timed
            ):
                with self.learning.running():
                    self._step(images, targets, learning_rate(self.recipe, step, steps))
                if step in self.average.steps:
                    self.average.add(self._weights)
                step += 1
            return self._step.loss_sum.item() / self.steps_per_epoch

    def evaluate(self, split: str, exact: bool = False) -> Evaluation:
        """Scores a split. `exact` computes in float32, as a saved model will."""
        with self.timed("validation"):
            evaluator = self.exact if exact else self.fast
            return evaluator.evaluate(split)

    def _fresh_model(self) -> nn.Module:
        model = self.learning.model()
        model.load_state_dict(self.job.pretrained_weights or {}, strict=False)
        return model

    def _probe(self, seed: int) -> dict[str, Tensor]:
        """Fits the head in training mode, since fine-tuning normalises by each batch too."""
        name = str(self.job.footprint.head)
        size = self.recipe.batch_size
        mixed = self._step.mixed
        head = self.model.get_submodule(name)
        plain = Schedule.constant(Policy())
        draws = PlanStream(mixture_at(plain, 0, 1, False), (seed,))
        batches = self._feed.training(size, seed, 0, draws, self.fast.colours, nullcontext)
        batches = (
            (images.contiguous(memory_format=self.job.footprint.layout), targets)
            for images, targets in islice(batches, math.ceil(MOST_IMAGES / size))
        )
        with self.learning.running(), torch.autocast(self.device.type, mixed, bool(mixed)):
            features, targets = features_of(self.model.train(), head, batches)
        fitted = fitted_head(self.learning, features, targets, head.bias is not None)
        return fitted.state_dict(prefix=f"{name}." if name else "")

    @contextmanager
    def _seeded(self, *key: int) -> Iterator[None]:
        """Seeds torch's global generators, for initialisation and dropout, and restores them."""
        seed = int(np.random.SeedSequence([len(key), *key]).generate_state(1)[0])
        is_cuda = self.device.type == "cuda"
        with torch.random.fork_rng(devices=[self.device] if is_cuda else []):
            torch.default_generator.manual_seed(seed)
            if is_cuda:
                torch.cuda.manual_seed(seed)
            elif self.device.type == "mps":
                torch.mps.manual_seed(seed)
            yield

    @contextmanager
    def timed(self, what: str) -> Iterator[None]:
        start = time.perf_counter()
        yield
        self.seconds[what] += time.perf_counter() - start


@contextmanager
def torch_settings(job: Job) -> Iterator[None]:
    """Process-wide settings for training, undone on the way out."""
    threads = torch.get_num_threads()
    benchmark = torch.backends.cudnn.benchmark
    torch.set_num_threads(job.threads)
    torch.backends.cudnn.benchmark = job.as_seen.canvas is not None
    try:
        with torch.cuda.device(job.device if job.device.startswith("cuda:") else -1):
            yield
    finally:
        torch.set_num_threads(threads)
        torch.backends.cudnn.benchmark = benchmark
