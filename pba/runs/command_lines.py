"""A run's settings written out again: for a config file, and as a command."""

import shlex
import subprocess
import sys
from collections.abc import Iterable
from typing import Any

from pba.core.importing import name_of
from pba.core.settings import (
    SETTINGS,
    Role,
    RunConfig,
    ScreenConfig,
    TrainConfig,
    flag,
    has_role,
    is_for_our_trainer,
)


def written_settings(config: RunConfig, recipe: dict[str, Any]) -> dict[str, Any]:
    """What config.yaml holds: enough to repeat the run, and nothing about this machine."""
    settings = {}
    for name, value in config:
        is_plain = isinstance(value, str | int | float | tuple)  # neither unset nor an object
        if isinstance(value, tuple):
            is_plain = not any(map(callable, value))
        is_of_this_machine = has_role(name, Role.RESOURCE) and not has_role(name, Role.INPUT)
        is_idle = config.program and is_for_our_trainer(name)
        if is_plain and not is_of_this_machine and not is_idle:
            settings[name] = list(value) if isinstance(value, tuple) else value
    for name, value in recipe.items():
        if name != "model" or not config.has_own_task:
            settings[name] = value
    return settings


def command_line(
    command: str, config: RunConfig, recipe: dict[str, Any], schedule: str | None = None
) -> str:
    """The command that trains as this run did: it repeats the flags that the user gave."""
    settings = written_settings(config, recipe)
    words = ["pba", command, settings.pop("data", "DATA")]
    if config.program:
        words[2:] = ["--program", settings.pop("program", f"MODULE:{name_of(config.program)}")]
    if schedule:
        words += ["--schedule", schedule]
    for name in (ScreenConfig if command == "search" else TrainConfig).model_fields:
        is_written = name in settings and name != "schedule"
        if is_written and getattr(config, name) != SETTINGS[name].default:
            words += flag_words(name, settings[name])
    return as_typed(words)


def flag_words(name: str, value: Any) -> list[Any]:
    if value is True:  # a switch takes no value
        return [flag(name)]
    if not isinstance(value, list):
        return [flag(name), value]
    if name == "image_size":
        return [flag(name), "x".join(map(str, value))]
    if name == "bands":
        return [flag(name), ",".join(map(str, value))]
    if has_role(name, Role.CODE):  # the flag takes one at a time
        return [word for each in value for word in (flag(name), each)]
    return [flag(name), *value]


def as_typed(words: Iterable[Any]) -> str:
    """Quoted for this system's shell. cmd.exe would keep single quotes."""
    texts = list(map(str, words))
    return subprocess.list2cmdline(texts) if sys.platform == "win32" else shlex.join(texts)
