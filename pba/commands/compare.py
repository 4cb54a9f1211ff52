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
from pba.analysis.race import Leg, Race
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
from pba.evolution.screening import Screening
from pba.policy.forbid import schedule_without
from pba.policy.policy import NAMED_POLICIES
from pba.policy.schedule import Schedule
from pba.report.board import TrainingBoard
from pba.report.page import write_comparison_report
from pba.runs.migrations import read_record, read_summary
from pba.runs.record import SUMMARY_FILE
from pba.runs.results import CompareSummary, ScreenSummary, SearchSummary
from pba.training.built_in_learner import BuiltInLearner, open_learner, profile_of
from pba.training.job import Job
from pba.training.resources import Workers
from pba.training.rivals import Rival, rivals_of, through_pipeline
from pba.tuning.placement import Placement, placed

_TRIED = 16  # images

Show = Callable[[], None]  # the progress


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
        trainings = {
            name: [ArmTraining(name, spec._replace(seed=seed), run.folder.work) for seed in seeds]
            for name, spec in arms.items()
        }
        free = {name: arms[name].schedule.at(0) for name in baselines(profile)}
        race = Race(profile, config.metric, trainings, free)
        screening = _screening_of_the_data(run)
        if screening:
            race.rule_out(screening)
        workers = placement.workers(job.training_bytes(), len(arms) * len(seeds))
        begin(run, job)
        each = "one seed" if config.seeds == 1 else f"{config.seeds} seeds"
        most = "" if config.full else "up to "
        note(f"      {len(arms)} policies, {most}{each} each, {workers.count} at a time.")
        with (
            _trainer(run, placement, job, workers) as train,
            _progress_of(race, config.full) as show,
        ):
            race.run(partial(train, show))
            if config.full:
                train(show, [Leg(training) for each in trainings.values() for training in each])

    results = race.results()
    yours = [rival.name for rival in rivals]
    verdict = judge(profile, results, config.metric, yours, race.stopped)
    stopped = {} if config.full else race.stopped
    commands = {"This trains the final model as advised:": next_command("train", run, job)}
    if verdict.use in yours:
        commands = {}
    failure = _failure_of_all(run.catalog, profile, results)
    if failure:
        verdict = verdict.model_copy(update={"verdict": "none", "message": failure})
        commands = {}
    curves = [(name, result.curve) for name, runs in results.items() for result in runs]
    write_comparison_report(page_of(run, job, run.schedule, commands), verdict, curves, stopped)
    return CompareSummary(
        **vars(verdict),
        error_is_share=profile.is_share,
        seeds=seeds,
        stopped=stopped,
        trainings=round(race.work_done(), 2),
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


def _screening_of_the_data(run: Run[CompareConfig]) -> Screening | None:
    """What the run that made the schedule found, if it holds for these images."""
    assert run.schedule
    catalog = run.catalog
    if not run.source or not (run.source / SUMMARY_FILE).exists():
        return None
    if catalog.away or run.schedule.source.get("data") != catalog.fingerprint("train", "val"):
        return None
    record = read_record(run.source)
    if record and record.command == "screen":
        return read_summary(run.source, ScreenSummary).screen
    if record and record.command == "search":
        return read_summary(run.source, SearchSummary).screen
    return None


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


@contextmanager
def _trainer(
    run: Run[CompareConfig], placement: Placement, job: Job, workers: Workers
) -> Iterator[Callable[[Show, list[Leg]], None]]:
    """Yields a function that trains legs, here or on workers."""
    folder = run.folder

    def works(legs: list[Leg]) -> list[Callable[..., None]]:
        return [partial(_train_one, leg, folder.tensorboard) for leg in legs if not leg.is_done()]

    if workers.count > 1 or placement.shared:
        with placement.started(learner_for_workers(job, workers), workers, folder.work) as pool:
            yield lambda show, legs: pool.run_all(works(legs), show)
        return
    device = f"cuda:{workers.gpus[0]}" if workers.gpus else job.device
    with open_learner(replace(job, device=device, device_bytes=workers.device_bytes)) as learner:

        def train_here(show: Show, legs: list[Leg]) -> None:
            for work in works(legs):
                work(learner, show)

        yield train_here


def _train_one(
    leg: Leg, tensorboard: Path, learner: BuiltInLearner, show_progress: Show = lambda: None
) -> None:
    if leg.is_done():  # Ray retries a worker that was lost just after it finished
        return
    training = leg.training
    board = TrainingBoard(tensorboard / training.name, learner.job, training.spec)

    def on_epoch(curve: list[Epoch]) -> None:
        board.update(curve)
        show_progress()

    training.run(learner, on_epoch, leg.early_stop)


@contextmanager
def _progress_of(race: Race, is_full: bool) -> Iterator[Show]:
    def share_done() -> float:
        done = race.work_done()
        return done / (done + race.work_left(is_full))

    def show() -> None:
        if race.work_done() > at_start:  # or the start of Ray would count toward the pace
            update(share_done(), f"{race.work_done():.1f} trainings")

    at_start = race.work_done()
    with progress("Comparing", 1, share_done()) as update:
        yield show
