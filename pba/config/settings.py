"""The settings of each command. A setting left as None is planned from the data and the device."""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import dataclass, field, fields
from typing import TYPE_CHECKING, Any

from pba.config import values as v
from pba.errors import PBAError, brief

if TYPE_CHECKING:
    from torch.utils.data import Dataset

    from pba.policy.policy import Policy
    from pba.policy.schedule import Schedule
    from pba.tasks.task import Task

PathLike = str | os.PathLike[str]
# These decide which images there are, with which labels, and in which split.
DATA_SETTINGS = (
    "task", "train_size", "val_size", "test_size", "class_level", "path_column", "label_column",
    "split_column", "group_column", "unlabelled",
)  # fmt: skip
# These say how to read files, which is all that evaluate needs.
READING_SETTINGS = (
    "data_root", "class_level", "path_column", "label_column", "split_column", "group_column",
    "unlabelled", "strict", "workers", "cache_gb",
)  # fmt: skip


def setting(default: Any, parse: v.Parser, about: str, *, shapes_result: bool = True) -> Any:
    """A run resumes only if the settings that shape its result are unchanged."""
    metadata = {"parse": parse, "about": about, "shapes_result": shapes_result, "default": default}
    return field(default=None, metadata=metadata)  # so that what was given can be told


def resource(default: Any, parse: v.Parser, about: str) -> Any:
    return setting(default, parse, about, shapes_result=False)


def default_of(name: str) -> Any:
    entries = (*fields(SearchConfig), *fields(CompareConfig))
    return next(entry.metadata["default"] for entry in entries if entry.name == name)


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


@dataclass(frozen=True, kw_only=True)
class DataConfig:
    """Which images, and how they are split."""

    # Data and schedules are compared by content, so their paths may change.
    data: PathLike | Dataset[Any] | None = resource(
        None, v.text_or_object, "a folder, a CSV of paths and labels, or cifar10, cifar100, svhn"
    )
    data_root: PathLike | None = resource(
        None, v.text, "where cifar10, cifar100 and svhn lie or are downloaded to"
    )
    task: str | Task | None = setting(  # noqa: RUF009
        None, v.task, f"{', '.join(v.TASKS)} or package.module:Class; by default read from the data"
    )
    train_size: int | None = setting(None, v.count(2), "train on this many images, or auto")
    val_size: int | None = setting(None, v.count(0), "validate on this many images, or auto")
    test_size: int | None = setting(None, v.count(0), "test on this many images, or auto")
    class_level: int | None = setting(None, v.integer(1, 9), "the depth of the class folders")
    path_column: str | None = setting(None, v.text, "a table's column of images")
    label_column: Sequence[str] = setting((), v.texts, "its column or columns of labels")
    split_column: str | None = setting(None, v.text, "its column of train, val and test")
    group_column: str | None = setting(None, v.text, "its column of what stays in one split")
    unlabelled: str | None = setting(
        None, v.mask_value, "the mask value that is no class: a number, #rrggbb or none"
    )
    strict: bool = resource(False, v.switch, "stop at an unreadable file; do not skip it")
    workers: int | None = resource(None, v.integer(0, 1024), "threads that decode images")
    cache_gb: float = resource(8.0, v.number(0), "bound of the decoded-pixel cache; 0 is off")

    def __post_init__(self) -> None:
        given = {entry.name for entry in fields(self) if getattr(self, entry.name) is not None}
        object.__setattr__(self, "_given", frozenset(given))
        for entry in fields(self):
            value, default = getattr(self, entry.name), entry.metadata["default"]
            try:
                value = default if value is None else entry.metadata["parse"](value)
            except ValueError as error:
                raise PBAError(f"{flag(entry.name)} cannot be {brief(value)}. {error}") from None
            object.__setattr__(self, entry.name, value)

    @property
    def given(self) -> frozenset[str]:
        """The settings that were not left open."""
        return vars(self).get("_given", frozenset())

    @property
    def has_own_task(self) -> bool:
        return self.task is not None and self.task not in v.TASKS


@dataclass(frozen=True, kw_only=True)
class RunConfig(DataConfig):
    """What screen, search, train and compare have in common."""

    out: PathLike | None = resource(None, v.text, "the run folder; by default one under results/")
    model: str | None = setting(
        None,
        v.text,
        "compact, unet, ctc (each also -narrow), wrn-28-10, shake-shake-96, pyramidnet-272, "
        "timm:NAME or package.module:factory",
    )
    pretrained: bool = setting(False, v.switch, "fine-tune the model's pretrained weights")
    head: str | None = setting(
        None,
        v.choice("probe", "random"),
        "how the last layer starts: random, or as a linear probe, the default with --pretrained",
    )
    image_size: int | str | tuple[int, int] | None = setting(
        None, v.image_size, "a side such as 64, or height x width such as 32x128"
    )
    resize: str | None = setting(
        None, v.choice("crop", "pad", "stretch", "none"), "crop, pad, stretch or none"
    )
    epochs: int | None = setting(None, v.integer(1), "passes over the training images")
    batch_size: int | None = setting(None, v.integer(2), "images in a training step")
    eval_batch_size: int | None = setting(None, v.integer(1), "images in an evaluation step")
    optimizer: str | None = setting(
        None, v.choice("sgd", "adamw"), "sgd (Nesterov), or adamw: the default with --pretrained"
    )
    lr: float | None = setting(None, v.number(0, above=True), "peak learning rate")
    weight_decay: float | None = setting(None, v.number(0), "weight decay")
    metric: str = setting(
        "accuracy",
        v.choice("accuracy", "balanced-accuracy", "loss"),
        "what is best on validation: accuracy (for any task, its error), balanced-accuracy or loss",
    )
    forbid: Sequence[str] = setting(
        (), v.names, "never apply these operations or knobs, such as Invert or mirror"
    )
    seed: int = setting(0, v.integer(0, 2**32 - 1), "fixes weights, order and augmentation")
    device: str = resource("auto", v.device, "auto, cpu, cuda, cuda:N or mps")
    threads: int | None = setting(None, v.integer(1, 1024), "CPU threads of each training")

    @property
    def size(self) -> tuple[int, int] | None:
        """`image_size` as (height, width)."""
        return None if self.image_size is None else v.image_size(self.image_size)


@dataclass(frozen=True, kw_only=True)
class ParallelConfig(RunConfig):
    """A command that trains many models on Ray."""

    concurrency: int | None = resource(None, v.integer(1, 10_000), "trainings that run at once")
    ray_address: str | None = resource(None, v.text, "join this Ray cluster (HOST:PORT or auto)")


@dataclass(frozen=True, kw_only=True)
class ScheduledConfig(RunConfig):
    """A command that follows a given schedule."""

    schedule: PathLike | Schedule | Policy | None = resource(
        None,
        v.text_or_object,
        "a schedule file, a run folder, an original PBA log or a policy name",
    )
    schedule_epochs: int | None = resource(
        None, v.integer(1), "the length of an original PBA log, if not 200"
    )
    flatten: bool = setting(False, v.switch, "give each image the policy of a random epoch")


@dataclass(frozen=True, kw_only=True)
class ScreenConfig(RunConfig):
    """Settings of `pba.screen`. Each is also a flag of `pba screen` and a YAML key."""


@dataclass(frozen=True, kw_only=True)
class SearchConfig(ParallelConfig):
    """Settings of `pba.search`. Each is also a flag of `pba search` and a YAML key."""

    population: int | None = setting(
        None, v.integer(2, 10_000), "members: by default 4, or 8 on a GPU; 16 for wide and paper"
    )
    preset: str | None = setting(
        None,
        v.choice("knobs", "wide", "paper"),
        "knobs (the default), wide, or paper for Ho et al. 2019",
    )
    interval: int | None = setting(None, v.integer(1), "the most epochs in a round")
    time_limit: float | str | None = resource(None, v.seconds, "plan to end in, say, 10m")


@dataclass(frozen=True, kw_only=True)
class TrainConfig(ScheduledConfig):
    """Settings of `pba.train`. Each is also a flag of `pba train` and a YAML key."""


@dataclass(frozen=True, kw_only=True)
class CompareConfig(ScheduledConfig, ParallelConfig):
    """Settings of `pba.compare`. Each is also a flag of `pba compare` and a YAML key."""

    seeds: int = setting(3, v.integer(1, 1000), "trainings of each policy")
