"""The steps that search, train and compare share before any training."""

import shlex
from dataclasses import asdict, fields, replace
from pathlib import Path
from typing import Any, TypeVar

from pba.commands.run_folder import RunFolder
from pba.config.settings import RunConfig, ScheduledConfig, TrainConfig, flag
from pba.console import say, warn
from pba.data.catalog import Catalog, build_catalog
from pba.data.sources import short_digest
from pba.errors import PBAError
from pba.policy.forbid import forbidden_names, without
from pba.policy.policy import NAMED_POLICIES
from pba.policy.schedule import Schedule, as_schedule
from pba.report.page import Page
from pba.training.footprint import Footprint
from pba.training.job import Job
from pba.training.planning import plan_recipe, with_normalisation
from pba.training.previews import Previews

Config = TypeVar("Config", bound=RunConfig)
_SKIPPED_SHOWN = 5


def expect(config: Any, kind: type[Config]) -> Config:
    if not isinstance(config, kind):
        raise PBAError(f"Expected a pba.{kind.__name__}, not {type(config).__name__}.")
    return replace(config, forbid=forbidden_names(config.forbid))


def short_name(value: Any, otherwise: str = "dataset") -> str:
    return (Path(value).resolve().stem or otherwise) if isinstance(value, str) else otherwise


def checked_catalog(config: RunConfig, *needed: str) -> Catalog:
    """Run the checks of `pba check` and print a summary. The `needed` splits need images."""
    catalog = build_catalog(config)
    catalog.check_failures(config.strict)
    if problem := catalog.class_problem():
        raise PBAError(problem)
    for split in needed:
        if not catalog.spans[split]:
            raise PBAError(f"There are no {split} images. Add images, or raise --{split}-size.")
    counts = ", ".join(f"{count:,} {split}" for split, count in catalog.counts.items())
    say(f"Data: {len(catalog.classes):,} classes; {counts} images.")
    for path, reason in catalog.skipped[:_SKIPPED_SHOWN]:
        warn(f"Skipped {path}: {reason}.")
    if len(catalog.skipped) > _SKIPPED_SHOWN:
        warn(f"Skipped {len(catalog.skipped):,} files in all; `pba check` lists them.")
    for warning in catalog.warnings:
        warn(warning)
    return catalog


def fingerprints(
    catalog: Catalog, *splits: str, schedule: Schedule | None = None
) -> dict[str, str]:
    inputs = {f"{split} images": catalog.fingerprint(split) for split in splits}
    if schedule:
        inputs["schedule"] = (
            f"{short_digest(repr((schedule.epochs, schedule.stages)).encode()):016x}"
        )
    return inputs


def load_schedule(config: ScheduledConfig) -> Schedule:
    if config.schedule is None:
        raise PBAError(
            f"--schedule is missing. Give a search's folder, a file, or one of "
            f"{', '.join(NAMED_POLICIES)}."
        )
    if isinstance(config.schedule, str):
        schedule = Schedule.load(config.schedule, config.schedule_epochs)
    else:
        schedule = as_schedule(config.schedule)
    changes = ((start, without(policy, tuple(config.forbid))) for start, policy in schedule.stages)
    return Schedule.from_changes(schedule.epochs, changes, schedule.source)


def with_schedule_length(config: Config, schedule: Schedule) -> Config:
    """Without --epochs, a schedule trains for its own length. A named policy has none, and the
    length of a search from scratch is far too long for fine-tuning.
    """
    changes_regime = config.pretrained and not schedule.source.get("pretrained")
    if config.epochs or schedule.epochs == 1 or changes_regime:
        return config
    return replace(config, epochs=schedule.epochs)


def plan_job(
    config: RunConfig, catalog: Catalog, device: str, threads: int
) -> tuple[Job, Footprint]:
    recipe, footprint = plan_recipe(config, catalog, device)
    job = Job(
        recipe=recipe,
        catalog=catalog,
        device=device,
        threads=threads,
        cache_gb=config.cache_gb,
        workers=config.workers,
    )
    return with_normalisation(job), footprint


def begin(
    run: RunFolder, config: RunConfig, job: Job, inputs: dict[str, str], **planned: Any
) -> None:
    run.begin(asdict(job.recipe) | planned, inputs, written_settings(config, job) | planned)


def written_settings(config: RunConfig, job: Job) -> dict[str, Any]:
    """What config.yaml holds: enough to repeat the run, and nothing about this machine."""
    settings = {
        entry.name: list(value) if isinstance(value, tuple) else value
        for entry in fields(config)
        if (value := getattr(config, entry.name)) is not None
        and (
            entry.metadata["shapes_result"]
            or (
                entry.name in ("data", "data_root", "schedule", "schedule_epochs")
                and isinstance(value, str | int)
            )
        )
    }
    return settings | job.recipe.settings()


def describe_plan(job: Job) -> str:
    recipe = job.recipe
    size = recipe.settings()["image_size"]
    return (
        f"{recipe.model}{', pretrained,' if recipe.pretrained else ''} at "
        f"{f'{size} ({recipe.resize})' if size else 'each own size'}, {recipe.epochs} epochs, "
        f"batch {recipe.batch_size}, {recipe.optimizer} from {recipe.lr:g}, on {job.device}"
    )


def command_line(command: str, config: RunConfig, job: Job, schedule: str) -> str:
    """The command that trains on the same data as this run did, with the flags that it needs."""
    words = ["pba", command, config.data if isinstance(config.data, str) else "DATA"]
    words += ["--schedule", schedule]
    settings = written_settings(config, job)
    for entry in fields(TrainConfig):
        value = settings.get(entry.name)
        is_default = getattr(config, entry.name, entry.default) == entry.default
        if is_default or value is None or entry.name in ("data", "schedule"):
            continue
        words += [
            flag(entry.name),
            *([] if value is True else value if isinstance(value, list) else [value]),
        ]
    return shlex.join(map(str, words))


def report_page(
    run: RunFolder, config: RunConfig, job: Job, schedule: Schedule, commands: dict[str, str]
) -> Page:
    previews = Previews(job.catalog, job.fit, job.fill)
    settings = {name: v for name, v in written_settings(config, job).items() if v not in (None, [])}
    images = ", ".join(f"{count:,} {split}" for split, count in job.catalog.counts.items())
    return Page(
        run.path / "report.html",
        short_name(config.data),
        schedule,
        previews.under,
        previews.labels,
        commands,
        {"images": images, "classes": len(job.catalog.classes), **settings},
        job.catalog.warnings,
    )
