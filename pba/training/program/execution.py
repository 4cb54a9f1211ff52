"""One call of a program, which trains one span. The program drives it, through its trial."""

import random
import shutil
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from enum import Enum, auto
from pathlib import Path
from tempfile import TemporaryDirectory
from types import FrameType
from typing import Any

import numpy as np
import torch
from torch import nn
from torch.optim import Optimizer
from torch.optim.optimizer import register_optimizer_step_post_hook

from pba.augment.interop.probing import seeded
from pba.core.advice import pointing_at
from pba.core.errors import PBAError
from pba.evolution.learner import Epoch, OnEpoch, Span, TrainingSpec
from pba.policy.policy import whole_number
from pba.policy.schedule import MAX_EPOCHS
from pba.training.averaging import WeightAverage
from pba.training.checkpoint import SavingPace
from pba.training.program.augments import RivalAugment, WatchedAugment
from pba.training.program.examiner import Examiner, Scorer
from pba.training.program.forgotten import Forgotten, check_is_new
from pba.training.program.function import Mistake, Program
from pba.training.program.scoring import ProgramScoring
from pba.training.program.source_checks import LEFT_EARLY, check_loop
from pba.training.program.state import STATE_FILE, State
from pba.training.program.steps import Steps
from pba.training.program.witness import Sighting, Witness

NO_TEST = (
    "never calls trial.test, so there is nothing to compare. Call it after the loop, with a "
    "function like that for trial.validate, on images that validation does not use."
)
_VALIDATE = (
    "Call trial.validate once in every epoch, after its training. It scores only when a score is "
    "needed."
)


class Ending(Enum):
    """How far the function runs."""

    LOOP = auto()  # to the end of the span's last epoch
    TEST = auto()  # to trial.test
    RETURN = auto()


class _Over(BaseException):
    """Unwinds the function, past any `except Exception` of its own."""


@dataclass(kw_only=True)
class Execution:
    program: Program
    training: TrainingSpec  # its `epochs` are not needed
    span_for: Callable[[int], Span]  # from the number of epochs that the program asks for
    ending: Ending
    examiner: Examiner
    examine: Callable[[Examiner], Any]
    on_epoch: OnEpoch = lambda curve: None
    steps: Steps = field(default_factory=Steps)
    is_first: bool = False  # nothing is known of the program yet, so its first epoch is watched

    augment: WatchedAugment = field(init=False)

    # What it finds.
    epochs: int = 0
    sighting: Sighting | None = None  # of trial.augment
    loop_line: str = ""
    _results: list[Any] = field(default_factory=list)
    _span: Span | None = None
    _epoch: int | None = None  # while in the loop's body
    _has_validated: bool = False  # in this epoch
    _is_scoring: bool = False
    _has_looped: bool = False
    _witness: Witness | None = None

    def run(self, trial: Any) -> Any:
        """Calls the program, and returns what `examine` made of it."""
        with (
            TemporaryDirectory(ignore_cleanup_errors=True) as folder,
            register_optimizer_step_post_hook(self._note_step),
            seeded(self.training.seed, self.examiner.device),
            torch.enable_grad(),
            suppress(_Over),
        ):
            if self.is_first:
                self._witness = Witness(Path(folder), keeps_samples=True)
            self.make_augment()
            self.program.call(trial)
            self._check_its_end()
        return self._results[0] if self._results else self.examine(self.examiner)

    def _check_its_end(self) -> None:
        if not self._span:
            raise self.program.mistake(
                "never calls trial.epochs. Loop over trial.epochs(count, model=model, "
                "optimizer=optimizer) in place of range(count)."
            )
        if not self._has_looped:
            raise Mistake(LEFT_EARLY + self.loop_line)
        if self.ending is Ending.TEST and not self._results:
            raise self.program.mistake(NO_TEST)

    def make_augment(self) -> None:
        training = self.training
        kind = RivalAugment if training.rival else WatchedAugment
        seed = _seed_from(training.seed, training.member)
        augment = kind(training.schedule, seed, flatten=training.flatten, **self.examiner.options)
        if isinstance(augment, RivalAugment):
            augment.rival = training.rival
        augment.witness = self._witness
        augment.set_epoch(0, training.schedule.epochs)  # for a look at a batch before the loop
        self.augment = augment

    def loop(
        self,
        count: int,
        objects: Mapping[str, Any],
        frame: FrameType,
        model: nn.Module | None = None,
    ) -> Iterator[int]:
        """`model` is given where a library's trainer looks after all the state."""
        if self._span:
            raise PBAError("trial.epochs can be called only once. Put all phases in one loop.")
        self.epochs = whole_number("The number of epochs", count, 1, MAX_EPOCHS)
        self.loop_line = pointing_at(frame.f_code.co_filename, frame.f_lineno)
        state = State(objects, self.examiner.device)
        modules = [each for each in (*objects.values(), model) if isinstance(each, nn.Module)]
        check_is_new(modules)
        span = self._span = self.span_for(self.epochs)
        self.steps.modules = modules
        self.steps.average = WeightAverage(span.epochs, span.averaged_share, self.steps.per_epoch)
        self._load(span, state)
        return self._each_epoch(span, state, Forgotten(objects, frame) if model is None else None)

    def _load(self, span: Span, state: State) -> None:
        with self.examiner.timed("checkpoints"):
            if span.resumes and (span.target / STATE_FILE).exists():
                self.examiner.curve = state.load(span.target)
            elif span.origin:
                state.load(span.origin)

    def _each_epoch(self, span: Span, state: State, forgotten: Forgotten | None) -> Iterator[int]:
        if forgotten:
            check_loop(sys._getframe(1))  # which may be another line than that of trial.epochs
        curve = self.examiner.curve
        pace = SavingPace(span)
        self.on_epoch(curve)
        for epoch in span.epochs[len(curve) :]:
            self._begin_epoch(epoch, span)
            with self.examiner.timed("training"):
                yield epoch
            self._epoch = None
            self._check_epoch(state, forgotten)
            # Resumed after its last epoch, it would go on to the test without ever calling eval().
            is_needed = self.ending is Ending.LOOP or epoch != span.epochs[-1]
            if is_needed and pace.is_due(epoch):
                with self.examiner.timed("checkpoints"), pace.saving():
                    state.save(span.target, curve, is_durable=span.resumes)
            self.on_epoch(curve)
        self._has_looped = True
        if self.ending is Ending.LOOP:
            raise _Over

    def _begin_epoch(self, epoch: int, span: Span) -> None:
        """Seeds by the epoch, so that the order of the images is the same in whichever call."""
        seed = _seed_from(self.training.seed, epoch, 0)
        torch.manual_seed(seed)
        np.random.seed(seed)
        random.seed(seed)
        self.augment.set_epoch(epoch, span.training.epochs)
        self.examiner.plain.clear()
        self.examiner.curve.append(Epoch())
        self.steps.begin_epoch()
        self._has_validated = False
        self._epoch = epoch

    def _check_epoch(self, state: State, forgotten: Forgotten | None) -> None:
        if self._witness and not self.sighting:
            self.sighting = self._witness.sighting()
            shutil.rmtree(self._witness.folder, ignore_errors=True)
            if not self.sighting.images:
                raise PBAError(
                    "No image went through trial.augment in a whole epoch. Call it on each "
                    "training batch, or on each image in your Dataset."
                )
            state.check_can_be_read()
        if not self._has_validated and self.ending is not Ending.RETURN:
            raise PBAError(f"An epoch ended without trial.validate. {_VALIDATE}")
        if forgotten:
            forgotten.check(self.steps.optimizers.values())

    def _note_step(self, optimizer: Optimizer, *arguments: Any) -> None:
        if self._epoch is None or self._is_scoring:
            return
        if self._has_validated and self.ending is not Ending.RETURN:
            raise PBAError(f"Training goes on after trial.validate. {_VALIDATE}")
        self.steps.note(optimizer, self._epoch)

    def validate(self, scorer: Scorer) -> None:
        span = self._span
        epoch = self._epoch
        if not span or (epoch is None and self.ending is not Ending.RETURN):
            return
        if self._has_validated and self.ending is not Ending.RETURN:
            raise PBAError(f"trial.validate is called twice in one epoch. {_VALIDATE}")
        self._has_validated = True
        is_last = epoch in (None, span.epochs[-1])
        if not is_last and not span.is_validated(epoch or 0):
            return
        with self._scoring("val", scorer):
            if span.validates:
                scores = ProgramScoring().scores(self.examiner.evaluate("val"))
                self.examiner.curve[-1].val = scores
            if is_last and self.ending is Ending.LOOP:
                with self.steps.averaged():
                    if span.averaged_share:
                        self.examiner.plain.clear()
                    self._results.append(self.examine(self.examiner))

    def test(self, scorer: Scorer) -> None:
        if not self._has_looped:
            raise PBAError("Call trial.test only after the loop over trial.epochs has run out.")
        with self._scoring("test", scorer):
            self.examiner.evaluate("test")
        if self.ending is Ending.TEST:
            self._results.append(self.examine(self.examiner))
            raise _Over

    @contextmanager
    def _scoring(self, split: str, scorer: Scorer) -> Iterator[None]:
        """trial.augment rests meanwhile, since one Dataset may serve validation too."""
        self.examiner.scorers[split] = scorer
        self.examiner.plain.pop(split, None)
        was_training = self.augment.training
        self.augment.eval()
        self._is_scoring = True
        try:
            yield
        finally:
            self._is_scoring = False
            self.augment.train(was_training)


def _seed_from(*key: int) -> int:
    return int(np.random.SeedSequence([len(key), *key]).generate_state(1)[0])
