"""Calls a program's scoring functions, as the screen, a search or a comparison asks."""

import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from pba.augment.interop.probing import seeded
from pba.core.advice import first_line_of
from pba.core.errors import PBAError
from pba.evolution.learner import Change, Diverged, Epoch
from pba.evolution.scores import Evaluation
from pba.training.program.augments import as_change
from pba.training.program.scoring import ERRORS, as_errors
from pba.training.program.witness import Sighting, Witness

CHANGE_UNUSED = (
    "The scoring function never calls `change`, so no knob can be judged. Pass each validation "
    "image through it, where you call trial.augment in training: model(change(images) / 255)."
)
CALLS = {"val": "trial.validate", "test": "trial.test"}


class Scorer(NamedTuple):
    function: Callable[[Any], Any]
    higher_is_better: bool

    def line(self) -> str:
        return first_line_of(self.function)


@dataclass
class Examiner:
    """The program as a `Trained`, for as long as its model stays as it is."""

    device: torch.device
    options: dict[str, Any]  # keywords of Augment
    counts: Mapping[str, int] = field(default_factory=dict)  # of images, where they are known
    samples: Sequence[Tensor] = ()  # of the training images
    observes: bool = False  # it notes what passes through `change`, in `sightings`
    curve: list[Epoch] = field(default_factory=list)
    seconds: dict[str, float] = field(default_factory=lambda: defaultdict(float))
    scorers: dict[str, Scorer] = field(default_factory=dict)
    plain: dict[str, np.ndarray] = field(default_factory=dict)  # as returned, under no change
    sightings: dict[str, Sighting] = field(default_factory=dict)
    _doing: str | None = None
    _since: float = 0

    @contextmanager
    def timed(self, what: str) -> Iterator[None]:
        """The time of an inner block does not count toward the outer one."""
        outer = self._doing
        self._turn_to(what)
        try:
            yield
        finally:
            self._turn_to(outer)

    def _turn_to(self, what: str | None) -> None:
        now = time.perf_counter()
        if self._doing:
            self.seconds[self._doing] += now - self._since
        self._doing = what
        self._since = now

    def evaluate(
        self,
        split: str,
        *,
        images: np.ndarray | None = None,
        change: Change | None = None,
        exact: bool = False,
    ) -> Evaluation:
        errors = self.plain.get(split) if change is None else None
        if errors is None:
            errors = self._score(split, change)
        count = self.counts.get(split, len(errors))
        if len(errors) not in (1, count):
            raise PBAError(
                f"{CALLS[split]} got {len(errors):,} scores, and {count:,} before. Score the same "
                "images each time."
            )
        errors = np.broadcast_to(errors, count)
        return {ERRORS: errors if images is None else errors[np.sort(images)]}

    def _score(self, split: str, change: Change | None) -> np.ndarray:
        function, higher_is_better = self.scorers[split]
        is_watched = self.observes or change is not None
        with TemporaryDirectory() if is_watched else nullcontext() as folder:
            witness = Witness(Path(folder)) if folder else None
            given = as_change(change, self.options, witness, self.samples)
            # A loader that shuffles then gives one order each time, and training is undisturbed.
            with self.timed("validation"), seeded(0, self.device), torch.no_grad():
                errors = as_errors(function(given), higher_is_better)
            if witness:
                self.sightings[split] = witness.sighting()
        if change is not None:
            if not self.sightings[split].images:
                raise PBAError(CHANGE_UNUSED)
            return errors
        if not np.isfinite(errors).all():
            raise Diverged(
                f"{CALLS[split]} got a score that is NaN or infinite. Look for a division by zero, "
                "or lower the learning rate."
            )
        self.plain[split] = errors
        return errors
