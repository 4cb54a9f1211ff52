"""The course of a search: what each member does next, and what becomes of its result."""

import json
import time
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path

from pba.console import warn
from pba.errors import PBAError, RunError
from pba.policy.evolution import Evolution, Turn
from pba.policy.history import Outcome, Round
from pba.tuning.journal import Journal

_CRASHES_OF_A_MEMBER = 3
_CRASHES_IN_A_ROUND = 8


@dataclass
class Population:
    """`deadline` is on the clock of time.monotonic."""

    evolution: Evolution
    journal: Journal
    job_path: str
    epochs: int
    interval: int
    metric: str
    deadline: float | None = None
    on_turn: Callable[[float], None] = lambda epochs_done: None
    on_round: Callable[[], None] = lambda: None
    outcomes: dict[int, Outcome] = field(default_factory=dict)
    _began: float = 0  # a round's time runs from the end of the one before, bookkeeping included
    _is_cold: bool = True
    _crashes: Counter[int] = field(default_factory=Counter)
    _warned: set[str] = field(default_factory=set)

    @property
    def start(self) -> int:
        return self.journal.rounds[-1].stop if self.journal.rounds else 0

    @property
    def stop(self) -> int:
        return min(self.start + self.interval, self.epochs)

    def is_over(self) -> bool:
        return self.start >= self.epochs or self.is_late()

    def is_late(self) -> bool:
        return self.deadline is not None and time.monotonic() > self.deadline

    def begin_round(self) -> list[Turn]:
        self.outcomes, self._began = {}, self._began or time.monotonic()
        if not self.journal.rounds:
            return self.evolution.start()
        last = self.journal.rounds[-1]
        policies = [outcome.policy for outcome in last.members]
        return self.evolution.next_round(
            policies, last.ranking(self.metric), last.stop, self.epochs
        )

    def order(self, member: int, turn: Turn) -> str:
        """What a worker needs for one turn. `resume_from` serves until Tune has a checkpoint."""
        rounds = self.journal.rounds
        crashed = self._crashes[member] >= _CRASHES_OF_A_MEMBER
        return json.dumps(
            {
                "job": self.job_path,
                "parent": turn.parent,
                "policy": turn.policy.to_dict(),
                "start": self.start,
                "stop": self.stop,
                "epochs": self.epochs,
                "seed": self.evolution.seed,
                "metric": self.metric,
                "average": not self.evolution.paper,
                "lineage": rounds[-1].members[turn.parent].lineage if rounds else "",
                "resume_from": str(self.journal.checkpoint(turn.parent)) if rounds else None,
                "give_up": "its process keeps dying" if crashed else None,
            }
        )

    def receive(self, member: int, report_text: str) -> None:
        report = json.loads(report_text)
        if "advice" in report:
            message, exit_status = report["advice"]
            raise (RunError if exit_status == RunError.exit_status else PBAError)(message)
        for message in report["warnings"]:
            self._warn_once(message)
        self.outcomes[member] = Outcome.from_dict(report["outcome"])
        share = len(self.outcomes) / self.evolution.population
        self.on_turn(self.start + share * (self.stop - self.start))

    def end_round(self, checkpoints: list[str], slots: int) -> None:
        members = tuple(
            replace(
                self.outcomes[member], checkpoint=str(Path(folder).relative_to(self.journal.work))
            )
            for member, folder in enumerate(checkpoints)
        )
        failures = Counter(outcome.failure for outcome in members if outcome.failure)
        if failures.total() == len(members):
            raise RunError(
                f"Every member failed by epoch {self.stop}: {failures.most_common(1)[0][0]}"
            )
        for failure in failures:
            self._warn_once(f"A member failed and is replaced: {failure}")
        seconds = time.monotonic() - self._began
        self._began += seconds
        if self.deadline is not None:
            self._cut_to_deadline(members, seconds, slots)
        self.journal.commit(Round(self.start, self.stop, self.epochs, members, round(seconds, 3)))
        self._crashes.clear()
        self._is_cold = False
        self.on_round()

    def _cut_to_deadline(self, members: tuple[Outcome, ...], seconds: float, slots: int) -> None:
        """Shorten the search now, so that the learning rate still dies down by its end."""
        assert self.deadline is not None
        if self._is_cold:  # this round also waited for the workers to start
            work = [o.seconds.get("training", 0) + o.seconds.get("validation", 0) for o in members]
            seconds = min(seconds, sum(work) / slots)
        pace = seconds / (self.stop - self.start)
        affordable = max(0, int((self.deadline - time.monotonic()) / pace))
        self.epochs = min(self.epochs, self.stop + affordable)

    def note_crash(self, member: int, cause: str) -> None:
        """The round will be run again, to the same result."""
        self._crashes[member] += 1
        self._began, self._is_cold = 0, True
        if self._crashes.total() >= _CRASHES_IN_A_ROUND:
            raise RunError(
                f"Workers keep dying: {cause} If memory is short, lower --concurrency. "
                "The same command resumes."
            )
        warn(f"The worker of member {member} was lost. Running its round again.")

    def _warn_once(self, message: str) -> None:
        if message not in self._warned:
            self._warned.add(message)
            warn(message)
