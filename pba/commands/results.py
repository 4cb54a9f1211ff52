"""What search, train and compare return. Each is read from the run's summary.json."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from pba.policy.schedule import Schedule


@dataclass(frozen=True)
class SearchResult:
    """`val_error` is the winner's. It was picked by that score, so it flatters the schedule."""

    out: Path
    schedule: Schedule
    val_error: float
    winner: int


@dataclass(frozen=True)
class TrainResult:
    """Errors are fractions, or None for a split of size 0."""

    out: Path
    val_error: float | None
    test_error: float | None


@dataclass(frozen=True)
class Arm:
    """`test_error` is the mean of `test_errors`, one for each seed, with its 95% `interval`."""

    test_error: float
    interval: tuple[float, float]
    test_errors: tuple[float, ...]
    val_error: float


@dataclass(frozen=True)
class CompareResult:
    """`rival` is the baseline that was best on validation; `use` is "searched" or the rival."""

    out: Path
    verdict: Literal["wins", "ties", "loses"]
    rival: str
    use: str
    message: str
    arms: dict[str, Arm]
