"""How much a search trains, and how that shrinks to meet --time-limit."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

from pba.core.errors import PBAError
from pba.core.log import note
from pba.evolution import screen
from pba.evolution.pbt import PBT

_STARTING_SECONDS = 12  # to start Ray and its workers
_FINISHING_SECONDS = 7  # to stop Ray and write the report
_TUNE_SECONDS = 0.04  # for one member's round
_FEWEST_EPOCHS = 4
_FEWEST_MEMBERS = 4


class Pace(NamedTuple):
    """A learner's seconds."""

    epoch: float
    round: float  # beside its epochs
    screen: float = 0  # beyond its usual share


@dataclass
class Budget:
    preset: type[PBT]
    epochs: int
    population: int
    interval: int
    workers: int  # that train at once
    deadline: float = math.inf  # on the clock of time.monotonic
    cuts: list[str] = field(default_factory=list)

    def seconds_left(self) -> float:
        return self.deadline - _FINISHING_SECONDS - time.monotonic()

    def note_cut(self, what: str, before: int, after: int) -> None:
        if after < before:
            self.cuts.append(f"{what} from {before} to {after}")
            note(f"To fit --time-limit, cut {self.cuts[-1]}.")

    def cut_in_advance(self, pace: Pace, interval: Callable[[int], int]) -> None:
        """Epochs go first; members only when few epochs are left."""
        seconds = self.seconds_left()
        starting = _STARTING_SECONDS + (pace.screen if self.preset.SCREENS else 0)

        def cost(epochs: int, members: int) -> float:
            rounds = math.ceil(epochs / interval(epochs))
            one = epochs * pace.epoch + rounds * (pace.round + _TUNE_SECONDS)
            return starting + 1.1 * self._length(members) * one

        members = self.population
        fewest_epochs = min(_FEWEST_EPOCHS, self.epochs)
        while members > _FEWEST_MEMBERS and cost(fewest_epochs, members) > seconds:
            members -= 1
        lengths = range(min(self.epochs, int(seconds / pace.epoch)), 0, -1)
        epochs = next((n for n in lengths if cost(n, members) <= seconds), 0)
        if not epochs:
            raise PBAError(
                f"--time-limit is too short: one epoch of {members} members needs about "
                f"{math.ceil(cost(1, members) - seconds)} s more. Raise it, or train on fewer "
                "or smaller images."
            )
        self.note_cut("epochs", self.epochs, epochs)
        self.note_cut("population", self.population, members)
        self.epochs = epochs
        self.population = members
        self.interval = interval(epochs)
        self.workers = min(self.workers, members)

    def keep_pace(self, done: int, seconds_per_epoch: float, members: int) -> None:
        """Shorten the search now, so that the learning rate still dies down by its end.

        So many `members` have just taken `seconds_per_epoch`.
        """
        _, later = self.preset.seats(self.population)[-1]
        pace = seconds_per_epoch * self._waves(later) / self._waves(members)
        affordable = max(0, self.seconds_left()) / max(pace, 1e-6)
        self.epochs = int(min(self.epochs, done + affordable))

    def share_done(self, screened: float, epochs: float) -> float:
        """The share of the search's time that is over, from that of the screen and the epochs."""
        left = 1 - epochs / self.epochs
        to_do = (1 - screened) * self._screen_cost
        for share, members in reversed(self.preset.seats(self.population)):
            to_do += min(share, left) * self._waves(members)
            left = max(0, left - share)
        return 1 - to_do / self._length(self.population)

    @property
    def _screen_cost(self) -> float:
        return screen.COST if self.preset.SCREENS else 0

    def _length(self, population: int) -> float:
        """The search's time, in that of one training."""
        seats = self.preset.seats(population)
        return self._screen_cost + sum(share * self._waves(members) for share, members in seats)

    def _waves(self, trainings: int) -> int:
        return math.ceil(trainings / self.workers)
