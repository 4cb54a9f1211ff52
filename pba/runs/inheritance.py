"""What train and compare take over from the run folder that is their --schedule."""

import os
import shlex
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from pba.analysis.arms import SEARCHED
from pba.analysis.verdict import advice
from pba.core.errors import PBAError
from pba.core.log import note, warn
from pba.core.settings import Role, ScheduledConfig, TrainConfig, default_of, flag, settings_for
from pba.data.catalog import Catalog
from pba.data.inputs import BUILT_IN
from pba.data.sites import open_catalog
from pba.policy.policy import NAMED_POLICIES
from pba.runs.folder import A_DATASET, NOUNS, SITE_DATA, RunRecord
from pba.runs.results import CompareSummary

Config = TypeVar("Config", bound=ScheduledConfig)


class Inheritance(NamedTuple):
    config: Any
    catalog: Catalog | None = None  # if it had to be built already
    advised: str | None = None  # a named policy that takes the schedule's place


def source_folder(schedule: Any) -> Path | None:
    """The screen, search or comparison whose folder `schedule` names, or whose schedule.json."""
    if not isinstance(schedule, str):
        return None
    path = Path(schedule).expanduser()
    folder = path.parent if path.name == "schedule.json" else path
    record = RunRecord.of(folder)
    if not record or record.command == "train":
        return None
    return folder


def inherited(config: Config, out: Path) -> Inheritance:
    folder = source_folder(config.schedule)
    own = RunRecord.of(out)
    source = RunRecord.of(folder) if folder else None
    if not folder or not source:
        return Inheritance(config)
    noun = NOUNS[source.command]
    is_finished = (folder / "summary.json").exists()
    if not is_finished:
        if source.command == "compare":
            what = "there is no advice yet"
        else:
            what = "this is only its schedule so far"
        warn(f"The {noun} in {folder} has not finished, so {what}.")
    if own and own.is_of_release_1:
        return Inheritance(config)
    taken = _settings_of(source, config)
    task = str(taken.get("task"))
    if task.startswith("__main__:") or "<locals>" in task:  # it cannot be imported
        raise PBAError(
            f"The {noun} in {folder} had the task {taken['task']}. Give it again, as task=."
        )
    for name, value in taken.items():
        if value == A_DATASET:
            raise PBAError(f"The {noun} in {folder} had a Dataset as {name}. Give it again.")
        if (
            name in SITE_DATA
            and not os.path.exists(value)
            and ":" not in value
            and value not in BUILT_IN
        ):
            raise PBAError(
                f"The {noun} in {folder} had {flag(name)} {value}, which is gone. Give that flag "
                "with its new place."
            )
    catalog = None
    of_data = settings_for(Role.DATA)
    if taken.keys() & set(of_data) and isinstance(config.data, str):
        try:  # a schedule may be used on other data than it was found on
            catalog = open_catalog(config.updated(**taken))
        except PBAError as error:
            warn(f"The {noun}'s task and splits do not fit this data, and are not used. {error}")
            taken = {name: value for name, value in taken.items() if name not in of_data}
    if taken:
        flags = [_as_flag(name, value) for name, value in taken.items()]
        note(f"From the {noun}: {' '.join(flags)}")
    advised = None
    is_whole_folder = folder == Path(str(config.schedule)).expanduser()
    is_advised = source.command == "compare" and isinstance(config, TrainConfig)
    if is_advised and is_finished and is_whole_folder:
        use = CompareSummary.read(folder / "summary.json").use
        if use != SEARCHED and use not in NAMED_POLICIES:
            raise PBAError(
                f"The comparison in {folder} advises keeping your own pipeline {use}. To train "
                f"with the schedule all the same, give --schedule {folder / 'schedule.json'}."
            )
        note(f"The comparison's advice is followed. {advice(use)}.")
        if use != SEARCHED:
            advised = use
    return Inheritance(config.updated(**taken), catalog, advised)


def _settings_of(source: RunRecord, config: ScheduledConfig) -> dict[str, Any]:
    # A learning rate is for one model and one optimiser.
    overridden = {
        name
        for name in config.given & {"model", "pretrained", "optimizer"}
        if getattr(config, name) != source.planned.get(name)
    }
    names = settings_for(Role.DATA)
    if "model" not in overridden and "pretrained" not in overridden:
        names += settings_for(Role.MODEL)
    if not overridden:
        names += settings_for(Role.OPTIMIZER)
    names += settings_for(Role.TRAINING)
    asked = {name: source.asked.get(name) for name in names}
    for split in ("val", "test"):  # either names that split's site
        if config.given & {f"{split}_data", f"{split}_groups"}:
            del asked[f"{split}_data"], asked[f"{split}_groups"]
    if source.command == "compare" and "pretrained" not in overridden:
        asked["epochs"] = source.planned.get("epochs")  # a named policy has no length of its own
    return {
        name: value
        for name, value in asked.items()
        if name not in config.given and value not in (None, [], default_of(name))
    }


def _as_flag(name: str, value: Any) -> str:
    if name == "image_size":
        value = "x".join(map(str, value))
    words = [flag(name)]
    if isinstance(value, list):
        words.extend(map(str, value))
    elif value is not True:  # a switch takes no value
        words.append(str(value))
    return shlex.join(words)
