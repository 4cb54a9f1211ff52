"""pba train --program: one call of the function, here, from its first line to its last."""

from functools import cache
from typing import Any

from pba.commands.program_trainee import ProgramTrainee, program_of
from pba.commands.run import Run
from pba.core.log import note
from pba.core.settings import TrainConfig
from pba.evolution.learner import Epoch, Span, TrainingSpec
from pba.report.board import TrainingBoard
from pba.report.page import write_program_report
from pba.runs.command_lines import written_settings
from pba.runs.results import TrainSummary
from pba.training.program.execution import Ending, Execution
from pba.training.program.learner import ProgramLearner, examiner_of, run_with_trial, traits_of
from pba.training.program.output import LOGS
from pba.training.program.scoring import ProgramScoring
from pba.training.resources import resolve_device


def train_program(run: Run[TrainConfig]) -> TrainSummary:
    assert run.schedule
    config = run.config
    folder = run.folder
    program = program_of(run, resolve_device(config.device).alone.name, config.threads)
    folder.begin({}, written_settings(config, {}))
    run.schedule.save(folder.path / "schedule.json")
    note(f"Plan: {program}, on {program.device}.")
    training = TrainingSpec(run.schedule, 0, config.seed, flatten=config.flatten)

    def trainee() -> ProgramTrainee:
        assert execution.sighting
        samples = execution.sighting.samples
        learner = ProgramLearner(program, traits_of(execution), samples, folder.path / LOGS)
        return ProgramTrainee(run, learner)

    @cache
    def board() -> TrainingBoard:
        spec = training._replace(epochs=execution.epochs)
        return TrainingBoard(folder.tensorboard / "train", trainee().portrait(), spec)

    def on_epoch(curve: list[Epoch]) -> None:
        if execution.sighting:  # its images are known only after an epoch
            board().update(curve)

    examiner = examiner_of(program, observes=True)
    execution = Execution(
        program=program,
        training=training,
        span_for=lambda epochs: Span.whole(training._replace(epochs=epochs), folder.work),
        ending=Ending.RETURN,
        examiner=examiner,
        examine=lambda trained: None,
        on_epoch=on_epoch,
        is_first=True,
    )
    run_with_trial(execution)

    traits = traits_of(execution)
    scores: dict[str, Any] = {}
    for split in examiner.plain:
        scores |= ProgramScoring().scores(examiner.evaluate(split)).named(split)
    write_program_report(trainee().page(run.schedule, {}), scores, examiner.curve)
    return TrainSummary(
        **scores,
        error_is_share=traits.is_share,
        metric=config.metric,
        splits=traits.counts,
        classes=[],
        curve=examiner.curve,
        notes=["The error is 1 minus your score."] if traits.higher_is_better else [],
    )
