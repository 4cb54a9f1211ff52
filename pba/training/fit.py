"""A whole training under a schedule. It resumes from its last checkpoint."""

import math
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from pba.augment.module import mixture_at
from pba.errors import PBAError
from pba.policy.history import Scores
from pba.policy.schedule import Schedule
from pba.report.events import EventFile
from pba.training.checkpoint import CHECKPOINT, CHECKPOINT_FILE, load_tensors, save_tensors
from pba.training.previews import Previews
from pba.training.trainer import Trainer

Curve = list[dict[str, Any]]  # for each epoch: train_loss, and val where it was measured

_VALIDATIONS = 20
_LEAST_CHECKPOINT_GAP = 2.0
_MOST_CHECKPOINT_SHARE = 0.05


def fit(
    trainer: Trainer,
    schedule: Schedule,
    seed: int,
    flatten: bool,
    work: Path,
    events_folder: Path,
    on_epoch: Callable[[Curve], None] = lambda curve: None,
) -> Curve:
    job, epochs = trainer.job, trainer.recipe.epochs
    checkpoint = work / CHECKPOINT_FILE
    curve: Curve = []
    if checkpoint.exists():
        state, note = load_tensors(checkpoint, CHECKPOINT)
        trainer.load(state)
        curve = note["curve"]
    else:
        trainer.reset(seed)
    events, previews = EventFile(events_folder), Previews(job.catalog, job.fit, job.fill)

    def log(epoch: int) -> None:
        policy, point = schedule.at(epoch, epochs), curve[epoch]
        scores = Scores(**point["val"]) if "val" in point else None
        events.progress(epoch + 1, point["train_loss"], scores, None if flatten else policy)
        if epoch == 0 or (policy != schedule.at(epoch - 1, epochs) and not flatten):
            events.samples(epoch + 1, previews.under(policy, epoch))

    for epoch in range(len(curve)):
        log(epoch)
    next_save = time.monotonic()
    for epoch in range(len(curve), epochs):
        loss = trainer.train_epoch(
            mixture_at(schedule, epoch, epochs, flatten), epoch, epochs, seed
        )
        curve.append({"train_loss": loss})
        if (
            job.catalog.spans["val"]
            and (epochs - 1 - epoch) % math.ceil(epochs / _VALIDATIONS) == 0
        ):
            scores = trainer.evaluate("val").scores()
            curve[-1]["val"] = scores._asdict()
            loss += scores.loss
        if not math.isfinite(loss):
            checkpoint.unlink(missing_ok=True)  # it would only diverge again
            raise PBAError(
                f"Training diverged in epoch {epoch + 1}. Lower --lr from {job.recipe.lr:g}."
            )
        if (now := time.monotonic()) >= next_save:
            save_tensors(checkpoint, CHECKPOINT, trainer.state(), {"curve": curve})
            cost = time.monotonic() - now
            next_save = now + max(_LEAST_CHECKPOINT_GAP, cost / _MOST_CHECKPOINT_SHARE)
        log(epoch)
        on_epoch(curve)
    return curve
