"""pba compare"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from statistics import fmean

import torch

from pba.analysis.arms import SEARCHED, ArmResult, ArmTraining, baselines
from pba.analysis.constant_answer import failure_to_learn
from pba.analysis.verdict import judge
from pba.augment.foreign import seeded
from pba.cli.terminal import say
from pba.core.errors import PBAError
from pba.core.log import progress, warn
from pba.core.settings import CompareConfig
from pba.data.catalog import Catalog
from pba.data.loader import Chunk, Loader
from pba.policy.policy import NAMED_POLICIES
from pba.policy.schedule import Schedule
from pba.report.page import write_comparison_report
from pba.runs.inheritance import source_folder
from pba.runs.placement import Placement, placed
from pba.runs.results import Arm, CompareResult, CompareSummary
from pba.runs.run import Run, open_run, permitted
from pba.runs.seen import pass_on_seen
from pba.runs.settings import command_line
from pba.training.job import Job
from pba.training.resources import Workers
from pba.training.rivals import Rival, rivals_of, through_pipeline
from pba.training.trainer import Trainer, TrainingSpec, torch_settings

_TRIED = 16  # images


def compare(config: CompareConfig) -> CompareResult:
    """Train a schedule and the free policies alike, and say which to use. Resumes like the rest."""
    with open_run("compare", config, CompareConfig, needs=("val", "test")) as run:
        if config.seeds == 1:
            warn("With --seeds 1 the intervals leave out the noise between seeds.")
        if not run.folder.is_finished:
            _compare(run)
        found = CompareSummary.read(run.folder.summary)
        out = run.folder.shown
        _say_table(found, run.catalog)
        say(f"\n{found.message}\nReport: {out / 'report.html'}")
        for purpose, command in found.next.items():
            say(f"{purpose}\n  {command}")
        arms = {
            name: Arm(arm.test_error, arm.interval, arm.test_errors, arm.val_error, arm.home_error)
            for name, arm in found.arms.items()
        }
        return CompareResult(out, found.verdict, found.rival, found.use, found.message, arms)


def _say_table(found: CompareSummary, catalog: Catalog) -> None:
    heading = f"{'':18} test error   95% interval   validation error"
    if catalog.home:
        heading += "   at home"
    if found.other_score:
        heading += f"   {found.other_score + ': test':>20}   validation"
    say(f"\n{heading}")
    shown = catalog.task.shown
    for name, arm in found.arms.items():
        low, high = map(shown, arm.interval)
        line = f"{name:18} {shown(arm.test_error):>10}  {low:>6} to {high:>5}"
        line += f" {shown(arm.val_error):>16}"
        if arm.home_error is not None:
            line += f"{shown(arm.home_error):>12}"
        if found.other_score:
            line += f"{found.shown_score(arm.test_score):>23}"
            line += f"{found.shown_score(arm.val_score):>13}"
        say(line)


def _compare(run: Run[CompareConfig]) -> None:
    assert run.schedule
    config = run.config
    folder = run.folder
    catalog = run.catalog
    # The search's own seed would hand the schedule the weights and order that it was picked on.
    seeds = list(range(config.seed + 1, config.seed + 1 + config.seeds))
    with placed(run) as placement:
        job = placement.job(run)
        arms = {SEARCHED: run.schedule}
        for name in baselines(job):
            arms[name] = permitted(Schedule.load(name), config)
        rivals = rivals_of(config.rival, [*arms, *NAMED_POLICIES])
        _try_out(rivals, job)
        arms |= {rival.name: Schedule.load("none") for rival in rivals}
        rival_named = {rival.name: rival for rival in rivals}
        trainings = []
        for seed in seeds:
            for name, schedule in arms.items():
                flatten = config.flatten and name == SEARCHED
                spec = TrainingSpec(
                    schedule, job.recipe.epochs, seed, flatten=flatten, rival=rival_named.get(name)
                )
                trainings.append(ArmTraining(name, spec, folder.work, folder.tensorboard))
        workers = placement.workers(job, len(trainings))
        run.begin(job)
        pass_on_seen(source_folder(config.schedule), folder.path)
        each = "one seed" if config.seeds == 1 else f"{config.seeds} seeds"
        say(f"      {len(arms)} policies, {each} each, {workers.count} at a time.")
        left = [training for training in trainings if not training.is_done()]
        if left:
            with _progress_of(trainings) as show_progress:
                _train_all(placement, job, workers, left, show_progress)

    results = {}
    for name in arms:
        results[name] = [training.result() for training in trainings if training.arm == name]
    verdict = judge(catalog.task, results, config.metric, catalog.units("test"), list(rival_named))
    retrain = command_line("train", config, job.recipe, str(folder.shown))
    commands = {"This trains the final model as advised:": retrain}
    if verdict.use in rival_named:
        commands = {}
    failure = _failure_of_all(catalog, results)
    if failure:
        verdict = verdict.model_copy(update={"verdict": "none", "message": failure})
        commands = {}
    curves = [(name, result.curve) for name, runs in results.items() for result in runs]
    write_comparison_report(run.page(job, run.schedule, commands), verdict, curves)
    summary = CompareSummary(**vars(verdict), seeds=seeds, next=commands, splits=catalog.counts)
    summary.write(folder.summary)


def _try_out(rivals: list[Rival], job: Job) -> None:
    """So that a fault in one shows before any training."""
    if rivals and job.catalog.has_own_targets:
        raise PBAError("--rival cannot tell which of your own task's targets must move with it.")
    for rival in rivals:
        cpu = torch.device("cpu")
        loader = Loader(job.catalog, job.pixels(), cpu, 1, 0, job.labels())
        chunk = next(loader.training(2, 0, 0))
        few = Chunk(*(None if part is None else part[:_TRIED] for part in chunk))  # type: ignore[arg-type]
        with seeded(0, cpu):
            through_pipeline(rival.at(0, job.recipe.epochs), job.catalog.kind, few)


def _failure_of_all(catalog: Catalog, results: dict[str, list[ArmResult]]) -> str | None:
    """Even of the best arm, by its means over the seeds."""
    errors = []
    balanced_errors = []
    for runs in results.values():
        scores = [catalog.task.scores(each.home or each.test) for each in runs]
        errors.append(fmean(each.error for each in scores))
        balanced_errors.append(fmean(each.balanced_error for each in scores))
    return failure_to_learn(catalog, catalog.home or "test", min(errors), min(balanced_errors))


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


def _train_all(
    placement: Placement,
    job: Job,
    workers: Workers,
    trainings: list[ArmTraining],
    show_progress: Callable[[], None],
) -> None:
    if workers.count == 1 and not placement.shared:
        device = f"cuda:{workers.gpus[0]}" if workers.gpus else job.device
        job = replace(job, device=device, device_bytes=workers.device_bytes)
        with torch_settings(job):
            trainer = Trainer(job)
            for training in trainings:
                training.run(trainer, show_progress)
        return
    from pba.tuning.worker import on_workers

    with placement.started(job, workers) as pool:
        on_workers([training.run for training in trainings], pool, show_progress)
