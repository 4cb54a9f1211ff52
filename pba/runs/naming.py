"""The default names of run folders."""

from pathlib import Path
from typing import Any

from pba.core.settings import RunConfig, ScheduledConfig, TrainConfig


def out_folder(command: str, config: RunConfig) -> Path:
    name = f"{command}-{short_name(config.data)}"
    if isinstance(config, ScheduledConfig):
        name += f"-{short_name(config.schedule, 'schedule')}"
    if isinstance(config, TrainConfig) and config.train_on_val:
        name += "-with-val"
    return Path(config.out or Path("results", name)).expanduser()


def short_name(value: Any, otherwise: str = "dataset") -> str:
    if not isinstance(value, str):
        return otherwise
    return Path(value).resolve().stem or otherwise
