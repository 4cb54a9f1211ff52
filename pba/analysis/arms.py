"""The arms of a comparison, one training of one, and its stored results for each image."""

import shutil
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import torch

from pba.core.files import write_atomically
from pba.report.board import TrainingBoard
from pba.tasks.scores import Evaluation
from pba.training.checkpoint import load_tensors, tensor_file
from pba.training.job import Job
from pba.training.loop import Epoch, Progress, train_to_end
from pba.training.trainer import Trainer, TrainingSpec

SEARCHED = "searched"


def baselines(job: Job) -> list[str]:
    names = ["none", "standard", "trivial", "trivial-unflipped"]
    if job.has_large_images():
        names.append("trivial-zoom")
    names += ["colour", "mild-unflipped", *job.task.DEFAULTS.free_policies]
    if job.catalog.away:
        names.append("robust")
    return names


class ArmResult(NamedTuple):
    curve: list[Epoch]
    val: Evaluation
    test: Evaluation
    home: Evaluation | None = None  # empty unless either is from another site


class ArmTraining:
    def __init__(self, arm: str, spec: TrainingSpec, work: Path, tensorboard: Path) -> None:
        name = f"{arm}-seed-{spec.seed}"
        self.arm = arm
        self.spec = spec
        self._events = tensorboard / name
        self._work = work / name
        self._result_file = work / f"{name}.safetensors"
        # A byte for each epoch. Another process can see its size without opening it.
        self._tally = self._work / "epochs"

    def is_done(self) -> bool:
        return self._result_file.exists()

    def share_done(self) -> float:
        try:
            return self._tally.stat().st_size / self.spec.epochs
        except FileNotFoundError:
            return float(self.is_done())

    def run(self, trainer: Trainer, on_epoch: Callable[[], None] = lambda: None) -> None:
        if self.is_done():  # Ray retries a worker that was lost just after it finished
            return
        board = TrainingBoard(self._events, trainer.job, self.spec)
        self._work.mkdir(parents=True, exist_ok=True)

        def on_progress(curve: list[Epoch]) -> None:
            board.update(curve)
            with self._tally.open("ab") as tally:
                tally.truncate(len(curve))
            on_epoch()

        progress = train_to_end(trainer, self.spec, self._work, on_progress)
        spans = {"val": "val", "test": "test", "home": trainer.job.catalog.home}
        tensors = {}
        for part, span in spans.items():
            for name, values in (trainer.evaluate(span, exact=True) if span else {}).items():
                tensors[f"{part}.{name}"] = torch.tensor(values)
        write_atomically(self._result_file, tensor_file(tensors, progress))
        shutil.rmtree(self._work)

    def result(self) -> ArmResult:
        tensors, progress = load_tensors(self._result_file, Progress)
        parts: dict[str, Evaluation] = {"val": {}, "test": {}, "home": {}}
        for key, tensor in tensors.items():
            split, _, name = key.partition(".")
            parts[split][name] = tensor.numpy()
        return ArmResult(progress.curve, **parts)
