"""The record of a search, round by round, and the lineages that follow from it."""

from __future__ import annotations

import hashlib
import math
from dataclasses import dataclass, field, fields
from typing import Any, NamedTuple

from pba.policy.policy import Policy
from pba.policy.schedule import Schedule


class Scores(NamedTuple):
    loss: float
    error: float
    balanced_error: float

    def by(self, metric: str) -> float:
        """Lower is better."""
        return {"accuracy": self.error, "balanced-accuracy": self.balanced_error}.get(
            metric, self.loss
        )


@dataclass(frozen=True)
class Outcome:
    """One member's round. It has either `scores` on validation data or a `failure`."""

    parent: int
    policy: Policy
    train_loss: float | None = None
    scores: Scores | None = None
    failure: str | None = None
    lineage: str = ""  # see `extend_lineage`
    checkpoint: str = ""  # relative to the run's work folder
    seconds: dict[str, float] = field(default_factory=dict)

    def to_dict(self) -> dict[str, Any]:
        record = {entry.name: getattr(self, entry.name) for entry in fields(self)}
        scores = self.scores and self.scores._asdict()
        return {**record, "policy": self.policy.to_dict(), "scores": scores}

    @classmethod
    def from_dict(cls, record: dict[str, Any]) -> Outcome:
        scores = record["scores"] and Scores(**record["scores"])
        return cls(**{**record, "policy": Policy.from_dict(record["policy"]), "scores": scores})


@dataclass(frozen=True)
class Round:
    """Epochs `start` to `stop` of a search that was then planned to take `epochs`."""

    start: int
    stop: int
    epochs: int
    members: tuple[Outcome, ...]
    seconds: float = 0

    def ranking(self, metric: str) -> list[int]:
        """Best first, with ties settled by loss. Members that failed or diverged are left out."""
        keys = [
            (scores.by(metric), scores.loss, member)
            for member, outcome in enumerate(self.members)
            if (scores := outcome.scores) and math.isfinite(scores.loss)
        ]
        return [member for *_, member in sorted(keys)]

    def to_dict(self) -> dict[str, Any]:
        record = {entry.name: getattr(self, entry.name) for entry in fields(self)}
        return {**record, "members": [outcome.to_dict() for outcome in self.members]}

    @classmethod
    def from_dict(cls, record: dict[str, Any]) -> Round:
        return cls(**{**record, "members": tuple(map(Outcome.from_dict, record["members"]))})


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


def extend_lineage(lineage: str, policy: Policy, start: int, stop: int) -> str:
    """A running hash of all that some weights were trained under. It travels in their checkpoint,
    so weights that differ from the record are caught before they train.
    """
    return hashlib.sha256(repr((lineage, policy, start, stop)).encode()).hexdigest()[:16]
