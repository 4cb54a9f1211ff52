"""Runs in TensorBoard. A board is given the record so far, and writes what it has not yet."""

from collections import Counter
from collections.abc import Iterable
from pathlib import Path

from pba.evolution.history import Round, ancestry
from pba.evolution.learner import Epoch, TrainingSpec
from pba.policy.policy import Policy
from pba.report.events import EventFile
from pba.report.paths import without_folders
from pba.report.previews import Previews
from pba.training.job import Job

_CLASSES_LOGGED = 100


def _events(folder: Path, job: Job) -> EventFile:
    return EventFile(folder, job.task.scoring.curves, list(job.operations))


def _longest(stretches: Iterable[tuple[Policy, int]]) -> Policy:
    """The policy that held for most epochs, and of equals the latest."""
    epochs = Counter[Policy]()
    for policy, count in stretches:
        epochs[policy] += count
    return max(reversed(epochs), key=epochs.__getitem__)


def _main_policy(rounds: list[Round], line: list[int]) -> Policy:
    """The longest-held policy of a lineage, which names a member for each round."""
    steps = zip(rounds, line, strict=True)
    return _longest((r.members[member].policy, r.stop - r.start) for r, member in steps)


class TrainingBoard:
    def __init__(self, folder: Path, job: Job, spec: TrainingSpec) -> None:
        self._events = _events(folder, job)
        self._spec = spec
        self._written = 0
        self._previews = Previews.of_job(job)
        spans = spec.schedule.spans()
        self._events.hyperparameters(_longest((p, stop - start) for start, stop, p in spans))

    def update(self, curve: list[Epoch]) -> None:
        schedule = self._spec.schedule
        epochs = self._spec.epochs
        flatten = self._spec.flatten
        for epoch, point in enumerate(curve[self._written :], self._written):
            policy = schedule.at(epoch, epochs)
            self._events.progress(
                epoch + 1, point.train_loss, point.val, None if flatten else policy
            )
            self._events.at_home(epoch + 1, point.home)
            if epoch == 0 or (policy != schedule.at(epoch - 1, epochs) and not flatten):
                self._events.samples(epoch + 1, self._previews.under(policy, epoch))
        self._written = len(curve)


class SearchBoard:
    """One TensorBoard run for each member, and one for the winner's lineage."""

    def __init__(self, folder: Path, job: Job, population: int) -> None:
        self._folder = folder
        self._written = 0
        self._previews = Previews.of_job(job)
        self._members = [
            _events(folder / f"member-{member:02}", job) for member in range(population)
        ]

    def update(self, rounds: list[Round]) -> None:
        for finished in rounds[self._written :]:
            for member, events in enumerate(self._members):
                self._add(events, finished, member)
        self._written = len(rounds)

    def finish(self, rounds: list[Round], winner: int, job: Job) -> None:
        events = _events(self._folder / "winner", job)
        line = ancestry(rounds, winner)
        for member, file in enumerate(self._members):
            file.hyperparameters(_main_policy(rounds, [member] * len(rounds)))
        events.hyperparameters(_main_policy(rounds, line))
        classes = ", ".join(job.catalog.task.names[:_CLASSES_LOGGED])
        events.text(0, "run", f"{job}\n{job.task}: {classes}")
        for finished, member in zip(rounds, line, strict=True):
            self._add(events, finished, member)
            events.scalars(finished.stop, {"lineage/member": member})

    def _add(self, events: EventFile, finished: Round, member: int) -> None:
        outcome = finished.members[member]
        step = finished.stop
        events.progress(step, outcome.train_loss, outcome.scores, outcome.policy)
        events.at_home(step, outcome.home)
        events.scalars(step, {"lineage/parent": outcome.parent})
        if outcome.parent != member:
            copied = (
                f"After epoch {finished.start}, member {member} copied member {outcome.parent}."
            )
            events.text(step, "lineage/copies", copied)
        if outcome.parent != member or finished.start == 0:
            events.samples(step, self._previews.under(outcome.policy, step))
        if outcome.failure:
            events.text(step, "failures", without_folders(outcome.failure))
