"""The record of a search, round by round, and the lineages that follow from it."""

import math
from statistics import fmean
from typing import Annotated, Any

from pydantic import Field, PlainSerializer, PlainValidator

from pba.core.records import Record
from pba.evolution.scores import Scores
from pba.policy.policy import Policy
from pba.policy.schedule import Schedule

StoredPolicy = Annotated[
    Policy,
    PlainValidator(lambda given: given if isinstance(given, Policy) else Policy.from_dict(given)),
    PlainSerializer(Policy.to_dict),
]


class Measurement(Record):
    """What one member's round gave: either `scores` on validation data or a `failure`.

    Where that data is from another site, `home` has the scores at the training's own.
    """

    train_loss: float | None = None
    scores: Scores | None = None
    home: Scores | None = Field(default=None, exclude_if=lambda scores: scores is None)
    # Where the preset ranks by the smooth score: that score on each part of the validation set.
    blocks: list[float] = Field(default=[], exclude_if=lambda blocks: not blocks)
    failure: str | None = None
    lineage: str = ""
    seconds: dict[str, float] = {}


class Outcome(Measurement):
    parent: int
    policy: StoredPolicy
    checkpoint: str = ""  # relative to the run's work folder


class Round(Record):
    """Epochs `start` to `stop` of a search that was then planned to take `epochs`."""

    start: int
    stop: int
    epochs: int
    members: list[Outcome]
    seconds: float = 0

    def ranking(self, metric: str) -> list[int]:
        """Best first, with ties settled by loss. Members that failed or diverged are left out."""
        keys = []
        for member, outcome in enumerate(self.members):
            scores = outcome.scores
            if scores and math.isfinite(scores.loss):
                score = fmean(outcome.blocks or [scores.by(metric)])
                keys.append((score, scores.loss, member))
        return [member for *_, member in sorted(keys)]


class History(Record):
    FORMAT = "pba-history"
    rounds: list[Round]


def ancestry(rounds: list[Round], member: int) -> list[int]:
    """For each round, who trained the weights that `member` holds after the last."""
    line = []
    for finished in reversed(rounds):
        line.append(member)
        member = finished.members[member].parent
    return line[::-1]


def schedule_of(rounds: list[Round], member: int, source: dict[str, Any] | None = None) -> Schedule:
    line = zip(rounds, ancestry(rounds, member), strict=True)
    changes = ((finished.start, finished.members[who].policy) for finished, who in line)
    return Schedule.from_changes(rounds[-1].stop, changes, source)
