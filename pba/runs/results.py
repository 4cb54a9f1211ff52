"""What the commands store in summary.json, and what they return from it."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from pba.analysis.effects import Effect
from pba.analysis.verdict import Verdict
from pba.core.records import Record
from pba.evolution.diagnosis import Diagnosis
from pba.evolution.learner import Epoch
from pba.evolution.screening import Screening
from pba.policy.schedule import Schedule


class Summary(Record):
    FORMAT = "pba-summary"
    VERSION = 2
    error_is_share: bool  # and so is shown in percent
    metric: str


class ScreenSummary(Summary):
    command: Literal["screen"] = "screen"
    screen: Screening
    seconds: float
    next: dict[str, str]


class SearchSummary(Summary):
    command: Literal["search"] = "search"
    winner: int
    val_loss: float
    val_error: float
    val_balanced_error: float
    home_error: float | None = None  # these three only with another site
    home_balanced_error: float | None = None
    home_loss: float | None = None
    site_estimate: float | None = None  # the error on images from home that imitate the site's
    epochs: int
    population: int
    concurrency: int
    cuts: list[str]
    seconds: dict[str, float]
    effects: dict[str, Effect] = {}
    effects_on: str = "loss"  # or error
    screen: Screening | None = None
    answer: str | None = None  # if nothing beat flips and shifts alone
    message: str
    next: dict[str, str]


class TrainSummary(Summary):
    command: Literal["train"] = "train"
    val_error: float | None = None
    val_balanced_error: float | None = None
    val_loss: float | None = None
    test_error: float | None = None
    test_balanced_error: float | None = None
    test_loss: float | None = None
    home_error: float | None = None  # these three only with another site
    home_balanced_error: float | None = None
    home_loss: float | None = None
    figures: dict[str, float] = {}  # on the test images, or else on those for validation
    splits: dict[str, int]
    away: list[str] = []  # the splits that are from other sites
    home_images: int = 0  # that are held out beside the splits, if validation is elsewhere
    classes: list[str]
    curve: list[Epoch]
    notes: list[str] = []  # on what the error is
    warning: str | None = None  # if the model has learned nothing


class CompareSummary(Summary, Verdict):
    command: Literal["compare"] = "compare"
    seeds: list[int]
    stopped: dict[str, str] = {}  # the free policies that fell out of the race, and why
    trainings: float | None = None  # the work that it took
    next: dict[str, str] = {}
    splits: dict[str, int]


@dataclass(frozen=True)
class ScreenResult:
    """What `pba.screen` returns.

    `verdicts` says for each knob whether it "keeps" or "changes" the label, or that this is
    "unclear". It is empty if the scout learned too little to judge.
    """

    out: Path
    schedule: Schedule
    can_judge: bool
    verdicts: Mapping[str, str]
    site: Diagnosis | None = None  # how another site differs


@dataclass(frozen=True)
class SearchResult:
    """What `pba.search` returns. The schedule was picked by `val_error`, which flatters it."""

    out: Path
    schedule: Schedule
    val_error: float
    winner: int
    home_error: float | None = None  # if validation was at another site
    site_estimate: float | None = None  # the error on images from home that imitate `site_images`


@dataclass(frozen=True)
class TrainResult:
    """What `pba.train` returns. An error is None for a split of size 0."""

    out: Path
    val_error: float | None
    test_error: float | None
    home_error: float | None = None  # if either is from another site


@dataclass(frozen=True)
class EvaluateResult:
    """What `pba.evaluate` returns.

    `split` is train, val, test or all. `parts` has the error of each class, tag or the like.
    For detection, `figures` has "mAP", "AP at 0.5" and "AP of CLASS". If it was asked for,
    `stress` has the error under each kind of change, at three strengths.
    """

    out: Path
    task: str
    split: str
    images: int
    error: float
    balanced_error: float
    loss: float
    parts: dict[str, float]
    figures: dict[str, float] = field(default_factory=dict)
    stress: dict[str, list[float]] = field(default_factory=dict)
    metric: str = "accuracy"  # the run's
    warnings: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Arm:
    """A compared policy. `test_error` is the mean of the seeds', with its 95% `interval`."""

    test_error: float
    interval: tuple[float, float]
    test_errors: tuple[float, ...]
    val_error: float
    home_error: float | None = None


@dataclass(frozen=True)
class CompareResult:
    """What `pba.compare` returns.

    `rival` is the baseline that was best on validation; `use` is "searched" or the rival,
    whichever has the lower mean. The verdict is "none" if no model has learned anything.
    `arms` has the policies that trained to their end, and `stopped` says why some got fewer seeds,
    or none.
    """

    out: Path
    verdict: Literal["wins", "ties", "loses", "none"]
    rival: str
    use: str
    message: str
    arms: dict[str, Arm]
    stopped: dict[str, str] = field(default_factory=dict)
