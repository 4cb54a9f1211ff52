"""The default names of run folders."""

from pathlib import Path
from typing import Any

from pba.core.importing import name_of
from pba.core.settings import RunConfig, ScheduledConfig, SiteConfig, TrainConfig


def out_folder(command: str, config: RunConfig) -> Path:
    name = f"{command}-{title_of(config)}"
    if isinstance(config, SiteConfig) and config.site_images is not None:
        name += f"-for-{short_name(config.site_images, 'site')}"
    if isinstance(config, ScheduledConfig):
        name += f"-{short_name(config.schedule, 'schedule')}"
    if isinstance(config, TrainConfig) and config.train_on_val:
        name += "-with-val"
    return Path(config.out or Path("results", name)).expanduser()


def title_of(config: RunConfig) -> str:
    """What a run trains on, in a word."""
    if isinstance(config.program, str):
        return config.program.rpartition(".")[2].replace(":", "-")
    if config.program:
        return name_of(config.program).strip("<>")
    return short_name(config.data)


def short_name(value: Any, otherwise: str = "dataset") -> str:
    if not isinstance(value, str):
        return otherwise
    return Path(value).resolve().stem or otherwise
