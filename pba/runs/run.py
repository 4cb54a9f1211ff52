"""A run: its folder, its checked data and its schedule, as every command that trains begins."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Generic, TypeVar

import numpy as np

from pba.augment.interop.own_operations import check_supplied, own_operations
from pba.core.advice import with_advice
from pba.core.errors import PBAError
from pba.core.files import short_digest
from pba.core.log import note, warn
from pba.core.settings import Role, RunConfig, ScheduledConfig, TrainConfig, settings_for
from pba.data.catalog import Catalog
from pba.data.sites import open_catalog
from pba.formats.index import SPLITS
from pba.policy.forbid import forbidden_names, schedule_without
from pba.policy.policy import NAMED_POLICIES
from pba.policy.schedule import Schedule, as_schedule
from pba.report.html import Frame
from pba.report.page import Page
from pba.report.previews import Previews
from pba.report.sites import sites_of
from pba.runs.folder import NOUNS, RunFolder, RunRecord, locked_folder
from pba.runs.inheritance import inherited, source_folder
from pba.runs.seen import without_seen
from pba.runs.settings import as_typed, command_line, written_settings
from pba.training.job import Job
from pba.training.machine import release_gpu_memory

Config = TypeVar("Config", bound=RunConfig)
_SKIPPED_SHOWN = 5
_SHRUNK = 1.5


@dataclass(frozen=True)
class Run(Generic[Config]):
    folder: RunFolder
    config: Config
    catalog: Catalog
    fingerprints: dict[str, str]
    schedule: Schedule | None  # the one to follow

    def planned(self) -> Config:
        """A resumed run keeps what its first attempt planned. Without --epochs a schedule trains
        for its own length, unless it is a named policy, or from scratch and now to fine-tune.
        """
        config = self.config
        schedule = self.schedule
        is_named = schedule == Schedule.load("yolo")  # the only one with stages
        if schedule and schedule.epochs > 1 and not is_named and not config.epochs:
            changes_regime = config.pretrained and not schedule.source.get("pretrained")
            if not changes_regime:
                config = config.updated(epochs=schedule.epochs)
        return config.updated(**self.folder.planned)

    def begin(self, job: Job, **planned: Any) -> None:
        written = written_settings(self.config, job.recipe) | planned
        self.folder.begin(asdict(job.recipe) | planned, self.fingerprints, written)
        if self.schedule:
            self.schedule.save(self.folder.path / "schedule.json")
        note(f"Plan: {job}.")

    def source(self, job: Job, **more: Any) -> dict[str, Any]:
        """What a schedule records of the run that found it. No path, so that its bytes repeat."""
        settings = job.recipe.settings()
        return {
            "data": self.catalog.fingerprint("train", "val"),
            **{name: settings[name] for name in ("model", "pretrained", "image_size", "resize")},
            "seed": self.config.seed,
            "metric": self.config.metric,
            **more,
        }

    def offer_fine_tuning(self, job: Job) -> None:
        config = self.config
        size = job.recipe.image_size
        side = int(np.median(self.catalog.sizes[self.catalog.spans["train"]].min(1)))
        is_planned = not (config.model or config.pretrained or config.size)
        if not is_planned or not size:
            return
        is_shrunk = side > _SHRUNK * min(size)
        if not is_shrunk or not job.task.DEFAULTS.suggests_fine_tuning:
            return
        if isinstance(config, ScheduledConfig) and isinstance(config.schedule, str):
            schedule = config.schedule
        else:
            schedule = str(self.folder.shown)
        untuned: dict[str, Any] = dict.fromkeys(["epochs", *settings_for(Role.OPTIMIZER)])
        command = command_line("train", config.updated(**untuned), job.recipe, schedule)
        out = as_typed([f"{self.folder.shown}-pretrained"])
        note(
            f"      The images are shrunk from about {side:,} to {min(size)} px, for a small "
            "network. Fine-tuning a\n      pretrained one mostly gives a better model:\n"
            f"        {command} --pretrained --out {out}"
        )

    def frame(self, job: Job) -> Frame:
        catalog = self.catalog
        command = self.folder.command
        given = written_settings(self.config, job.recipe)
        settings = {"images": _counts(catalog), "task": catalog.task, "error": catalog.task.ERROR}
        for name, value in given.items():
            if value not in (None, []) and name != "task":
                settings[name] = value
        title = f"{NOUNS[command].title()}: {short_name(self.config.data)}"
        path = self.folder.path / "report.html"
        sites = sites_of(catalog, shows_test=isinstance(self.config, ScheduledConfig))
        return Frame(path, command, title, settings, catalog.warnings, catalog.task.IS_SHARE, sites)

    def page(self, job: Job, schedule: Schedule, commands: dict[str, str]) -> Page:
        previews = Previews.of_job(job)
        return Page(
            self.frame(job),
            schedule,
            previews.under,
            previews.labels,
            commands,
            previews.kind.legend(),
        )


@contextmanager
def open_run(
    command: str, config: Any, kind: type[Config], needs: tuple[str, ...] = ()
) -> Iterator[Run[Config]]:
    """`needs` are the splits that must have images. A search never looks at the test images."""
    if not isinstance(config, kind):
        raise PBAError(f"Expected a pba.{kind.__name__}, not {type(config).__name__}.")
    out = _out_folder(command, config)
    schedule = None
    built = None
    advised = None
    if isinstance(config, ScheduledConfig):
        config, built, advised = inherited(config, out)
        schedule = _load_schedule(config)
    config = config.updated(forbid=forbidden_names(config.forbid, _own_names(config, schedule)))
    if schedule:
        schedule = permitted(schedule, config)
    if schedule and not advised:
        check_supplied(schedule, own_operations(config.operation))
    with with_advice(command), locked_folder(command, config, out) as folder:
        if folder.is_of_release_1 and not config.task:  # it knew no other
            config = config.updated(task="classification")
        if not built:
            built = open_catalog(config)
        catalog = _checked(built, config)
        _warn_of_mosaics(schedule, catalog)
        if schedule and not folder.is_of_release_1:
            catalog = without_seen(catalog, schedule, source_folder(config.schedule))
        if advised:
            schedule = permitted(Schedule.load(advised), config)
        for split in needs:
            if not catalog.spans[split]:
                raise PBAError(f"There are no {split} images. Add images, or raise --{split}-size.")
        fingerprints = _fingerprints(catalog, schedule)
        folder.check_inputs(fingerprints)
        if isinstance(config, TrainConfig) and config.train_on_val:
            catalog = catalog.with_val_in_train()
            note(f"      With the validation images, {catalog.counts['train']:,} are trained on.")
        if folder.is_finished:
            note(f"The {NOUNS[command]} in {folder.shown} has already finished.")
        elif folder.has_begun:
            note(f"Resuming the {NOUNS[command]} in {folder.shown}.")
        yield Run(folder, config, catalog, fingerprints, schedule)
    release_gpu_memory()


def _out_folder(command: str, config: RunConfig) -> Path:
    name = f"{command}-{short_name(config.data)}"
    if isinstance(config, ScheduledConfig):
        name += f"-{short_name(config.schedule, 'schedule')}"
    if isinstance(config, TrainConfig) and config.train_on_val:
        name += "-with-val"
    return Path(config.out or Path("results", name)).expanduser()


def _fingerprints(catalog: Catalog, schedule: Schedule | None) -> dict[str, str]:
    used = SPLITS if schedule else ("train", "val")
    fingerprints = {f"{split} images": catalog.fingerprint(split) for split in used}
    if schedule:
        digest = short_digest(repr((schedule.epochs, schedule.stages)).encode())
        fingerprints["schedule"] = f"{digest:016x}"
    return fingerprints


def _checked(catalog: Catalog, config: RunConfig) -> Catalog:
    """Run the checks of `pba check` and print a summary."""
    catalog.check_failures(config.strict)
    obstacle = catalog.task.obstacle()
    if obstacle:
        raise PBAError(obstacle)
    if config.metric == "balanced-accuracy" and not catalog.task.HAS_ACCURACY:
        raise PBAError(
            f"--metric {config.metric} is for classification. Leave it out, or give loss."
        )
    note(f"Data: {catalog.task}; {_counts(catalog)} images.")
    tell_findings(catalog)
    return catalog


def _warn_of_mosaics(schedule: Schedule | None, catalog: Catalog) -> None:
    has_mosaics = schedule and any(policy.mosaic for _, policy in schedule.stages)
    if has_mosaics and not catalog.kind.HAS_MOSAICS:
        warn("The schedule's mosaics are left out, since only boxes can follow them.")


def tell_findings(catalog: Catalog) -> None:
    for each in catalog.notes:
        note(f"      {each}")
    for path, reason in catalog.skipped[:_SKIPPED_SHOWN]:
        warn(f"Skipped {path}: {reason}.")
    if len(catalog.skipped) > _SKIPPED_SHOWN:
        warn(f"Skipped {len(catalog.skipped):,} files in all; `pba check` lists them.")
    for warning in catalog.warnings:
        warn(warning)


def _load_schedule(config: ScheduledConfig) -> Schedule:
    if config.schedule is None:
        raise PBAError(
            f"--schedule is missing. Give a search's folder, a file, or one of "
            f"{', '.join(NAMED_POLICIES)}."
        )
    return as_schedule(config.schedule, config.schedule_epochs)


def _own_names(config: RunConfig, schedule: Schedule | None) -> list[str]:
    """The user's operations that --forbid may name, also if it is inherited from a search."""
    names = list(own_operations(config.operation))
    if schedule and isinstance(config, ScheduledConfig):
        names += schedule.operations
        folder = source_folder(config.schedule)
        record = RunRecord.of(folder) if folder else None
        if record:
            names += record.asked.get("operation", [])
    return names


def permitted(schedule: Schedule, config: RunConfig) -> Schedule:
    """Every schedule that a run follows or writes passes through here."""
    return schedule_without(schedule, tuple(config.forbid))


def _counts(catalog: Catalog) -> str:
    return ", ".join(f"{count:,} {split}" for split, count in catalog.counts.items())


def short_name(value: Any, otherwise: str = "dataset") -> str:
    if not isinstance(value, str):
        return otherwise
    return Path(value).resolve().stem or otherwise
