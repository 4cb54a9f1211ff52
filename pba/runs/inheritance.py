"""What a run is asked to do: its schedule, and the settings that it takes over with it."""

import os
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from pba.analysis.arms import SEARCHED
from pba.analysis.verdict import advice
from pba.augment.interop.own_operations import check_supplied, own_operations
from pba.core.errors import PBAError
from pba.core.importing import was_named
from pba.core.log import note, warn
from pba.core.questions import Unanswered
from pba.core.settings import (
    SETTINGS,
    Role,
    RunConfig,
    ScheduledConfig,
    TrainConfig,
    flag,
    is_for_our_trainer,
    settings_for,
)
from pba.data.catalog import Catalog
from pba.data.inputs import BUILT_IN
from pba.data.sites import open_catalog
from pba.models.registry import is_custom
from pba.policy.forbid import forbidden_names, schedule_without
from pba.policy.policy import NAMED_POLICIES
from pba.policy.schedule import Schedule, as_schedule
from pba.runs.command_lines import as_typed, flag_words
from pba.runs.folder import has_trained
from pba.runs.migrations import read_record, read_splits, read_summary
from pba.runs.record import A_DATASET, NOUNS, SITE_DATA, SUMMARY_FILE, RunRecord
from pba.runs.results import CompareSummary


@dataclass(frozen=True)
class Request:
    config: RunConfig  # with what it inherits
    given_schedule: Schedule | None = None
    schedule: Schedule | None = None  # the one to follow: that, or what a comparison advises
    source: Path | None = None  # the run folder that was given as the schedule
    inherited: list[str] = field(default_factory=list)
    catalog: Catalog | None = None  # if it had to be built already

    policy_name: str | None = None  # if the schedule is a named policy

    def fingerprints(self) -> dict[str, str]:
        return {"schedule": self.schedule.fingerprint()} if self.schedule else {}


def source_folder(schedule: Any) -> Path | None:
    """The screen, search or comparison whose folder `schedule` names, or whose schedule.json."""
    if not isinstance(schedule, str):
        return None
    path = Path(schedule).expanduser()
    folder = path.parent if path.name == "schedule.json" else path
    record = read_record(folder)
    if not record or record.command == "train":
        return None
    return folder


def request_of(config: RunConfig, out: Path) -> Request:
    own_names = list(own_operations(config.operation))
    if not isinstance(config, ScheduledConfig):
        return Request(config.updated(forbid=forbidden_names(config.forbid, own_names)))
    if config.schedule is None:
        raise PBAError(
            f"--schedule is missing. Give a search's folder, a file, or one of "
            f"{', '.join(NAMED_POLICIES)}."
        )
    request = Request(config)
    advised = None
    folder = source_folder(config.schedule)
    source = read_record(folder) if folder else None
    if folder and source:
        request = _inheriting(config, folder, source, out)
        advised = _advised_policy(config, folder, source)
        own_names += source.asked.get("operation", [])
    given = as_schedule(config.schedule, config.schedule_epochs)
    forbidden = forbidden_names(request.config.forbid, [*own_names, *given.operations])
    given = schedule_without(given, forbidden)
    schedule = schedule_without(Schedule.load(advised), forbidden) if advised else given
    check_supplied(schedule, own_operations(config.operation))
    return replace(
        request,
        config=request.config.updated(forbid=forbidden),
        given_schedule=given,
        schedule=schedule,
        policy_name=advised or next((n for n in NAMED_POLICIES if n == config.schedule), None),
    )


def _inheriting(config: ScheduledConfig, folder: Path, source: RunRecord, out: Path) -> Request:
    noun = NOUNS[source.command]
    if not (folder / SUMMARY_FILE).exists():
        if source.command == "compare":
            what = "there is no advice yet"
        else:
            what = "this is only its schedule so far"
        warn(f"The {noun} in {folder} has not finished, so {what}.")
    if source.asked.get("program") and not config.program and config.data is None:
        raise PBAError(
            f"The {noun} in {folder} was of a program. Opening a run imports no code, so give it "
            f"again: --program MODULE:{source.asked['program']}."
        )
    taken = _settings_of(source, config)
    if config.program:
        taken = {name: value for name, value in taken.items() if not is_for_our_trainer(name)}
    own = read_record(out)
    if own and has_trained(out):
        taken = {name: value for name, value in taken.items() if name in own.inherited}
    _check_can_be_taken(taken, f"The {noun} in {folder}")
    catalog = None
    about_data = set(settings_for(Role.DATA))
    is_read_again = not own or own.is_comparable or not (out / SUMMARY_FILE).exists()
    if taken.keys() & about_data and isinstance(config.data, str) and is_read_again:
        taken, catalog = _fitting(config, taken, folder)
    if taken:
        words = [word for name, value in taken.items() for word in flag_words(name, value)]
        note(f"From the {noun}: {as_typed(words)}")
    return Request(config.updated(**taken), source=folder, inherited=list(taken), catalog=catalog)


def _fitting(
    config: ScheduledConfig, taken: dict[str, Any], folder: Path
) -> tuple[dict[str, Any], Catalog]:
    """As many of the settings as fit the data, which may be other than the schedule's own."""
    about_data = set(settings_for(Role.DATA))
    sizes = set(settings_for(Role.SPLIT_SIZE))
    errors: list[PBAError] = []
    for dropped in (set(), sizes, about_data - {"group_column", "assume"}, about_data - {"assume"}):
        kept = {name: value for name, value in taken.items() if name not in dropped}
        try:
            catalog = open_catalog(config.updated(**kept))
        except Unanswered:
            raise
        except PBAError as error:
            errors.append(error)
            continue
        record = read_splits(folder)
        is_own_data = record is not None and np.isin(catalog.digests, record.digests).mean() > 0.5
        if is_own_data and taken.keys() - kept.keys() - sizes:
            break
        if errors:
            flags = ", ".join(flag(name) for name in taken if name not in kept)
            warn(f"These settings of {folder} do not fit this data, and are not used: {flags}.")
        return kept, catalog
    raise errors[0]


def _check_can_be_taken(taken: dict[str, Any], source: str) -> None:
    for name in taken.keys() & {"model", "task", *SITE_DATA}:
        value = str(taken[name])
        if is_custom(value) and not os.path.exists(value) and not was_named(value):
            raise PBAError(
                f"{source} had {flag(name)} {taken[name]}. Opening a run imports no code, so give "
                "it again."
            )
    for name in taken.keys() & set(SITE_DATA):
        data = taken[name]
        if data == A_DATASET:
            raise PBAError(f"{source} had a Dataset as {name}. Give it again.")
        if data not in BUILT_IN and not os.path.exists(data) and not was_named(data):
            raise PBAError(
                f"{source} had {flag(name)} {data}, which is gone. Give that flag with its new "
                "place."
            )


def _advised_policy(config: ScheduledConfig, folder: Path, source: RunRecord) -> str | None:
    """The named policy that a training follows in the schedule's place, if a comparison says so."""
    if source.command != "compare" or not isinstance(config, TrainConfig):
        return None
    is_whole_folder = folder == Path(config.schedule).expanduser()
    if not is_whole_folder or not (folder / SUMMARY_FILE).exists():
        return None
    use = read_summary(folder, CompareSummary).use
    if use != SEARCHED and use not in NAMED_POLICIES:
        raise PBAError(
            f"The comparison in {folder} advises keeping your own pipeline {use}. To train "
            f"with the schedule all the same, give --schedule {folder / 'schedule.json'}."
        )
    note(f"The comparison's advice is followed. {advice(use)}.")
    return None if use == SEARCHED else use


def _settings_of(source: RunRecord, config: ScheduledConfig) -> dict[str, Any]:
    # A learning rate is for one model and one optimiser.
    overridden = {
        name
        for name in config.model_fields_set & {"model", "pretrained", "optimizer"}
        if getattr(config, name) != source.planned.get(name)
    }
    if config.weights and config.weights != source.asked.get("weights"):
        overridden.add("pretrained")
    names = settings_for(Role.DATA)
    if "model" not in overridden and "pretrained" not in overridden:
        names += settings_for(Role.MODEL)
    if not overridden:
        names += settings_for(Role.OPTIMIZER)
    names += settings_for(Role.TRAINING)
    asked = {name: source.asked.get(name) for name in names}
    for split in ("val", "test"):  # either names that split's site
        if config.model_fields_set & {f"{split}_data", f"{split}_groups"}:
            del asked[f"{split}_data"], asked[f"{split}_groups"]
    if config.model_fields_set & {"image_size", "resize"}:
        del asked["patch_size"]
    if isinstance(config.patch_size, int):
        del asked["image_size"], asked["resize"]
    if source.command == "compare" and "pretrained" not in overridden:
        asked["epochs"] = source.planned.get("epochs")  # a named policy has no length of its own
    return {
        name: value
        for name, value in asked.items()
        if name not in config.model_fields_set and value not in (None, [], SETTINGS[name].default)
    }
