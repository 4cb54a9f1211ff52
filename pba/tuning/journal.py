"""A search's durable state: one file for each finished round, and the checkpoints that it names.

Writing a round's file is the only commit. Whatever a kill leaves beside it is deleted on resume,
so Tune's own snapshots are never needed.
"""

import os
import shutil
from pathlib import Path

from pba.files import read_record, write_record
from pba.policy.history import Round
from pba.training.checkpoint import CHECKPOINT_FILE

_FORMAT = "pba-round"


class Journal:
    def __init__(self, work: Path) -> None:
        self.work, self.tune_folder = work, work / "tune"
        self.rounds: list[Round] = []
        while (path := self._file(len(self.rounds))).exists():
            self.rounds.append(Round.from_dict(read_record(path, _FORMAT)["round"]))
        self.prune()

    def _file(self, number: int) -> Path:
        return self.work / "rounds" / f"{number + 1:05}.json"

    def checkpoint(self, member: int) -> Path:
        """The folder of the member's state after the last round."""
        return self.work / self.rounds[-1].members[member].checkpoint

    def commit(self, finished: Round) -> None:
        for outcome in finished.members:
            with (self.work / outcome.checkpoint / CHECKPOINT_FILE).open("rb") as file:
                os.fsync(file.fileno())
        write_record(self._file(len(self.rounds)), _FORMAT, {"round": finished.to_dict()})
        self.rounds.append(finished)
        self.prune()

    def prune(self) -> None:
        members = range(len(self.rounds[-1].members) if self.rounds else 0)
        needed = {self.checkpoint(member) for member in members}
        for folder in self.tune_folder.glob("*/*/checkpoint_*"):
            if folder not in needed:
                shutil.rmtree(folder, ignore_errors=True)
