"""A run's settings retold for people: as a plan, a config file, a command and a report."""

import shlex
from dataclasses import fields
from pathlib import Path
from typing import Any

from pba.config.settings import RunConfig, TrainConfig, flag
from pba.policy.schedule import Schedule
from pba.report.page import Page
from pba.training.job import Job
from pba.training.previews import Previews

_INPUTS = ("data", "data_root", "schedule", "schedule_epochs")


def short_name(value: Any, otherwise: str = "dataset") -> str:
    return (Path(value).resolve().stem or otherwise) if isinstance(value, str) else otherwise


def written_settings(config: RunConfig, job: Job) -> dict[str, Any]:
    """What config.yaml holds: enough to repeat the run, and nothing about this machine."""
    settings = {}
    for entry in fields(config):
        value = getattr(config, entry.name)
        is_plain = isinstance(value, str | int | float | tuple)  # neither unset nor an object
        if is_plain and (entry.metadata["shapes_result"] or entry.name in _INPUTS):
            settings[entry.name] = list(value) if isinstance(value, tuple) else value
    return settings | job.recipe.settings()


def describe_plan(job: Job) -> str:
    recipe = job.recipe
    model = f"pretrained {recipe.model}" if recipe.pretrained else recipe.model
    size = recipe.settings()["image_size"]
    fit = f"at {size} ({recipe.resize})" if size else "on whole images"
    return (
        f"{model} {fit}, {recipe.epochs} epochs, batch {recipe.batch_size}, "
        f"{recipe.optimizer} from {recipe.lr:g}, on {job.device}"
    )


def command_line(command: str, config: RunConfig, job: Job, schedule: str) -> str:
    """The command that trains as this run did: it repeats the flags that the user gave."""
    settings = written_settings(config, job)
    words = ["pba", command, settings.pop("data", "DATA"), "--schedule", schedule]
    for entry in fields(TrainConfig):
        was_given = getattr(config, entry.name, entry.default) != entry.default
        if was_given and entry.name in settings and entry.name != "schedule":
            words.append(flag(entry.name))
            if (value := settings[entry.name]) is not True:
                words += value if isinstance(value, list) else [value]
    return shlex.join(map(str, words))


def report_page(
    folder: Path, config: RunConfig, job: Job, schedule: Schedule, commands: dict[str, str]
) -> Page:
    previews = Previews(job.catalog, job.fit, job.fill)
    settings = {name: v for name, v in written_settings(config, job).items() if v not in (None, [])}
    images = ", ".join(f"{count:,} {split}" for split, count in job.catalog.counts.items())
    return Page(
        path=folder / "report.html",
        data_name=short_name(config.data),
        schedule=schedule,
        samples=previews.under,
        labels=previews.labels,
        commands=commands,
        settings={"images": images, "classes": len(job.catalog.classes), **settings},
        warnings=job.catalog.warnings,
    )
