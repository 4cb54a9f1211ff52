"""Our trainer as a learner: the one loop over epochs, its checkpoints, and its scores."""

import math
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from torch import Tensor, cat
from torch.nn import functional as F

from pba.augment.engine.stream import Draws, PlanStream
from pba.core.files import write_atomically
from pba.data.catalog import HOME
from pba.evolution.learner import (
    Change,
    Diverged,
    Epoch,
    Flip,
    Mismatch,
    OnEpoch,
    Profile,
    Progress,
    Result,
    Span,
    Trained,
    TrainingSpec,
)
from pba.evolution.scores import Evaluation
from pba.policy.forbid import NEED_RGB
from pba.policy.policy import Policy
from pba.policy.schedule import Schedule
from pba.training.averaging import WeightAverage
from pba.training.checkpoint import CHECKPOINT_FILE, SavingPace, load_tensors, tensor_file
from pba.training.flips import FlippedDraws
from pba.training.job import Job
from pba.training.trainer import Trainer, torch_settings

_MEASURED_STEPS = 6


def profile_of(job: Job) -> Profile:
    catalog = job.catalog
    heights, widths = job.as_seen.sizes(catalog.sizes[catalog.spans["train"]]).T
    is_rgb = catalog.levels.channels == 3
    starters = job.learning.DEFAULTS.starters
    return Profile(
        scoring=job.task.scoring,
        epochs=job.recipe.epochs,
        steps_per_epoch=job.steps_per_epoch,
        units={split: catalog.units(split) for split in catalog.spans},
        is_share=job.task.scoring.IS_SHARE,
        away=catalog.away,
        home=catalog.home,
        starters=starters if is_rgb else starters.for_bands(),
        inapplicable=() if is_rgb else NEED_RGB,
        free_policies=job.learning.DEFAULTS.free_policies,
        operations=tuple(job.operations),
        has_large_images=job.has_large_images(),
        has_square_images=bool((heights == widths).any()),
        divergence_remedy=f"lower --lr from {job.recipe.lr:g}",
    )


@contextmanager
def open_learner(job: Job) -> Iterator["BuiltInLearner"]:
    with torch_settings(job):
        yield BuiltInLearner(job)


class BuiltInLearner:
    """One network and its optimiser, whose state each span overwrites in place."""

    def __init__(self, job: Job) -> None:
        self.job = job
        self.profile = profile_of(job)
        self.trainer = Trainer(job)

    def train(
        self, span: Span, examine: Callable[[Trained], Result], on_epoch: OnEpoch | None = None
    ) -> Result:
        self.trainer.seconds.clear()
        curve = self._start(span)
        if on_epoch:
            on_epoch(curve)
        pace = SavingPace(span)
        steps = self.trainer.steps_per_epoch
        self.trainer.average = WeightAverage(span.epochs, span.averaged_share, steps)
        for epoch in span.epochs[len(curve) :]:
            curve.append(self._epoch(span, epoch))
            if pace.is_due(epoch):
                with pace.saving():
                    self._save(span, curve)
            if on_epoch:
                on_epoch(curve)
        return examine(_Trained(self.trainer, curve))

    def _start(self, span: Span) -> list[Epoch]:
        """Loads the weights to go on from. Returns the curve of the span's epochs that are done."""
        with self.trainer.timed("checkpoints"):
            if span.resumes and (span.target / CHECKPOINT_FILE).exists():
                return self._load(span.target).curve
            if span.origin:
                self._load(span.origin)
            else:
                self.trainer.reset(span.training.seed)
        return []

    def _load(self, folder: Path) -> Progress:
        state, progress = load_tensors(folder / CHECKPOINT_FILE, Progress)
        self.trainer.load(state)
        return progress

    def _save(self, span: Span, curve: list[Epoch]) -> None:
        with self.trainer.timed("checkpoints"):
            content = tensor_file(self.trainer.state(), Progress(curve=curve))
            # The journal makes a round's checkpoints durable, all at once.
            write_atomically(span.target / CHECKPOINT_FILE, content, is_durable=span.resumes)

    def _epoch(self, span: Span, epoch: int) -> Epoch:
        scoring = self.profile.scoring
        train_loss = self.trainer.train_epoch(span.training, epoch)
        point = Epoch(train_loss=train_loss)
        if span.is_validated(epoch) and self.profile.count("val"):
            point.val = scoring.scores(self.trainer.evaluate("val"))
            if self.profile.home == HOME:
                point.home = scoring.scores(self.trainer.evaluate(HOME))
        val_loss = point.val.loss if point.val else 0
        if not math.isfinite(train_loss + val_loss):
            (span.target / CHECKPOINT_FILE).unlink(missing_ok=True)  # it would only diverge again
            lr = self.job.recipe.lr
            raise Diverged(f"Training diverged in epoch {epoch + 1}. Lower --lr from {lr:g}.")
        return point


@dataclass(frozen=True)
class _Trained:
    trainer: Trainer
    curve: list[Epoch]

    @property
    def seconds(self) -> Mapping[str, float]:
        return self.trainer.seconds

    def evaluate(
        self,
        split: str,
        *,
        images: np.ndarray | None = None,
        change: Change | None = None,
        exact: bool = False,
    ) -> Evaluation:
        trainer = self.trainer
        indices = np.array(trainer.job.catalog.spans[split])
        if images is not None:
            indices = indices[images]
        evaluator = trainer.exact if exact else trainer.fast
        swap = _PreviousImages() if isinstance(change, Mismatch) else None
        with trainer.average.in_place(), trainer.timed("validation"):
            return evaluator.score(indices, self._draws(change), swap)

    def _draws(self, change: Change | None) -> Draws | None:
        if isinstance(change, Flip):
            return FlippedDraws(change)
        if isinstance(change, Policy):
            return PlanStream([(change, 1)], key=(0,), operations=self.trainer.job.operations)
        return None


class _PreviousImages:
    """Gives each target the image before its own, across batches, which may hold one image each."""

    def __init__(self) -> None:
        self._last: Tensor | None = None

    def __call__(self, images: Tensor) -> Tensor:
        first = images[-1:] if self._last is None else self._last
        self._last = images[-1:]
        return cat([F.interpolate(first, images.shape[2:]).to(images.dtype), images[:-1]])


def seconds_per_image(job: Job) -> float:
    """Times a few steps of the real training."""
    count = min(job.catalog.counts["train"], _MEASURED_STEPS * job.recipe.batch_size)
    few = replace(job.catalog, spans={**job.catalog.spans, "train": range(count)})
    spec = TrainingSpec(Schedule.load("trivial"), epochs=3, seed=0)
    times = []
    with torch_settings(job):
        trainer = Trainer(replace(job, catalog=few))
        trainer.reset(0)
        for epoch in range(spec.epochs):
            start = time.monotonic()
            trainer.train_epoch(spec, epoch)
            times.append(time.monotonic() - start)
            if epoch and sum(times[1:]) > 1:  # the first also compiles
                break
    return min(times) / (trainer.steps_per_epoch * job.recipe.batch_size)
