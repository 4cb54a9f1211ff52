"""A program as a learner: each span is one call of it."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import torch
from torch import Tensor

from pba.core.errors import PBAError
from pba.evolution.learner import LARGE_SIDE, OnEpoch, Profile, Result, Span, Trained, TrainingSpec
from pba.images.conversion import is_picture
from pba.policy.schedule import Schedule
from pba.training.program.examiner import Examiner
from pba.training.program.execution import Ending, Execution
from pba.training.program.function import Program
from pba.training.program.memory import with_peak_memory
from pba.training.program.output import logged_to
from pba.training.program.steps import Steps
from pba.training.program.traits import Traits
from pba.training.program.trial import Trial
from pba.training.program.witness import Sighting


def examiner_of(program: Program, **known: Any) -> Examiner:
    return Examiner(torch.device(program.device), {"operations": program.operations}, **known)


def run_with_trial(execution: Execution) -> Any:
    return execution.run(Trial(execution))


@dataclass(frozen=True)
class ProgramLearner:
    program: Program
    traits: Traits
    samples: Sequence[Tensor]  # of its training images
    logs: Path

    @cached_property
    def profile(self) -> Profile:
        return self.traits.profile(self.program)

    @contextmanager
    def opened(self) -> Iterator["ProgramLearner"]:
        yield self

    def train(
        self, span: Span, examine: Callable[[Trained], Result], on_epoch: OnEpoch | None = None
    ) -> Result:
        training = span.training
        counts = {split: self.profile.count(split) for split in self.traits.counts}
        execution = Execution(
            program=self.program,
            training=training,
            span_for=partial(self._checked, span),
            ending=Ending.TEST if span.is_tested else Ending.LOOP,
            examiner=examiner_of(self.program, counts=counts, samples=self.samples),
            examine=examine,
            steps=Steps(per_epoch=self.traits.steps_per_epoch),
            on_epoch=on_epoch or (lambda curve: None),
        )
        name = training.title or f"member-{training.member:02}"
        with logged_to(self.logs / f"{name}.log", f"epochs {span.epochs[0]}-{span.epochs[-1]}"):
            return run_with_trial(execution)

    def _checked(self, span: Span, epochs: int) -> Span:
        if epochs < span.epochs.stop:
            raise PBAError(
                f"The program now asks for {epochs} epochs, and earlier for more. Keep that fixed."
            )
        return span


def rehearse(program: Program, seed: int, tests: bool, logs: Path) -> tuple[Traits, list[Tensor]]:
    """Runs one epoch, which shows most mistakes. Also returns some of the training images."""
    training = TrainingSpec(Schedule.load("none"), 1, seed)
    examiner = examiner_of(program, observes=True)
    with TemporaryDirectory() as folder, logged_to(logs / "rehearsal.log", "epoch 0"):
        execution = Execution(
            program=program,
            training=training,
            span_for=lambda epochs: Span(training, range(1), None, Path(folder), validates=True),
            ending=Ending.TEST if tests else Ending.LOOP,
            examiner=examiner,
            examine=lambda trained: None,
            is_first=True,
        )
        program.function()  # its imports are paid for once, and not in each round
        with examiner.timed("call"):
            _, memory = with_peak_memory(partial(run_with_trial, execution))
    assert execution.sighting
    return traits_of(execution).model_copy(update={"memory": memory}), execution.sighting.samples


def traits_of(execution: Execution) -> Traits:
    examiner = execution.examiner
    training = execution.sighting
    assert training
    val = examiner.sightings.get("val", Sighting(0, [], [], []))
    single_numbers = [split for split, errors in examiner.plain.items() if len(errors) == 1]
    counts = {split: len(errors) for split, errors in examiner.plain.items()}
    for split in single_numbers:
        counts[split] = examiner.sightings[split].images
    is_right_or_wrong = all(np.isin(errors, (0, 1)).all() for errors in examiner.plain.values())
    return Traits(
        epochs=execution.epochs,
        steps_per_epoch=execution.steps.count,
        counts=counts,
        single_numbers=single_numbers,
        is_share=is_right_or_wrong and not single_numbers,
        higher_is_better=any(scorer.higher_is_better for scorer in examiner.scorers.values()),
        targets=training.targets,
        uses_change=bool(val.images),
        change_moves_targets=bool(val.targets or not training.targets),
        has_large_images=bool(np.median(np.min(training.sizes, 1)) > LARGE_SIDE),
        has_square_images=any(height == width for height, width in val.sizes),
        has_volumes=any(sample.ndim == 4 for sample in training.samples),
        has_pictures=all(is_picture(sample[None]) for sample in training.samples),
        scoring_line=examiner.scorers["val"].line() if "val" in examiner.scorers else "",
        seconds=dict(examiner.seconds),
    )
