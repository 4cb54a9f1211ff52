"""pba compare"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from statistics import fmean

import torch

from pba.analysis.arms import SEARCHED, ArmResult, ArmTraining, baselines
from pba.analysis.constant_answer import failure_to_learn
from pba.analysis.verdict import judge
from pba.augment.interop.fairness import check_fairness
from pba.augment.interop.probing import seeded
from pba.commands.pages import page_of
from pba.commands.planning import (
    begin,
    job_for_workers,
    learner_for_workers,
    next_command,
    shared_paths,
)
from pba.commands.run import Finished, Run, check_kind, complete
from pba.core.errors import PBAError
from pba.core.log import note, progress, warn
from pba.core.settings import CompareConfig
from pba.data.catalog import Catalog
from pba.data.loader import Chunk, Loader
from pba.evolution.learner import Epoch, Profile, TrainingSpec
from pba.policy.forbid import schedule_without
from pba.policy.policy import NAMED_POLICIES
from pba.policy.schedule import Schedule
from pba.report.board import TrainingBoard
from pba.report.page import write_comparison_report
from pba.runs.results import CompareSummary
from pba.training.built_in_learner import BuiltInLearner, open_learner, profile_of
from pba.training.job import Job
from pba.training.resources import Workers
from pba.training.rivals import Rival, rivals_of, through_pipeline
from pba.tuning.placement import Placement, placed

_TRIED = 16  # images


def compare(config: CompareConfig) -> Finished[CompareSummary]:
    check_kind(config, CompareConfig)
    finished = complete("compare", config, _compare, CompareSummary, needs=("val", "test"))
    if config.seeds == 1:
        warn("With --seeds 1 the intervals leave out the noise between seeds.")
    return finished


def _compare(run: Run[CompareConfig]) -> CompareSummary:
    assert run.schedule
    config = run.config
    # The search's own seed would hand the schedule the weights and order that it was picked on.
    seeds = list(range(config.seed + 1, config.seed + 1 + config.seeds))
    with placed(config, shared_paths(run)) as placement:
        job = job_for_workers(run, placement)
        profile = profile_of(job)
        rivals = rivals_of(config.rival, [SEARCHED, *NAMED_POLICIES])
        _try_out(rivals, job)
        arms = _arms(run.schedule, config, profile, rivals)
        trainings = [
            ArmTraining(name, spec._replace(seed=seed), run.folder.work)
            for seed in seeds
            for name, spec in arms.items()
        ]
        workers = placement.workers(job.training_bytes(), len(trainings))
        begin(run, job)
        each = "one seed" if config.seeds == 1 else f"{config.seeds} seeds"
        note(f"      {len(arms)} policies, {each} each, {workers.count} at a time.")
        _train_all(run, placement, job, workers, trainings)

    results = {}
    for name in arms:
        results[name] = [training.result() for training in trainings if training.arm == name]
    yours = [rival.name for rival in rivals]
    verdict = judge(profile, results, config.metric, yours)
    commands = {"This trains the final model as advised:": next_command("train", run, job)}
    if verdict.use in yours:
        commands = {}
    failure = _failure_of_all(run.catalog, profile, results)
    if failure:
        verdict = verdict.model_copy(update={"verdict": "none", "message": failure})
        commands = {}
    curves = [(name, result.curve) for name, runs in results.items() for result in runs]
    write_comparison_report(page_of(run, job, run.schedule, commands), verdict, curves)
    return CompareSummary(
        **vars(verdict),
        error_is_share=profile.is_share,
        seeds=seeds,
        next=commands,
        splits=run.catalog.counts,
    )


def _arms(
    schedule: Schedule, config: CompareConfig, profile: Profile, rivals: list[Rival]
) -> dict[str, TrainingSpec]:
    plain = TrainingSpec(Schedule.load("none"), profile.epochs, config.seed)
    arms = {SEARCHED: plain._replace(schedule=schedule, flatten=config.flatten)}
    for name in baselines(profile):
        arms[name] = plain._replace(schedule=schedule_without(Schedule.load(name), config.forbid))
    for rival in rivals:
        arms[rival.name] = plain._replace(rival=rival)
    return arms


def _try_out(rivals: list[Rival], job: Job) -> None:
    """Runs each rival on a few images, so that a fault in one shows before any training."""
    if rivals and job.catalog.has_own_targets:
        raise PBAError("--rival cannot tell which of your own task's targets must move with it.")
    for rival in rivals:
        cpu = torch.device("cpu")
        loader = Loader(job.catalog, job.pixels(), cpu, 1, 0, job.labels())
        chunk = next(loader.training(2, 0, 0))
        few = Chunk(*(None if part is None else part[:_TRIED] for part in chunk))  # type: ignore[arg-type]
        with seeded(0, cpu):
            pipeline = rival.at(0, job.recipe.epochs)
            through_pipeline(pipeline, job.catalog.kind, few)
            check_fairness(pipeline, few.images)


def _failure_of_all(
    catalog: Catalog, profile: Profile, results: dict[str, list[ArmResult]]
) -> str | None:
    """Says so if not even the best arm has learned anything, by its means over the seeds."""
    errors = []
    balanced_errors = []
    for runs in results.values():
        scores = [profile.scoring.scores(each.home or each.test) for each in runs]
        errors.append(fmean(each.error for each in scores))
        balanced_errors.append(fmean(each.balanced_error for each in scores))
    return failure_to_learn(catalog, catalog.home or "test", min(errors), min(balanced_errors))


def _train_all(
    run: Run[CompareConfig],
    placement: Placement,
    job: Job,
    workers: Workers,
    trainings: list[ArmTraining],
) -> None:
    folder = run.folder
    works = [
        partial(_train_one, each, folder.tensorboard) for each in trainings if not each.is_done()
    ]
    if not works:
        return
    with _progress_of(trainings) as show_progress:
        if workers.count > 1 or placement.shared:
            with placement.started(learner_for_workers(job, workers), workers, folder.work) as pool:
                pool.run_all(works, show_progress)
            return
        device = f"cuda:{workers.gpus[0]}" if workers.gpus else job.device
        with open_learner(
            replace(job, device=device, device_bytes=workers.device_bytes)
        ) as learner:
            for work in works:
                work(learner, show_progress)


def _train_one(
    training: ArmTraining,
    tensorboard: Path,
    learner: BuiltInLearner,
    show_progress: Callable[[], None] = lambda: None,
) -> None:
    if training.is_done():  # Ray retries a worker that was lost just after it finished
        return
    board = TrainingBoard(tensorboard / training.name, learner.job, training.spec)

    def on_epoch(curve: list[Epoch]) -> None:
        board.update(curve)
        show_progress()

    training.run(learner, on_epoch)


@contextmanager
def _progress_of(trainings: list[ArmTraining]) -> Iterator[Callable[[], None]]:
    def done_so_far() -> float:
        return sum(training.share_done() for training in trainings)

    def show() -> None:
        done = done_so_far()
        if done > at_start:  # or the start of Ray would count toward the pace
            ended = sum(training.is_done() for training in trainings)
            update(done, f"{ended} of {len(trainings)} trainings")

    at_start = done_so_far()
    with progress("Comparing", len(trainings), at_start) as update:
        yield show
