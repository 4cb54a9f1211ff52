"""The record of a search, round by round, and the lineages that follow from it."""

import math
from statistics import fmean
from typing import Annotated, Any

from pydantic import Field, PlainSerializer, PlainValidator

from pba.core.records import Record
from pba.evolution.blocks import Gap, gap_between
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
    # On the validation images, changed to look like another site's. `blocks` are then of these.
    estimate: Scores | None = Field(default=None, exclude_if=lambda scores: scores is None)
    # Where the preset ranks by the smooth score: that score on each part of the validation set.
    blocks: list[float] = Field(default=[], exclude_if=lambda blocks: not blocks)
    hidden_error: float = Field(default=0, exclude_if=lambda error: not error)  # of their mean
    failure: str | None = None
    lineage: str = ""
    seconds: dict[str, float] = {}

    def score(self, metric: str) -> float:
        """What it is ranked by."""
        assert self.scores
        return fmean(self.blocks or [self.scores.by(metric)])

    def gap_to(self, other: "Measurement") -> Gap:
        hidden_error = math.hypot(self.hidden_error, other.hidden_error)
        return gap_between(self.blocks, other.blocks, hidden_error)


class Outcome(Measurement):
    parent: int
    policy: StoredPolicy
    checkpoint: str = ""  # relative to the run's work folder
    is_idle: bool = Field(default=False, exclude_if=lambda flag: not flag)  # it did not train

    @classmethod
    def idle(cls, member: int) -> "Outcome":
        return cls(parent=member, policy=Policy(), is_idle=True)


class Round(Record):
    """Epochs `start` to `stop` of a search that was then planned to take `epochs`."""

    start: int
    stop: int
    epochs: int
    members: list[Outcome]
    seconds: float = 0

    @classmethod
    def of_trunk(cls, trunk: Outcome, stop: int, epochs: int, population: int) -> "Round":
        """The first member trains for all."""
        others = map(Outcome.idle, range(1, population))
        return cls(start=0, stop=stop, epochs=epochs, members=[trunk, *others])

    @property
    def active(self) -> dict[int, Outcome]:
        return {n: outcome for n, outcome in enumerate(self.members) if not outcome.is_idle}

    @property
    def is_trunk(self) -> bool:
        return self.start == 0 and len(self.active) < len(self.members)

    def ranking(self, metric: str) -> list[int]:
        """Best first, with ties settled by loss. Members that failed or diverged are left out."""
        keys = []
        for member, outcome in enumerate(self.members):
            scores = outcome.scores
            if scores and math.isfinite(scores.loss):
                keys.append((outcome.score(metric), scores.loss, member))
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


def after_the_trunk(rounds: list[Round]) -> list[Round]:
    """The first of these is the round of the starters."""
    return rounds[1:] if rounds[0].is_trunk else rounds


def schedule_of(rounds: list[Round], member: int, source: dict[str, Any] | None = None) -> Schedule:
    line = zip(rounds, ancestry(rounds, member), strict=True)
    changes = ((finished.start, finished.members[who].policy) for finished, who in line)
    return Schedule.from_changes(rounds[-1].stop, changes, source)
