"""The user's program, as what a run trains. It runs in other processes, never in this one."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import torch

from pba.augment.interop.fairness import check_fairness
from pba.augment.interop.own_operations import own_operations
from pba.augment.interop.pipelines import Sample
from pba.augment.interop.probing import seeded
from pba.commands.run import Run
from pba.commands.trainee import Trainee
from pba.core.errors import PBAError
from pba.core.files import write_atomically
from pba.core.log import Update, note
from pba.core.settings import CompareConfig
from pba.core.wording import counted, listing
from pba.evolution.budget import Pace
from pba.evolution.learner import OpenLearner, Profile
from pba.evolution.screen import Scouting, Screen
from pba.evolution.screen_changes import probes_for
from pba.images.pictures import as_picture
from pba.report.html import Frame
from pba.report.portrait import Portrait
from pba.training.checkpoint import load_tensors, tensor_file
from pba.training.program.examiner import CHANGE_UNUSED
from pba.training.program.execution import NO_TEST
from pba.training.program.function import Program
from pba.training.program.learner import ProgramLearner, rehearse
from pba.training.program.memory import Memory, with_peak_memory
from pba.training.program.output import LOGS
from pba.training.program.source_checks import surely_never_tests
from pba.training.program.traits import Traits
from pba.training.resources import Workers, resolve_device
from pba.training.rivals import Rival
from pba.tuning.placement import Placement

if TYPE_CHECKING:
    from pba.tuning.pool import Pool

_REHEARSAL_FILE = "rehearsal"  # in work/


def program_of(run: Run[Any], device: str, threads: int | None) -> Program:
    operations = own_operations(run.config.operation)
    allowed = [each.given for name, each in operations.items() if name not in run.config.forbid]
    return Program(run.config.program, allowed, device, threads)


@dataclass
class ProgramTrainee(Trainee):
    run: Run[Any]
    learner: ProgramLearner

    @classmethod
    def alone(cls, run: Run[Any]) -> Self:
        device = resolve_device(run.config.device).alone
        return cls._rehearsed(run, program_of(run, device.name, run.config.threads), _elsewhere)

    @classmethod
    def on_workers(cls, run: Run[Any], placement: Placement) -> Self:
        if placement.shared:
            program = program_of(run, placement.device.name, placement.threads)
            return cls._rehearsed(run, program, partial(placement.on_one, work=run.folder.work))
        program = program_of(run, placement.device.alone.name, placement.threads)
        return cls._rehearsed(run, program, _elsewhere)

    @classmethod
    def _rehearsed(cls, run: Run[Any], program: Program, call: Callable[..., Any]) -> Self:
        folder = run.folder
        logs = folder.path / LOGS
        stored = folder.work / _REHEARSAL_FILE
        if folder.has_begun and stored.exists():
            tensors, traits = load_tensors(stored, Traits)
            samples = [tensors[name] for name in sorted(tensors)]
            return cls(run, ProgramLearner(program, traits, samples, logs))
        tests = isinstance(run.config, CompareConfig)
        if tests and surely_never_tests(program.function()):
            raise program.mistake(NO_TEST)
        folder.begin({}, {})  # so that it is known as a run's, whatever the rehearsal leaves
        note(f"Trying one epoch of {program}. Its output goes to {folder.shown / LOGS}.")
        traits, samples = call(partial(rehearse, program, run.config.seed, tests, logs))
        trainee = cls(run, ProgramLearner(program, traits, samples, logs))
        trainee._update_traits()
        return trainee

    def _update_traits(self, **changes: Any) -> None:
        self.learner = replace(self.learner, traits=self._traits.model_copy(update=changes))
        tensors = {f"{number:03}": image for number, image in enumerate(self.learner.samples)}
        write_atomically(self.run.folder.work / _REHEARSAL_FILE, tensor_file(tensors, self._traits))

    @property
    def _traits(self) -> Traits:
        return self.learner.traits

    @property
    def profile(self) -> Profile:
        return self.learner.profile

    def __str__(self) -> str:
        traits = self._traits
        program = self.learner.program
        targets = f", moving {listing(traits.targets)}" if traits.targets else ""
        return (
            f"{program}, {counted(traits.epochs, 'epoch')}{targets}, on {program.device}. "
            f"The error is {self._error}"
        )

    @property
    def _error(self) -> str:
        traits = self._traits
        count = traits.counts.get("val")
        images = counted(count, "validation image") if count else "the validation images"
        if "val" in traits.single_numbers:
            score = f"your one score for {images}"
        else:
            score = f"the mean of your scores for {images}"
        return f"1 minus {score}" if traits.higher_is_better else score

    def shorten(self, epochs: int) -> None:
        if epochs < self._traits.epochs:
            note(f"So it trains only the program's first {epochs}, at their learning rates.")
            self._update_traits(epochs=epochs)

    def workers(self, placement: Placement, most: int) -> Workers:
        memory = self._traits.memory
        return placement.workers(memory.device, most, memory.host)

    def refitted(self, placement: Placement, workers: Workers) -> Workers:
        fitting = self.workers(placement, workers.count)
        if fitting.count == workers.count:
            return workers
        note(f"By the memory that the trunk took, members train {fitting.count} at a time.")
        return fitting

    def pace(self, placement: Placement, workers: Workers) -> Pace:
        seconds = self._traits.seconds
        each_round = seconds["call"] + seconds["validation"]
        looking = seconds["validation"] * len(probes_for(self.profile))
        return Pace(seconds["training"], each_round, screen=looking + 2 * seconds["call"])

    def check_search(self, placement: Placement, screens: bool) -> None:
        if screens:
            self._check_change_is_used()

    def _check_change_is_used(self) -> None:
        if not self._traits.uses_change:
            raise PBAError(CHANGE_UNUSED + self._traits.scoring_line)

    def try_out(self, rivals: Sequence[Rival]) -> None:
        samples = self.learner.samples
        is_deep = not samples[0].is_floating_point() and samples[0].dtype != torch.uint8
        if rivals and (is_deep or not self._traits.has_pictures):
            raise PBAError(
                "--rival runs pipelines on 8-bit grey or RGB images, and the program has others. "
                "Compare without it."
            )
        alike = [
            as_picture(each).expand(3, -1, -1) for each in samples if each.shape == samples[0].shape
        ]
        for rival in rivals:
            with seeded(0, torch.device("cpu")):
                pipeline = rival.at(0, self._traits.epochs)
                pipeline(Sample(alike[0].clone()))
                check_fairness(pipeline, torch.stack(alike), has_own_size=True)
            if "keypoints" in self._traits.targets and pipeline.moves_pixels:
                raise PBAError(f"{pipeline.name} cannot move keypoints. Compare without it.")

    def offer_fine_tuning(self) -> None:
        """The model is the user's choice."""

    def for_workers(self, workers: Workers) -> OpenLearner:
        program = self.learner.program
        device = program.device.partition(":")[0]  # Ray shows each worker its own GPU alone
        return replace(self.learner, program=replace(program, device=device)).opened

    def screen(self, screen: Screen, pool: "Pool | None", on_progress: Update) -> Scouting:
        self._check_change_is_used()
        if not self._traits.change_moves_targets:
            note(
                f"No {listing(self._traits.targets)} go through `change`, so the screen cannot "
                "judge flips and other moves."
            )
        progress_file = self.run.folder.work / "scout-progress"
        work = partial(_screened, screen, progress_file)

        def show() -> None:
            with suppress(OSError, ValueError):
                on_progress(float(progress_file.read_text()))

        if pool:
            found, memory = pool.run_one(work, show)
        else:
            found, memory = _elsewhere(partial(work, self.learner), show)
        self._update_traits(memory=memory.or_more(self._traits.memory))
        self._check_scores(found)
        return found

    def _check_scores(self, found: Scouting) -> None:
        if not found.trunk:
            raise PBAError(
                f"Within {counted(found.screening.scout_epochs, 'epoch')}, trial.validate got a "
                "score that is NaN or infinite. Look for a division by zero, or lower the learning "
                f"rate.{self._traits.scoring_line}"
            )
        if found.screening.is_backwards:
            remedy = "Leave out" if self._traits.higher_is_better else "Give trial.validate"
            raise PBAError(
                "By your score, the model does clearly better on the wrong images than on the "
                f"right ones. {remedy} higher_is_better=True.{self._traits.scoring_line}"
            )

    def keep_model(self, checkpoint: Path) -> None:
        """Only the program knows what to make of its state, and it does so in `pba train`."""

    def identity(self) -> dict[str, Any]:
        return {"data": self.run.folder.inputs["program"], "program": str(self.learner.program)}

    def portrait(self) -> Portrait:
        return Portrait.of(self.learner)

    def frame(self) -> Frame:
        about = {"program": str(self.learner.program), "error": self._error}
        return self._bare_frame(about | {"epochs": self._traits.epochs})


def _elsewhere(work: Callable[[], Any], meanwhile: Callable[[], None] = lambda: None) -> Any:
    from pba.tuning.alone import in_another_process  # Ray takes seconds to import

    return in_another_process(work, meanwhile)


def _screened(
    screen: Screen, progress_file: Path, learner: ProgramLearner
) -> tuple[Scouting, Memory]:
    def on_progress(share: float) -> None:
        progress_file.write_text(str(share))

    return with_peak_memory(partial(screen.run, learner, on_progress))
