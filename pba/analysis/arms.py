"""One training of a comparison, and its stored results for each image."""

import shutil
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
from safetensors.numpy import save

from pba.core.files import write_atomically
from pba.core.records import read_safetensors
from pba.evolution.learner import (
    Epoch,
    Learner,
    OnEpoch,
    Profile,
    Progress,
    Span,
    Trained,
    TrainingSpec,
)
from pba.evolution.scores import Evaluation

SEARCHED = "searched"
_AVERAGED_SHARE = 1 / 3  # of the epochs before an early look


def baselines(profile: Profile) -> list[str]:
    """The names of the free policies that a schedule has to beat."""
    names = ["none", "standard", "trivial", "trivial-unflipped"]
    if profile.has_large_images:
        names.append("trivial-zoom")
    names += ["colour", "mild-unflipped", *profile.free_policies]
    if profile.away:
        names.append("robust")
    return names


class ArmResult(NamedTuple):
    curve: list[Epoch]
    val: Evaluation
    test: Evaluation
    home: Evaluation | None = None  # empty unless either is from another site


class ArmTraining:
    def __init__(self, arm: str, spec: TrainingSpec, work: Path) -> None:
        self.arm = arm
        self.name = f"{arm}-seed-{spec.seed}"
        self.spec = spec._replace(title=self.name)
        self._checkpoint = work / self.name
        self._result_file = work / f"{self.name}.safetensors"
        self._early_file = work / f"{self.name}-early.safetensors"
        # A byte for each epoch. Another process can see its size without opening it.
        self._tally = self._checkpoint / "epochs"

    def is_done(self) -> bool:
        return self._result_file.exists()

    def has_early_look(self) -> bool:
        return self._early_file.exists()

    def share_done(self) -> float:
        try:
            return self._tally.stat().st_size / self.spec.epochs
        except FileNotFoundError:
            return float(self.is_done())

    def run(self, learner: Learner, on_epoch: OnEpoch, early_stop: int | None = None) -> None:
        """Trains to the end, or up to an early look. Going on from that gives the same model."""
        self._checkpoint.mkdir(parents=True, exist_ok=True)

        def count_epoch(curve: list[Epoch]) -> None:
            with self._tally.open("ab") as tally:
                tally.truncate(len(curve))
            on_epoch(curve)

        if early_stop:
            epochs = range(early_stop)
            span = Span(self.spec, epochs, None, self._checkpoint, _AVERAGED_SHARE, validates=True)
            learner.train(span, self._store_early_look, count_epoch)
            return
        span = Span.whole(self.spec, self._checkpoint)
        learner.train(span, partial(self._store_result, learner.profile), count_epoch)
        shutil.rmtree(self._checkpoint)

    def _store_early_look(self, trained: Trained) -> None:
        arrays = {key: np.ascontiguousarray(rows) for key, rows in trained.evaluate("val").items()}
        write_atomically(self._early_file, save(arrays, Progress(curve=trained.curve).as_header()))

    def early_look(self) -> Evaluation:
        return read_safetensors(self._early_file, Progress, "numpy")[0]

    def _store_result(self, profile: Profile, trained: Trained) -> None:
        splits = {"val": "val", "test": "test"}
        if profile.home:
            splits["home"] = profile.home
        arrays = {}
        for part, split in splits.items():
            for name, values in trained.evaluate(split, exact=True).items():
                arrays[f"{part}.{name}"] = np.ascontiguousarray(values)
        header = Progress(curve=trained.curve).as_header()
        write_atomically(self._result_file, save(arrays, header))

    def result(self) -> ArmResult:
        arrays, progress = read_safetensors(self._result_file, Progress, "numpy")
        parts: dict[str, Evaluation] = {"val": {}, "test": {}, "home": {}}
        for key, values in arrays.items():
            part, _, name = key.partition(".")
            parts[part][name] = values
        return ArmResult(progress.curve, **parts)
