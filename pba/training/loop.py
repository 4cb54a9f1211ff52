"""The one loop over epochs, and a whole training around it that resumes from its checkpoint."""

import math
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from pydantic import Field

from pba.core.errors import PBAError
from pba.core.files import write_atomically
from pba.core.records import Record
from pba.data.catalog import HOME
from pba.tasks.scores import Scores
from pba.training.checkpoint import CHECKPOINT_FILE, load_tensors, tensor_file
from pba.training.trainer import Trainer, TrainingSpec

_VALIDATIONS = 20
_LEAST_CHECKPOINT_GAP = 2.0
_MOST_CHECKPOINT_SHARE = 0.05


class Diverged(PBAError):
    pass


class Epoch(Record):
    train_loss: float
    val: Scores | None = Field(None, exclude_if=lambda scores: scores is None)
    home: Scores | None = Field(None, exclude_if=lambda scores: scores is None)  # if val is away


class Progress(Record):
    FORMAT = "pba-checkpoint"
    curve: list[Epoch]


def run_epochs(
    trainer: Trainer, spec: TrainingSpec, epochs: range, validate: Callable[[int], Scores | None]
) -> Iterator[Epoch]:
    for epoch in epochs:
        loss = trainer.train_epoch(spec, epoch)
        scores = validate(epoch)
        if not math.isfinite(loss + (scores.loss if scores else 0)):
            lr = trainer.recipe.lr
            raise Diverged(f"Training diverged in epoch {epoch + 1}. Lower --lr from {lr:g}.")
        home = None
        if scores and trainer.job.catalog.home == HOME:
            home = trainer.task.scores(trainer.evaluate_averaged(HOME))
        yield Epoch(train_loss=loss, val=scores, home=home)


def train_to_end(
    trainer: Trainer,
    spec: TrainingSpec,
    work: Path,
    on_progress: Callable[[list[Epoch]], None],
    validates: bool = True,
) -> Progress:
    """`on_progress` gets the curve so far: at the start, and after each epoch."""
    checkpoint = work / CHECKPOINT_FILE
    progress = Progress(curve=[])
    if checkpoint.exists():
        state, progress = load_tensors(checkpoint, Progress)
        trainer.load(state)
    else:
        trainer.reset(spec.seed)

    def validate(epoch: int) -> Scores | None:
        is_due = (spec.epochs - 1 - epoch) % math.ceil(spec.epochs / _VALIDATIONS) == 0
        if not (validates and is_due and trainer.job.catalog.spans["val"]):
            return None
        return trainer.task.scores(trainer.evaluate("val"))

    on_progress(progress.curve)
    left = range(len(progress.curve), spec.epochs)
    next_save = time.monotonic()
    try:
        for finished in run_epochs(trainer, spec, left, validate):
            progress.curve.append(finished)
            now = time.monotonic()
            if now >= next_save:
                write_atomically(checkpoint, tensor_file(trainer.state(), progress))
                cost = time.monotonic() - now
                next_save = now + max(_LEAST_CHECKPOINT_GAP, cost / _MOST_CHECKPOINT_SHARE)
            on_progress(progress.curve)
    except Diverged:
        checkpoint.unlink(missing_ok=True)  # it would only diverge again
        raise
    return progress
