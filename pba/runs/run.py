"""A run: its folder, its checked data and its schedule, as search, train and compare begin."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any, Generic, TypeVar

from pba.config.settings import RunConfig, ScheduledConfig
from pba.console import say, warn
from pba.data.catalog import Catalog, build_catalog
from pba.data.index.entries import SPLITS
from pba.errors import PBAError, with_advice
from pba.files import short_digest
from pba.policy.forbid import forbidden_names, without
from pba.policy.policy import NAMED_POLICIES
from pba.policy.schedule import Schedule, as_schedule
from pba.report.page import Page
from pba.report.previews import Previews
from pba.runs.folder import RunFolder, locked_folder
from pba.runs.inheritance import inherited, search_folder
from pba.runs.seen import without_seen
from pba.runs.settings import written_settings
from pba.training.job import Job

Config = TypeVar("Config", bound=RunConfig)
_SKIPPED_SHOWN = 5
_NOUNS = {"search": "search", "train": "training", "compare": "comparison"}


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
        config, schedule = self.config, self.schedule
        if schedule and schedule.epochs > 1 and not config.epochs:
            changes_regime = config.pretrained and not schedule.source.get("pretrained")
            config = config if changes_regime else replace(config, epochs=schedule.epochs)
        return replace(config, **self.folder.planned)

    def begin(self, job: Job, **planned: Any) -> None:
        written = written_settings(self.config, job.recipe) | planned
        self.folder.begin(asdict(job.recipe) | planned, self.fingerprints, written)
        if self.schedule:
            self.schedule.save(self.folder.path / "schedule.json")
        say(f"Plan: {job}.")

    def page(self, job: Job, schedule: Schedule, commands: dict[str, str]) -> Page:
        previews, catalog = Previews(job.catalog, job.resize, job.fill), self.catalog
        given = written_settings(self.config, job.recipe).items()
        settings = {"images": _counts(catalog), "task": catalog.task, "error": catalog.task.ERROR}
        return Page(
            path=self.folder.path / "report.html",
            data_name=_short_name(self.config.data),
            schedule=schedule,
            samples=previews.under,
            labels=previews.labels,
            commands=commands,
            settings=settings
            | {name: value for name, value in given if value not in (None, []) and name != "task"},
            warnings=catalog.warnings,
            is_share=catalog.task.IS_SHARE,
        )


@contextmanager
def open_run(
    command: str, config: Any, kind: type[Config], needs: tuple[str, ...] = ()
) -> Iterator[Run[Config]]:
    """`needs` are the splits that must have images. A search never looks at the test images."""
    if not isinstance(config, kind):
        raise PBAError(f"Expected a pba.{kind.__name__}, not {type(config).__name__}.")
    name, schedule = f"{command}-{_short_name(config.data)}", None
    if isinstance(config, ScheduledConfig):
        name += f"-{_short_name(config.schedule, 'schedule')}"
    out = Path(config.out or Path("results", name)).expanduser()
    if isinstance(config, ScheduledConfig):
        config = inherited(config, out)
    config = replace(config, forbid=forbidden_names(config.forbid))
    if isinstance(config, ScheduledConfig):
        schedule = _load_schedule(config)
    with with_advice(command), locked_folder(command, config, out) as folder:
        if folder.is_of_release_1 and not config.task:  # it knew no other
            config = replace(config, task="classification")
        catalog = _checked_catalog(config)
        if schedule and not folder.is_of_release_1:
            catalog = without_seen(catalog, schedule, search_folder(config.schedule))
        for split in needs:
            if not catalog.spans[split]:
                raise PBAError(f"There are no {split} images. Add images, or raise --{split}-size.")
        used = SPLITS if schedule else ("train", "val")
        fingerprints = {f"{split} images": catalog.fingerprint(split) for split in used}
        if schedule:
            digest = short_digest(repr((schedule.epochs, schedule.stages)).encode())
            fingerprints["schedule"] = f"{digest:016x}"
        folder.check_inputs(fingerprints)
        if folder.is_finished:
            say(f"The {_NOUNS[command]} in {folder.shown} has already finished.")
        yield Run(folder, config, catalog, fingerprints, schedule)


def _checked_catalog(config: RunConfig) -> Catalog:
    """Run the checks of `pba check` and print a summary."""
    catalog = build_catalog(config)
    catalog.check_failures(config.strict)
    if obstacle := catalog.task.obstacle():
        raise PBAError(obstacle)
    if config.metric == "balanced-accuracy" and catalog.task.NAME != "classification":
        raise PBAError(
            f"--metric {config.metric} is for classification. Leave it out, or give loss."
        )
    say(f"Data: {catalog.task}; {_counts(catalog)} images.")
    for note in catalog.notes:
        say(f"      {note}")
    for path, reason in catalog.skipped[:_SKIPPED_SHOWN]:
        warn(f"Skipped {path}: {reason}.")
    if len(catalog.skipped) > _SKIPPED_SHOWN:
        warn(f"Skipped {len(catalog.skipped):,} files in all; `pba check` lists them.")
    for warning in catalog.warnings:
        warn(warning)
    return catalog


def _load_schedule(config: ScheduledConfig) -> Schedule:
    if config.schedule is None:
        raise PBAError(
            f"--schedule is missing. Give a search's folder, a file, or one of "
            f"{', '.join(NAMED_POLICIES)}."
        )
    schedule = as_schedule(config.schedule, config.schedule_epochs)
    changes = ((start, without(policy, tuple(config.forbid))) for start, policy in schedule.stages)
    return Schedule.from_changes(schedule.epochs, changes, schedule.source)


def _counts(catalog: Catalog) -> str:
    return ", ".join(f"{count:,} {split}" for split, count in catalog.counts.items())


def _short_name(value: Any, otherwise: str = "dataset") -> str:
    return (Path(value).resolve().stem or otherwise) if isinstance(value, str) else otherwise
