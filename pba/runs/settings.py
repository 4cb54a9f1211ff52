"""A run's settings written out again: for a config file, and as a command."""

import shlex
import subprocess
import sys
from collections.abc import Iterable
from dataclasses import fields
from typing import Any

from pba.core import values
from pba.core.settings import Role, RunConfig, TrainConfig, flag
from pba.training.recipe import Recipe


def written_settings(config: RunConfig, recipe: Recipe) -> dict[str, Any]:
    """What config.yaml holds: enough to repeat the run, and nothing about this machine."""
    settings = {}
    for entry in fields(config):
        value = getattr(config, entry.name)
        is_plain = isinstance(value, str | int | float | tuple)  # neither unset nor an object
        if isinstance(value, tuple):
            is_plain = not any(map(callable, value))
        if is_plain and (entry.metadata["shapes_result"] or Role.INPUT in entry.metadata["role"]):
            settings[entry.name] = list(value) if isinstance(value, tuple) else value
    for name, value in recipe.settings().items():
        if name != "model" or not config.has_own_task:
            settings[name] = value
    return settings


def command_line(
    command: str, config: RunConfig, recipe: Recipe, schedule: str | None = None
) -> str:
    """The command that trains as this run did: it repeats the flags that the user gave."""
    settings = written_settings(config, recipe)
    words = ["pba", command, settings.pop("data", "DATA")]
    if schedule:
        words += ["--schedule", schedule]
    for entry in fields(TrainConfig):
        default = entry.metadata["default"]
        was_given = getattr(config, entry.name, default) != default
        if was_given and entry.name in settings and entry.name != "schedule":
            value = settings[entry.name]
            if entry.metadata["parse"] is values.codes:  # the flag takes one at a time
                words += [word for each in value for word in (flag(entry.name), each)]
                continue
            words.append(flag(entry.name))
            if isinstance(value, list):
                words += value
            elif value is not True:  # a switch takes no value
                words.append(value)
    return as_typed(words)


def as_typed(words: Iterable[Any]) -> str:
    """Quoted for this system's shell. cmd.exe would keep single quotes."""
    texts = list(map(str, words))
    return subprocess.list2cmdline(texts) if sys.platform == "win32" else shlex.join(texts)
