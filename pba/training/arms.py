"""One training of a comparison, and its stored per-image results."""

import shutil
from pathlib import Path
from typing import NamedTuple

import torch

from pba.policy.schedule import Schedule
from pba.training.checkpoint import CHECKPOINT, load_tensors, save_tensors
from pba.training.fit import Curve, fit
from pba.training.trainer import Evaluation, Trainer


class ArmResult(NamedTuple):
    curve: Curve
    val: Evaluation
    test: Evaluation


class ArmTraining(NamedTuple):
    arm: str
    seed: int
    schedule: Schedule
    flatten: bool
    work: Path
    tensorboard: Path

    @property
    def _name(self) -> str:
        return f"{self.arm}-seed-{self.seed}"

    @property
    def _result_file(self) -> Path:
        return self.work / f"{self._name}.safetensors"

    def is_done(self) -> bool:
        return self._result_file.exists()

    def run(self, trainer: Trainer) -> None:
        work, events = self.work / self._name, self.tensorboard / self._name
        curve = fit(trainer, self.schedule, self.seed, self.flatten, work, events)
        tensors = {
            f"{split}.{name}": torch.tensor(values)
            for split in ("val", "test")
            for name, values in trainer.evaluate(split, exact=True)._asdict().items()
        }
        save_tensors(self._result_file, CHECKPOINT, tensors, {"curve": curve})
        shutil.rmtree(work)

    def result(self) -> ArmResult:
        tensors, note = load_tensors(self._result_file, CHECKPOINT)
        val, test = (
            Evaluation(*(tensors[f"{split}.{name}"].numpy() for name in Evaluation._fields))
            for split in ("val", "test")
        )
        return ArmResult(note["curve"], val, test)
