"""The steps that search, train and compare share before any training."""

from dataclasses import asdict, replace
from typing import Any, TypeVar

from pba.commands.retell import written_settings
from pba.commands.run_folder import RunFolder
from pba.config.settings import RunConfig, ScheduledConfig
from pba.console import say, warn
from pba.data.catalog import Catalog, build_catalog
from pba.data.sources import short_digest
from pba.errors import PBAError
from pba.policy.forbid import forbidden_names, without
from pba.policy.policy import NAMED_POLICIES
from pba.policy.schedule import Schedule, as_schedule
from pba.training.footprint import Footprint
from pba.training.job import Job
from pba.training.planning import plan_recipe, with_normalisation

Config = TypeVar("Config", bound=RunConfig)
_SKIPPED_SHOWN = 5


def expect(config: Any, kind: type[Config]) -> Config:
    if not isinstance(config, kind):
        raise PBAError(f"Expected a pba.{kind.__name__}, not {type(config).__name__}.")
    return replace(config, forbid=forbidden_names(config.forbid))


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
