"""A running search: what each member does in a round, and what becomes of their results."""

import time
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from pba.core.errors import PBAError, RunError
from pba.core.log import warn
from pba.evolution.budget import Budget
from pba.evolution.history import Measurement, Outcome, Round
from pba.evolution.journal import Journal
from pba.evolution.member import RoundResult, RoundSpec
from pba.evolution.pbt import PBT, Assignment
from pba.policy.policy import Policy

_CRASHES_OF_A_MEMBER = 3
_CRASHES_IN_A_ROUND = 8


@dataclass
class Population:
    pbt: PBT
    budget: Budget
    journal: Journal
    on_result: Callable[[float], None] = lambda epochs_done: None
    on_round: Callable[[], None] = lambda: None
    _assignments: dict[int, Assignment] = field(default_factory=dict)
    _results: dict[int, Measurement] = field(default_factory=dict)
    _began: float = 0  # a round's time runs from the end of the one before, bookkeeping included
    _is_cold: bool = True
    _crashes: Counter[int] = field(default_factory=Counter)
    _warned: set[str] = field(default_factory=set)

    @property
    def start(self) -> int:
        return self.journal.rounds[-1].stop if self.journal.rounds else 0

    @property
    def stop(self) -> int:
        latest = self.pbt.latest_stop(self.start, self.budget.epochs)
        return min(self.start + self.budget.interval, latest)

    def is_over(self) -> bool:
        return self.start >= self.budget.epochs or self.budget.seconds_left() < 0

    def begin_round(self) -> list[tuple[int, RoundSpec]]:
        """For each member that trains, its parent and its round."""
        self._assignments = self.pbt.next_round(self.journal.rounds)
        self._results = {}
        if not self._began:
            self._began = time.monotonic()
        return [(each.parent, self._round_spec(n, *each)) for n, each in self._assignments.items()]

    def _round_spec(self, member: int, parent: int, policy: Policy) -> RoundSpec:
        rounds = self.journal.rounds
        keeps_dying = self._crashes[member] >= _CRASHES_OF_A_MEMBER
        return RoundSpec(
            member=member,
            policy=policy,
            start=self.start,
            stop=self.stop,
            epochs=self.budget.epochs,
            seed=self.pbt.seed,
            metric=self.pbt.metric,
            averaged_share=self.pbt.AVERAGED_SHARE,
            is_smooth=self.pbt.IS_SMOOTH,
            imitation=self.pbt.imitation,
            origin=str(self.journal.checkpoint(parent)) if rounds else None,
            lineage=rounds[-1].members[parent].lineage if rounds else "",
            give_up="its process keeps dying" if keeps_dying else None,
        )

    def receive(self, member: int, result: RoundResult) -> None:
        if result.advice:
            message, exit_status = result.advice
            if exit_status == RunError.exit_status:
                raise RunError(message)
            raise PBAError(message)
        for message in result.warnings:
            self._warn_once(message)
        self._results[member] = result
        share = len(self._results) / len(self._assignments)
        self.on_result(self.start + share * (self.stop - self.start))

    def end_round(self, checkpoints: dict[int, str]) -> None:
        """`checkpoints` has the folder of each member that trained."""
        members = [Outcome.idle(member) for member in range(self.pbt.population)]
        for member, assigned in self._assignments.items():
            folder = str(Path(checkpoints[member]).relative_to(self.journal.work))
            result = vars(self._results[member])
            members[member] = Outcome(**result, **assigned._asdict(), checkpoint=folder)
        start = self.start
        stop = self.stop
        failures = Counter(outcome.failure for outcome in members if outcome.failure)
        if failures.total() == len(self._assignments):
            raise RunError(f"Every member failed by epoch {stop}: {failures.most_common(1)[0][0]}")
        for failure in failures:
            self._warn_once(f"A member failed and is replaced: {failure}")
        seconds = round(time.monotonic() - self._began, 3)
        self._began += seconds
        # A cold round also waited for the workers to start.
        work = sum(o.seconds.get("training", 0) + o.seconds.get("validation", 0) for o in members)
        warm = min(seconds, work / self.budget.workers) if self._is_cold else seconds
        self.budget.keep_pace(stop, warm / (stop - start), len(self._assignments))
        self.journal.commit(
            Round(
                start=start, stop=stop, epochs=self.budget.epochs, members=members, seconds=seconds
            )
        )
        self._crashes.clear()
        self._is_cold = False
        self.on_round()

    def note_crash(self, member: int, cause: str) -> None:
        """The round will be run again, to the same result."""
        self._crashes[member] += 1
        self._began = 0
        self._is_cold = True
        if self._crashes.total() >= _CRASHES_IN_A_ROUND:
            raise RunError(
                f"Workers keep dying: {cause} If memory is short, lower --concurrency. "
                "The same command resumes."
            )
        warn(f"The worker of member {member} was lost. Running its round again.")
        self.journal.prune()

    def _warn_once(self, message: str) -> None:
        if message not in self._warned:
            self._warned.add(message)
            warn(message)
