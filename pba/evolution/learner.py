"""The learner: all that the screen, the search and the comparison know of what is trained.

A learner trains a span of epochs under a policy, from one checkpoint folder into another, and
scores itself on held-out images. What lies in the folders is its own affair.
"""

import math
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path
from typing import Any, NamedTuple, Protocol, TypeVar

import numpy as np
from pydantic import Field

from pba.core.errors import PBAError
from pba.core.records import Record
from pba.evolution.scores import Evaluation, Scores, Scoring
from pba.policy.policy import Policy
from pba.policy.schedule import Schedule
from pba.policy.starters import FOR_PICTURES, Starters

Result = TypeVar("Result")
LARGE_SIDE = 64  # beyond which images have pixels to spare for a zoom
_VALIDATIONS = 20  # in a whole training


class Diverged(PBAError):
    """A learner's loss is no longer a number."""


class TrainingSpec(NamedTuple):
    """What a training follows. Members share the order of the images, which keeps luck out of
    their ranking, but each has its own augmentation draws.
    """

    schedule: Schedule
    epochs: int
    seed: int
    member: int = 0
    flatten: bool = False
    rival: Any = None  # the user's own pipeline, which then takes the schedule's place
    title: str = ""  # if it is no member of a search


@dataclass(frozen=True)
class Span:
    """Some `epochs` of a training, from the checkpoint in `origin` or else from fresh weights."""

    training: TrainingSpec
    epochs: range
    origin: Path | None
    target: Path  # the folder for the checkpoint that it ends with
    averaged_share: float = 0  # of the span, over which the weights that are scored are averaged
    resumes: bool = False  # it saves to `target` as it goes, and goes on from what it finds there
    validates: bool = False  # now and then, for its learning curve
    is_tested: bool = False  # the test split may then be scored

    @classmethod
    def whole(cls, training: TrainingSpec, folder: Path, validates: bool = True) -> "Span":
        epochs = range(training.epochs)
        return cls(
            training, epochs, None, folder, resumes=True, validates=validates, is_tested=True
        )

    def is_validated(self, epoch: int) -> bool:
        """Counted back from the training's last epoch, which always is."""
        stride = math.ceil(self.training.epochs / _VALIDATIONS)
        return self.validates and (self.training.epochs - 1 - epoch) % stride == 0


class Epoch(Record):
    """One point of a learning curve."""

    train_loss: float | None = None  # a program keeps that to itself
    val: Scores | None = Field(default=None, exclude_if=lambda scores: scores is None)
    home: Scores | None = Field(
        default=None, exclude_if=lambda scores: scores is None
    )  # if val is away


class Progress(Record):
    """The header of a file of weights or of results: the learning curve that led to them."""

    FORMAT = "pba-checkpoint"
    curve: list[Epoch] = []


class Flip(StrEnum):
    """A flip of every image. A policy flips only half of them."""

    MIRROR = "mirror"
    UPSIDE_DOWN = "upside down"
    BACK_TO_FRONT = "back to front"  # of a volume
    QUARTER_TURN = "quarter turns"


class Mismatch:
    """Gives each label another image, which leaves a learner guessing."""


Change = Policy | Flip | Mismatch


class Trained(Protocol):
    """A learner at the end of a span."""

    @property
    def curve(self) -> list[Epoch]: ...

    @property
    def seconds(self) -> Mapping[str, float]:
        """The time spent so far on "training", on "validation" and on whatever else."""

    def evaluate(
        self,
        split: str,
        *,
        images: np.ndarray | None = None,
        change: Change | None = None,
        exact: bool = False,
    ) -> Evaluation:
        """Scores the split, or the `images` with these numbers in it. Rows are in the split's
        order. `exact` computes as a saved model will, which may be slower.
        """


@dataclass(frozen=True, kw_only=True)
class Profile:
    """What is known of a learner before it trains."""

    scoring: Scoring
    epochs: int  # of one training
    steps_per_epoch: int
    units: Mapping[str, np.ndarray]  # by split: each image's number among the independent ones
    is_share: bool = True  # its error is a share, and shown in percent
    away: tuple[str, ...] = ()  # the splits that are from other sites
    home: str | None = None  # the split that then shows the error at home
    starters: Starters = FOR_PICTURES
    free_policies: tuple[str, ...] = ("mild",)  # beside those that every comparison has
    operations: tuple[str, ...] = ()  # the user's
    has_large_images: bool = False
    has_square_images: bool = True
    has_volumes: bool = False
    inapplicable: tuple[str, ...] = ()  # what its images lack the colours for, as --forbid has it
    divergence_remedy: str = "lower the learning rate"
    single_numbers: tuple[str, ...] = ()  # the splits whose images all get their mean score
    scores_whole_splits: bool = False  # so that a look at fewer images saves nothing
    moves_labels_to_score: bool = True  # or else no change that moves pixels can be judged
    has_fixed_length: bool = False  # a shorter training would not lower its learning rate

    def count(self, split: str) -> int:
        return len(self.units[split])

    def hidden_error(self, split: str, *scores: float) -> float:
        """The standard error of a score, or of the gap between two, that their images do not show.

        It is that of shares at their noisiest, and no less than if the images varied by as much
        as their mean.
        """
        if split not in self.single_numbers:
            return 0
        variances = [max(score * (1 - score), score**2) for score in scores]
        return math.sqrt(sum(variances) / self.count(split))


OnEpoch = Callable[[list[Epoch]], None]


class Learner(Protocol):
    @property
    def profile(self) -> Profile: ...

    def train(
        self, span: Span, examine: Callable[[Trained], Result], on_epoch: OnEpoch | None = None
    ) -> Result:
        """Trains the span, saves its checkpoint, and returns what `examine` makes of it.

        `on_epoch` gets the curve so far, at the start and after each epoch. Raises Diverged.
        """


# What a worker process is sent: it can be pickled, while a learner holds devices and open files.
OpenLearner = Callable[[], AbstractContextManager[Learner]]
