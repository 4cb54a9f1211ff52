"""The settings of each command. A setting left as None is planned from the data and the device."""

from __future__ import annotations

import os
from collections.abc import Iterable, Sequence
from dataclasses import Field, InitVar, dataclass, field, fields, replace
from enum import Flag, auto
from itertools import takewhile
from typing import TYPE_CHECKING, Any, Self

from pba.core import values as v
from pba.core.choices import PRESETS, TASKS
from pba.core.errors import PBAError
from pba.core.wording import brief, suggest

if TYPE_CHECKING:
    from torch.utils.data import Dataset

    from pba.policy.policy import Policy
    from pba.policy.schedule import Schedule
    from pba.tasks.task import Task

PathLike = str | os.PathLike[str]


class Role(Flag):
    """What a setting is for, as far as other code must know. It may have several roles."""

    NONE = 0
    INPUT = auto()  # names the data or the schedule
    DATA = auto()  # decides which images there are, with which labels, and in which split
    SPLIT_SIZE = auto()
    SITE = auto()  # takes a split from another site
    READING = auto()  # says how to read files, which is all that evaluate needs
    # A run that follows a search inherits DATA and these three.
    MODEL = auto()
    OPTIMIZER = auto()
    TRAINING = auto()


_LABELS = Role.DATA | Role.READING
_SITE = Role.DATA | Role.SITE
_SIZE = Role.DATA | Role.SPLIT_SIZE


def setting(
    default: Any, parse: v.Parser, about: str, role: Role = Role.NONE, *, shapes_result: bool = True
) -> Any:
    """A run resumes only if the settings that shape its result are unchanged."""
    metadata = {
        "default": default,
        "parse": parse,
        "about": about,
        "role": role,
        "shapes_result": shapes_result,
    }
    return field(default=None, metadata=metadata)  # so that what was given can be told


def resource(default: Any, parse: v.Parser, about: str, role: Role = Role.NONE) -> Any:
    return setting(default, parse, about, role, shapes_result=False)


def all_settings() -> dict[str, Field[Any]]:
    kinds = (SearchConfig, TrainConfig, CompareConfig)
    return {entry.name: entry for kind in kinds for entry in fields(kind)}


def settings_for(role: Role) -> list[str]:
    return [name for name, entry in all_settings().items() if entry.metadata["role"] & role]


def check_reading_settings(names: Iterable[str], taker: str) -> None:
    known = settings_for(Role.READING)
    for name in names:
        if name not in known:
            raise PBAError(f"{taker} does not take {name}. {suggest(name, known)}")


def default_of(name: str) -> Any:
    return all_settings()[name].metadata["default"]


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def _parsed(entry: Field[Any], value: Any) -> Any:
    if value is None:
        return entry.metadata["default"]
    try:
        return entry.metadata["parse"](value)
    except ValueError as error:
        raise PBAError(f"{flag(entry.name)} cannot be {brief(value)}. {error}") from None


@dataclass(frozen=True, kw_only=True)
class DataConfig:
    """Which images, and how they are split."""

    _given: InitVar[frozenset[str]] = frozenset()  # only `dataclasses.replace` passes it
    # Data and schedules are compared by content, so their paths may change.
    data: PathLike | Dataset[Any] | None = resource(
        None,
        v.text_or_object,
        "a folder, a CSV of paths and labels, a data.yaml, COCO's JSON, or cifar10, cifar100, svhn",
        Role.INPUT,
    )
    data_root: PathLike | None = resource(
        None,
        v.text,
        "where cifar10, cifar100 and svhn lie or are downloaded to",
        Role.INPUT | Role.READING,
    )
    task: str | Task | None = setting(  # noqa: RUF009
        None,
        v.task,
        f"{', '.join(TASKS)} or package.module:Class; by default read from the data",
        Role.DATA,
    )
    val_data: PathLike | Dataset[Any] | None = setting(  # noqa: RUF009
        None, v.text_or_object, "validate on all of this data, from another site", _SITE
    )
    test_data: PathLike | Dataset[Any] | None = setting(  # noqa: RUF009
        None, v.text_or_object, "test on all of this data, from another site", _SITE
    )
    val_groups: Sequence[str] = setting(
        (), v.texts, "validate on these sites of --group-column", _SITE
    )
    test_groups: Sequence[str] = setting((), v.texts, "test on these sites", _SITE)
    train_size: int | None = setting(None, v.count(2), "train on this many images, or auto", _SIZE)
    val_size: int | None = setting(None, v.count(0), "validate on this many images, or auto", _SIZE)
    test_size: int | None = setting(None, v.count(0), "test on this many images, or auto", _SIZE)
    class_level: int | None = setting(
        None, v.integer(1, 9), "the depth of the class folders", _LABELS
    )
    path_column: str | None = setting(None, v.text, "a table's column of images", _LABELS)
    label_column: Sequence[str] = setting((), v.texts, "its column or columns of labels", _LABELS)
    split_column: str | None = setting(None, v.text, "its column of train, val and test", _LABELS)
    group_column: str | None = setting(
        None, v.text, "its column of what stays in one split", _LABELS
    )
    unlabelled: str | None = setting(
        None, v.mask_value, "the mask value that is no class: a number, #rrggbb or none", _LABELS
    )
    masks: str | None = setting(
        None, v.text, "a part of the path that only the masks have, such as gtFine", _LABELS
    )
    mask_values: str | None = setting(
        None,
        v.choice("classes", "instances"),
        "classes, or instances: every value but 0 is the object",
        _LABELS,
    )
    tag_separator: str | None = setting(
        None, v.tag_separator, "what stands between tags: ; or | or , or space", _LABELS
    )
    box_format: str | None = setting(
        None,
        v.choice("xyxy", "xywh", "cxcywh"),
        "a table's boxes: xyxy for corners, xywh for a corner and sides, or cxcywh for the centre",
        _LABELS,
    )
    strict: bool = resource(
        False, v.switch, "stop at an unreadable file; do not skip it", Role.READING
    )
    workers: int | None = resource(
        None, v.integer(0, 1024), "threads that decode images", Role.READING
    )
    cache_gb: float = resource(
        8.0, v.number(0), "bound of the decoded-pixel cache; 0 is off", Role.READING
    )

    def __new__(cls, *_: Any, **keywords: Any) -> Self:
        """`dataclasses.replace` passes its changes first. Then come `_given` and all the other
        settings, with their defaults filled in, which must not count as given.
        """
        self = super().__new__(cls)
        changes = takewhile(lambda name: name != "_given", keywords)
        object.__setattr__(self, "_changes", frozenset(changes))
        return self

    def __post_init__(self, given_before: frozenset[str]) -> None:
        changes = vars(self).pop("_changes")
        given = set(given_before - changes)
        for entry in fields(self):
            value = getattr(self, entry.name)
            if value is not None and entry.name in changes:
                given.add(entry.name)
            object.__setattr__(self, entry.name, _parsed(entry, value))
        object.__setattr__(self, "_given", frozenset(given))

    def updated(self, **changes: Any) -> Self:
        return replace(self, **changes)

    @property
    def given(self) -> frozenset[str]:
        """The settings that were not left open."""
        return vars(self)["_given"]

    @property
    def has_own_task(self) -> bool:
        return self.task is not None and self.task not in list(TASKS)


@dataclass(frozen=True, kw_only=True)
class RunConfig(DataConfig):
    """What screen, search, train and compare have in common."""

    out: PathLike | None = resource(None, v.text, "the run folder; by default one under results/")
    model: str | None = setting(
        None,
        v.text,
        "compact, unet, ctc, detector (each also -narrow), wrn-28-10, shake-shake-96, "
        "pyramidnet-272, timm:NAME or package.module:factory",
        Role.MODEL,
    )
    pretrained: bool = setting(
        False, v.switch, "fine-tune the model's pretrained weights", Role.MODEL
    )
    head: str | None = setting(
        None,
        v.choice("probe", "random"),
        "how the last layer starts: random, or as a linear probe, the default with --pretrained",
        Role.MODEL,
    )
    image_size: int | str | tuple[int, int] | None = setting(
        None, v.image_size, "a side such as 64, or height x width such as 32x128", Role.TRAINING
    )
    resize: str | None = setting(
        None,
        v.choice("crop", "pad", "stretch", "none"),
        "crop, pad, stretch or none",
        Role.TRAINING,
    )
    epochs: int | None = setting(None, v.integer(1), "passes over the training images")
    batch_size: int | None = setting(None, v.integer(2), "images in a training step", Role.MODEL)
    eval_batch_size: int | None = setting(None, v.integer(1), "images in an evaluation step")
    optimizer: str | None = setting(
        None,
        v.choice("sgd", "adamw"),
        "sgd (Nesterov), or adamw: the default with --pretrained",
        Role.OPTIMIZER,
    )
    lr: float | None = setting(None, v.number(0, above=True), "peak learning rate", Role.OPTIMIZER)
    weight_decay: float | None = setting(None, v.number(0), "weight decay", Role.OPTIMIZER)
    forbid: Sequence[str] = setting(
        (),
        v.names,
        "never apply these operations or knobs, such as Invert or mirror",
        Role.TRAINING,
    )
    operation: Sequence[Any] = setting(
        (), v.codes, "your own, as package.module:function; function(images, strength)"
    )
    metric: str = setting(
        "accuracy",
        v.choice("accuracy", "balanced-accuracy", "loss"),
        "what is best on validation: accuracy (for any task, its error), balanced-accuracy or loss",
        Role.TRAINING,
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
        Role.INPUT,
    )
    schedule_epochs: int | None = resource(
        None, v.integer(1), "the length of an original PBA log, if not 200", Role.INPUT
    )
    flatten: bool = setting(
        False, v.switch, "give each image the policy of a random epoch", Role.TRAINING
    )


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
        v.choice(*PRESETS),
        "knobs (the default), wide, or paper for Ho et al. 2019",
    )
    interval: int | None = setting(None, v.integer(1), "the most epochs in a round")
    time_limit: float | str | None = resource(None, v.seconds, "plan to end in, say, 10m")


@dataclass(frozen=True, kw_only=True)
class TrainConfig(ScheduledConfig):
    """Settings of `pba.train`. Each is also a flag of `pba train` and a YAML key."""

    train_on_val: bool = setting(
        False, v.switch, "train on the validation images too, and give no validation score"
    )


@dataclass(frozen=True, kw_only=True)
class CompareConfig(ScheduledConfig, ParallelConfig):
    """Settings of `pba.compare`. Each is also a flag of `pba compare` and a YAML key."""

    seeds: int = setting(3, v.integer(1, 1000), "trainings of each policy")
    rival: Sequence[Any] = setting(
        (), v.codes, "your torchvision or albumentations pipeline, as package.module:name"
    )
