"""A search in TensorBoard: one run for each member, and one for the winner's lineage."""

from collections.abc import Callable, Sequence
from pathlib import Path

from PIL import Image

from pba.policy.history import Round, ancestry
from pba.policy.policy import Policy
from pba.report.events import EventFile

Samples = Callable[[Policy, int], Sequence[Image.Image]]


class SearchBoard:
    def __init__(self, folder: Path, population: int, samples: Samples) -> None:
        self._folder, self._samples = folder, samples
        self._members = [EventFile(folder / f"member-{member:02}") for member in range(population)]

    def add(self, finished: Round) -> None:
        for member, events in enumerate(self._members):
            self._add(events, finished, member)

    def add_winner(self, rounds: list[Round], winner: int, description: str) -> None:
        events = EventFile(self._folder / "winner")
        events.text(0, "run", description)
        for finished, member in zip(rounds, ancestry(rounds, winner), strict=True):
            self._add(events, finished, member)
            events.scalars(finished.stop, {"lineage/member": member})

    def _add(self, events: EventFile, finished: Round, member: int) -> None:
        outcome, step = finished.members[member], finished.stop
        events.progress(step, outcome.train_loss, outcome.scores, outcome.policy)
        events.scalars(step, {"lineage/parent": outcome.parent})
        if outcome.parent != member:
            copied = (
                f"After epoch {finished.start}, member {member} copied member {outcome.parent}."
            )
            events.text(step, "lineage/copies", copied)
        if outcome.parent != member or finished.start == 0:
            events.samples(step, self._samples(outcome.policy, step))
        if outcome.failure:
            events.text(step, "failures", outcome.failure)
