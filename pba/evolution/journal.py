"""A search's durable state: one file for each finished round, and the checkpoints that it names.

Writing a round's file is the only commit. Whatever a kill leaves beside it is deleted on resume,
so Tune's own snapshots are never needed.
"""

import os
import shutil
from pathlib import Path

from pba.core.records import Record
from pba.evolution.history import Outcome, Round


class _Entry(Record):
    FORMAT = "pba-round"
    round: Round


class Journal:
    def __init__(self, work: Path) -> None:
        self.work = work
        self.tune_folder = work / "tune"
        self.trunk_folder = work / "trunk"
        self.rounds: list[Round] = []
        while (path := self._file(len(self.rounds))).exists():
            self.rounds.append(_Entry.read(path).round)
        self.prune()

    def _file(self, number: int) -> Path:
        return self.work / "rounds" / f"{number + 1:05}.json"

    def checkpoint(self, member: int) -> Path:
        """The folder of the member's state after the last round."""
        return self.work / self.rounds[-1].members[member].checkpoint

    def commit(self, finished: Round) -> None:
        for outcome in finished.active.values():
            _sync(self.work / outcome.checkpoint)
        _Entry(round=finished).write(self._file(len(self.rounds)))
        self.rounds.append(finished)
        self.prune()

    def begin_with(self, trunk: Outcome, stop: int, epochs: int, population: int) -> None:
        """Commits the trunk, which was trained into `trunk_folder`, as the first round."""
        trunk.checkpoint = self.trunk_folder.name
        self.commit(Round.of_trunk(trunk, stop, epochs, population))

    def prune(self) -> None:
        members = self.rounds[-1].active if self.rounds else {}
        needed = {self.checkpoint(member) for member in members}
        for folder in [self.trunk_folder, *self.tune_folder.glob("*/*/checkpoint_*")]:
            if folder not in needed:
                shutil.rmtree(folder, ignore_errors=True)


def _sync(folder: Path) -> None:
    for path in folder.rglob("*"):
        if path.is_file():
            with path.open("r+b") as file:  # Windows syncs only what is open for writing
                os.fsync(file.fileno())
