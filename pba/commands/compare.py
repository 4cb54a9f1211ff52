"""pba compare"""

from collections.abc import Generator
from contextlib import closing
from dataclasses import replace
from typing import Any

from pba.commands import retell, setup
from pba.commands.placement import Placement, placed
from pba.commands.results import Arm, CompareResult
from pba.commands.run_folder import RunFolder, open_run
from pba.config.settings import CompareConfig
from pba.console import progress, say, warn
from pba.data.catalog import Catalog
from pba.data.index import SPLITS
from pba.errors import with_advice
from pba.policy.forbid import without
from pba.policy.policy import NAMED_POLICIES
from pba.policy.schedule import Schedule
from pba.report.page import write_comparison_report
from pba.training.arms import ArmResult, ArmTraining
from pba.training.hardware import Slots
from pba.training.job import Job
from pba.training.planning import has_large_images
from pba.training.trainer import Trainer, torch_settings
from pba.training.verdict import SEARCHED, judge


def compare(config: CompareConfig) -> CompareResult:
    """Train a schedule and the free policies alike, and say which to use. Resumes like the rest."""
    config = setup.expect(config, CompareConfig)
    schedule = setup.load_schedule(config)
    name = f"{retell.short_name(config.data)}-{retell.short_name(config.schedule, 'schedule')}"
    with with_advice(), open_run("compare", config, name) as run:
        catalog = setup.checked_catalog(config, "val", "test")
        inputs = setup.fingerprints(catalog, *SPLITS, schedule=schedule)
        run.check_inputs(inputs)
        if config.seeds == 1:
            warn("With --seeds 1 the intervals leave out the noise between seeds.")
        if run.is_finished:
            say(f"The comparison in {run.shown} has already finished.")
        else:
            _compare(run, config, catalog, schedule, inputs)
        summary = run.summary()
        arms = {
            name: Arm(
                arm["test_error"],
                tuple(arm["interval"]),
                tuple(arm["test_errors"]),
                arm["val_error"],
            )
            for name, arm in summary["arms"].items()
        }
        say(f"\n{'':18} test error   95% interval   validation error")
        for name, arm in arms.items():
            low, high = arm.interval
            say(
                f"{name:18} {arm.test_error:10.1%}  {low:6.1%} to {high:5.1%} {arm.val_error:16.1%}"
            )
        say(f"\n{summary['message']}\nReport: {run.shown / 'report.html'}")
        return CompareResult(
            run.shown,
            summary["verdict"],
            summary["rival"],
            summary["use"],
            summary["message"],
            arms,
        )


def _compare(
    run: RunFolder,
    config: CompareConfig,
    catalog: Catalog,
    schedule: Schedule,
    inputs: dict[str, str],
) -> None:
    planned = replace(setup.with_schedule_length(config, schedule), **run.planned)
    with placed(config, run, catalog) as placement:
        job, footprint = setup.plan_job(planned, catalog, placement.device, placement.threads)
        arms = {SEARCHED: schedule} | {
            name: Schedule.constant(without(policy, tuple(config.forbid)))
            for name, policy in NAMED_POLICIES.items()
            if policy.zoom == 1 or has_large_images(job)
        }
        # The search's own seed would hand the schedule the weights and order that it was picked on.
        seeds = range(config.seed + 1, config.seed + 1 + config.seeds)
        trainings = [
            ArmTraining(
                name, seed, arm, config.flatten and name == SEARCHED, run.work, run.tensorboard
            )
            for seed in seeds
            for name, arm in arms.items()
        ]
        slots = placement.slots(job, footprint, len(trainings))
        setup.begin(run, config, job, inputs)
        schedule.save(run.path / "schedule.json")
        say(f"Plan: {retell.describe_plan(job)}.")
        say(f"      {len(arms)} arms of {config.seeds} seeds, {slots.number} at a time.")
        left = [training for training in trainings if not training.is_done()]
        with progress("Comparing", len(trainings)) as update:
            update(done := len(trainings) - len(left))
            with closing(_train_all(run, placement, job, slots, left)) as ended:
                for _ in ended if left else ():
                    update(done := done + 1, f"{done} of {len(trainings)} trainings")

    results: dict[str, list[ArmResult]] = {name: [] for name in arms}
    for training in trainings:
        results[training.arm].append(training.result())
    summary: dict[str, Any] = judge(results, config.metric, catalog.groups[catalog.spans["test"]])
    advised = str(run.shown) if summary["use"] == SEARCHED else summary["use"]
    retrain = retell.command_line("train", replace(config, epochs=job.recipe.epochs), job, advised)
    page = retell.report_page(
        run.path, config, job, schedule, {"Train with the advised policy:": retrain}
    )
    curves = [(name, result.curve) for name, runs in results.items() for result in runs]
    write_comparison_report(page, summary, curves)
    run.finish({**summary, "seeds": list(seeds), "splits": catalog.counts})


def _train_all(
    run: RunFolder, placement: Placement, job: Job, slots: Slots, trainings: list[ArmTraining]
) -> Generator[None, None, None]:
    if slots.number == 1 and not placement.shared:
        with torch_settings(job):
            trainer = Trainer(replace(job, device_bytes=slots.device_bytes))
            yield from (training.run(trainer) for training in trainings)
        return
    from pba.tuning.arms import train_arms

    with placement.workers(run, job, slots) as job_path:
        yield from train_arms(job_path, trainings, slots, job.threads, placement.shared)
