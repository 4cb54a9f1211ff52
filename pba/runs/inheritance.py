"""What train and compare take over from the search whose folder is their --schedule."""

import shlex
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeVar

from pba.config.settings import ScheduledConfig, default_of, flag
from pba.console import say, warn
from pba.data.catalog import build_catalog
from pba.errors import PBAError
from pba.runs.folder import Beginning

Config = TypeVar("Config", bound=ScheduledConfig)
_OF_THE_DATA = (
    "task", "train_size", "val_size", "test_size", "class_level", "path_column", "label_column",
    "split_column", "group_column", "unlabelled",
)  # fmt: skip
_OF_THE_MODEL = ("model", "pretrained", "batch_size")
_OF_THE_OPTIMIZER = ("optimizer", "lr", "weight_decay")
_OTHERS = ("image_size", "resize", "forbid", "metric")


def search_folder(schedule: Any) -> Path | None:
    """The folder of the search that `schedule` names, or whose schedule.json it names."""
    path = Path(schedule).expanduser() if isinstance(schedule, str) else None
    folder = path and (path.parent if path.name == "schedule.json" else path)
    found = Beginning.of(folder) if folder else None
    return folder if found and found.command == "search" else None


def inherited(config: Config, out: Path) -> Config:
    if not (folder := search_folder(config.schedule)):
        return config
    if not (folder / "summary.json").exists():
        warn(f"The search in {folder} has not finished, so this is only its schedule so far.")
    search, own = Beginning.of(folder), Beginning.of(out)
    if not search or (own and own.is_of_release_1):
        return config
    # A learning rate is for one model and one optimiser.
    overridden = {
        name
        for name in config.given & {"model", "pretrained", "optimizer"}
        if getattr(config, name) != search.planned.get(name)
    }
    of_model = () if overridden - {"optimizer"} else _OF_THE_MODEL
    of_optimizer = () if overridden else _OF_THE_OPTIMIZER
    taken = {
        name: value
        for name in (*_OF_THE_DATA, *of_model, *of_optimizer, *_OTHERS)
        if name not in config.given
        and (value := search.asked.get(name)) not in (None, [], default_of(name))
    }
    if str(taken.get("task")).startswith("__main__:") or "<locals>" in str(taken.get("task")):
        raise PBAError(
            f"The search in {folder} had the task {taken['task']}. Give it again, as task=."
        )
    if taken.keys() & set(_OF_THE_DATA) and not _fit_the_data(config, taken):
        taken = {name: value for name, value in taken.items() if name not in _OF_THE_DATA}
    if taken:
        say(f"From the search: {' '.join(_as_flag(*pair) for pair in taken.items())}")
    return replace(config, **taken)


def _fit_the_data(config: ScheduledConfig, taken: dict[str, Any]) -> bool:
    """A schedule may be used on other data than it was found on."""
    if not isinstance(config.data, str):
        return True
    try:
        build_catalog(replace(config, **taken))
    except PBAError as error:
        warn(f"The search's task and splits do not fit this data, and are not used. {error}")
        return False
    return True


def _as_flag(name: str, value: Any) -> str:
    value = "x".join(map(str, value)) if name == "image_size" else value
    words = [] if value is True else value if isinstance(value, list) else [value]
    return shlex.join([flag(name), *map(str, words)])
