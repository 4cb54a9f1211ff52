"""Plans the job that our trainer does for a run."""

from dataclasses import asdict, replace
from functools import partial
from typing import Any

import numpy as np

from pba.commands.run import Run
from pba.core.log import note
from pba.core.settings import Role, ScheduledConfig, settings_for
from pba.evolution.learner import OpenLearner
from pba.formats.sources import Files
from pba.runs.command_lines import as_typed, command_line, written_settings
from pba.runs.folder import LOCK_FILE
from pba.runs.seen import record_splits
from pba.training.built_in_learner import open_learner
from pba.training.job import Job, plan_job
from pba.training.machine import this_node
from pba.training.resources import MOST_THREADS, Workers, plan_workers, resolve_device
from pba.tuning.placement import Placement

# In multiplications. Its threads would mostly wait for each other, above all on a busy machine.
_SMALL_NETWORK = 2e7
_SHRUNK = 1.5


def job_for_this_process(run: Run[Any]) -> Job:
    """The job of one network that has the machine to itself."""
    config = run.planned()
    nodes = [this_node(config.device)]
    device = resolve_device(config.device, nodes).alone
    job = plan_job(config, run.catalog, device.name, config.threads or 1, device.card)
    if not config.threads and job.footprint.multiplications > _SMALL_NETWORK:
        job = replace(job, threads=min(nodes[0].cores, MOST_THREADS))
    alone = plan_workers(nodes, device, job.training_bytes(), 1, 1, 1)
    return replace(job, device_bytes=alone.device_bytes)


def job_for_workers(run: Run[Any], placement: Placement) -> Job:
    device = placement.device
    return plan_job(run.planned(), run.catalog, device.name, placement.threads, device.card)


def learner_for_workers(job: Job, workers: Workers) -> OpenLearner:
    device = job.device.partition(":")[0]  # Ray shows each worker its own GPU as the only one
    catalog = replace(job.catalog, marks=job.catalog.marks[:0])  # large, and of no use to them
    own = replace(job, device=device, device_bytes=workers.device_bytes, catalog=catalog)
    return partial(open_learner, own)


def shared_paths(run: Run[Any]) -> list[str]:
    """A few of the files that every node of a cluster must see."""
    catalog = run.catalog
    paths = []
    if isinstance(catalog.source, Files):
        paths += [catalog.name(0), catalog.name(-1)]
    label_file = catalog.kind.file(catalog.rows[0])
    if label_file:
        paths.append(label_file)
    return [*paths, str(run.folder.path / LOCK_FILE)]


def begin(run: Run[Any], job: Job, **planned: Any) -> None:
    """Records the plan, so that a resumed run keeps to it."""
    written = written_settings(run.config, job.recipe.settings()) | planned
    run.folder.begin(asdict(job.recipe) | planned, written)
    record_splits(run.folder.path, run.catalog, run.source)
    if run.schedule:
        run.schedule.save(run.folder.path / "schedule.json")
    note(f"Plan: {job}.")


def schedule_source(run: Run[Any], job: Job) -> dict[str, Any]:
    """What a schedule records of the run that found it. No path, so that its bytes repeat."""
    settings = job.recipe.settings()
    return {
        "data": run.catalog.fingerprint("train", "val"),
        **{name: settings[name] for name in ("model", "pretrained", "image_size", "resize")},
        "seed": run.config.seed,
        "metric": run.config.metric,
    }


def next_command(command: str, run: Run[Any], job: Job) -> str:
    """The command line that trains as this run did, under the schedule in its folder."""
    return command_line(command, run.config, job.recipe.settings(), str(run.folder.shown))


def offer_fine_tuning(run: Run[Any], job: Job) -> None:
    config = run.config
    size = job.recipe.image_size
    side = int(np.median(run.catalog.sizes[run.catalog.spans["train"]].min(1)))
    is_planned = not (config.model or config.pretrained or config.image_size)
    if not is_planned or not size:
        return
    is_shrunk = side > _SHRUNK * min(size)
    if not is_shrunk or not job.learning.DEFAULTS.suggests_fine_tuning:
        return
    if isinstance(config, ScheduledConfig) and isinstance(config.schedule, str):
        schedule = config.schedule
    else:
        schedule = str(run.folder.shown)
    untuned = config.updated(**dict.fromkeys(["epochs", *settings_for(Role.OPTIMIZER)]))
    command = command_line("train", untuned, job.recipe.settings(), schedule)
    out = as_typed([f"{run.folder.shown}-pretrained"])
    note(
        f"      The images are shrunk from about {side:,} to {min(size)} px, for a small "
        "network. Fine-tuning a\n      pretrained one mostly gives a better model:\n"
        f"        {command} --pretrained --out {out}"
    )
