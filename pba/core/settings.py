"""The settings of each command. A setting left as None is planned from the data and the device."""

import os
from collections.abc import Iterable
from enum import Flag, auto
from typing import Annotated, Any, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError
from pydantic.fields import FieldInfo

from pba.core.choices import PRESETS, TASKS
from pba.core.errors import PBAError
from pba.core.questions import ASSUMPTIONS
from pba.core.setting_types import (
    ABSOLUTE,
    BANDS,
    DURATION,
    IMAGE_SIZE,
    MODEL,
    OR_AUTO,
    PATCH_SIZE,
    TASK,
    TEXT,
    TEXT_OR_OBJECT,
    Code,
    Codes,
    Device,
    Names,
    Number,
    Positive,
    Seed,
    Switch,
    Text,
    Texts,
    Whole,
    matching,
    one_of,
    some_of,
)
from pba.core.wording import brief, suggest

PathLike = Annotated[str | os.PathLike[str], TEXT]
PathOrObject = Annotated[Any, TEXT_OR_OBJECT]  # a Dataset, or a Schedule or Policy


_MaskValue = Annotated[
    str,
    matching(
        r"none|-?\d{1,5}|#[0-9a-f]{6}",
        "Give a number such as 255, a colour such as #000000, or none",
    ),
]
_TagSeparator = Annotated[str, matching(r"[;|,]|space", "Give ; or | or , or space")]


class Role(Flag):
    """What a setting is for, as far as other code must know. It may have several roles."""

    NONE = 0
    RESOURCE = auto()  # does not shape the result, and so may change when a run resumes
    INPUT = auto()  # names the data or the schedule, which are compared by content
    DATA = auto()  # decides which images there are, with which labels, and in which split
    SPLIT_SIZE = auto()
    SITE = auto()  # takes a split from another site
    READING = auto()  # says how to read files, which is all that evaluate needs
    CODE = auto()  # names the user's code, one piece for each use of its flag
    # A run that follows a search inherits DATA and these three.
    MODEL = auto()
    OPTIMIZER = auto()
    TRAINING = auto()


_INPUT = Role.INPUT | Role.RESOURCE
_LABELS = Role.DATA | Role.READING
_SITE = Role.DATA | Role.SITE
_SIZE = Role.DATA | Role.SPLIT_SIZE
_DECODING = Role.READING | Role.RESOURCE


def setting(default: Any, about: str, role: Role = Role.NONE) -> Any:
    field = Field(default, description=about)
    field.metadata.append(role)
    return field


class BadSetting(PBAError):
    def __init__(self, name: str, value: Any, remedy: str) -> None:
        super().__init__(name, value, remedy)
        self.name = name
        self.complaint = f"cannot be {brief(value)}. {remedy}"

    def __str__(self) -> str:
        return f"{flag(self.name)} {self.complaint}"


def remedy_in(error: ValidationError) -> str:
    message = error.errors()[0]["msg"].removeprefix("Value error, ")
    message = message.replace("Input should", "It should")
    return message if message.endswith((".", "?")) else f"{message}."


class Config(BaseModel):
    """A setting that is given as None is left open. `model_fields_set` names the others."""

    model_config = ConfigDict(frozen=True, defer_build=True, arbitrary_types_allowed=True)

    def __init__(self, **settings: Any) -> None:
        known = type(self).model_fields
        for name in settings:
            if name not in known:
                raise PBAError(
                    f"{type(self).__name__} has no setting {name}. {suggest(name, known)}"
                )
        given = {name: value for name, value in settings.items() if value is not None}
        try:
            super().__init__(**given)
        except ValidationError as error:
            name = str(error.errors()[0]["loc"][0])
            raise BadSetting(name, given[name], remedy_in(error)) from None

    def updated(self, **changes: Any) -> Self:
        """A copy with these settings changed."""
        checked = type(self)(**changes)
        copy = self.model_copy(update={name: getattr(checked, name) for name in changes})
        copy.model_fields_set.difference_update(changes.keys() - checked.model_fields_set)
        return copy


class DataConfig(Config):
    """Which images, and how they are split."""

    data: PathOrObject = setting(
        None,
        "a folder, a CSV of paths and labels, a data.yaml, COCO's JSON, or cifar10, cifar100, svhn",
        _INPUT,
    )
    data_root: PathLike | None = setting(
        None, "where cifar10, cifar100 and svhn lie or are downloaded to", _INPUT | Role.READING
    )
    task: Annotated[Any, TASK] = setting(
        None,
        f"{', '.join(TASKS)} or package.module:Class; by default read from the data",
        Role.DATA,
    )
    val_data: PathOrObject = setting(None, "validate on all of this data, from another site", _SITE)
    test_data: PathOrObject = setting(None, "test on all of this data, from another site", _SITE)
    val_groups: Texts = setting((), "validate on these sites of --group-column", _SITE)
    test_groups: Texts = setting((), "test on these sites", _SITE)
    train_size: Annotated[Annotated[Whole, Field(ge=2)] | None, OR_AUTO] = setting(
        None, "train on this many images, or auto", _SIZE
    )
    val_size: Annotated[Whole | None, OR_AUTO] = setting(
        None, "validate on this many images, or auto", _SIZE
    )
    test_size: Annotated[Whole | None, OR_AUTO] = setting(
        None, "test on this many images, or auto", _SIZE
    )
    class_level: Annotated[Positive, Field(le=9)] | None = setting(
        None, "the depth of the class folders", _LABELS
    )
    path_column: Text | None = setting(None, "a table's column of images", _LABELS)
    label_column: Texts = setting((), "its column or columns of labels", _LABELS)
    split_column: Text | None = setting(None, "its column of train, val and test", _LABELS)
    group_column: Text | None = setting(None, "its column of what stays in one split", _LABELS)
    unlabelled: _MaskValue | None = setting(
        None, "the mask value that is no class: a number, #rrggbb or none", _LABELS
    )
    masks: Text | None = setting(
        None, "a part of the path that only the masks have, such as gtFine", _LABELS
    )
    mask_values: Annotated[str, one_of("classes", "instances")] | None = setting(
        None, "classes, or instances: every value but 0 is the object", _LABELS
    )
    tag_separator: _TagSeparator | None = setting(
        None, "what stands between tags: ; or | or , or space", _LABELS
    )
    box_format: Annotated[str, one_of("xyxy", "xywh", "cxcywh")] | None = setting(
        None,
        "a table's boxes: xyxy for corners, xywh for a corner and sides, or cxcywh for the centre",
        _LABELS,
    )
    bands: Annotated[Any, BANDS] = setting(
        None, "the bands to use, counted from 1, such as 4,3,2; by default all", _LABELS
    )
    assume: Annotated[Names, some_of(*ASSUMPTIONS)] = setting(
        (), "your answers to questions about the data, which name them", _LABELS
    )
    strict: Switch = setting(False, "stop at an unreadable file; do not skip it", _DECODING)
    workers: Annotated[Whole, Field(le=1024)] | None = setting(
        None, "threads that decode images", _DECODING
    )
    cache_gb: Number = setting(8.0, "bound of the decoded-pixel cache; 0 is off", _DECODING)

    @property
    def has_own_task(self) -> bool:
        return self.task is not None and self.task not in list(TASKS)


class SiteConfig(DataConfig):
    """What check, screen and search have in common."""

    site_images: PathLike | None = setting(
        None, "images of the site where the model will work; they need no labels"
    )


class RunConfig(DataConfig):
    """What screen, search, train and compare have in common."""

    program: Code | None = setting(
        None, "in place of DATA: your own training, as package.module:function", Role.INPUT
    )
    out: PathLike | None = setting(
        None, "the run folder; by default one under results/", Role.RESOURCE
    )
    model: Annotated[Any, MODEL] = setting(
        None,
        "compact, unet, ctc, detector (each also -narrow), wrn-28-10, shake-shake-96, "
        "pyramidnet-272, timm:NAME, timm:local-dir:FOLDER or package.module:factory",
        Role.MODEL,
    )
    pretrained: Switch = setting(False, "fine-tune the model's pretrained weights", Role.MODEL)
    weights: Annotated[Any, ABSOLUTE] = setting(
        None, "fine-tune these: a safetensors file, or the folder of a train or search", Role.MODEL
    )
    head: Annotated[str, one_of("probe", "random")] | None = setting(
        None,
        "how the last layer starts: random, or as a linear probe, the default with --pretrained",
        Role.MODEL,
    )
    image_size: Annotated[Any, IMAGE_SIZE] = setting(
        None, "a side such as 64, or height x width such as 32x128", Role.TRAINING
    )
    resize: Annotated[str, one_of("crop", "pad", "stretch", "none")] | None = setting(
        None, "crop, pad, stretch or none", Role.TRAINING
    )
    patch_size: Annotated[Any, PATCH_SIZE] = setting(
        None,
        "for masks and boxes: train on patches of this side at the images' own resolution, or none",
        Role.TRAINING,
    )
    epochs: Positive | None = setting(None, "passes over the training images")
    batch_size: Annotated[Whole, Field(ge=2)] | None = setting(
        None, "images in a training step", Role.MODEL
    )
    eval_batch_size: Positive | None = setting(None, "images in an evaluation step")
    optimizer: Annotated[str, one_of("sgd", "adamw")] | None = setting(
        None, "sgd (Nesterov), or adamw: the default with --pretrained", Role.OPTIMIZER
    )
    lr: Annotated[Number, Field(gt=0)] | None = setting(None, "peak learning rate", Role.OPTIMIZER)
    weight_decay: Number | None = setting(None, "weight decay", Role.OPTIMIZER)
    forbid: Names = setting(
        (), "never apply these operations or knobs, such as Invert or mirror", Role.TRAINING
    )
    operation: Codes = setting(
        (), "your own, as package.module:function; function(images, strength)", Role.CODE
    )
    metric: Annotated[str, one_of("accuracy", "balanced-accuracy", "loss")] = setting(
        "accuracy",
        "what is best on validation: accuracy (for any task, its error), balanced-accuracy or loss",
        Role.TRAINING,
    )
    seed: Seed = setting(0, "fixes weights, order and augmentation")
    device: Device = setting("auto", "auto, cpu, cuda, cuda:N or mps", Role.RESOURCE)
    threads: Annotated[Positive, Field(le=1024)] | None = setting(
        None, "CPU threads of each training"
    )

    @property
    def size(self) -> tuple[int, int] | None:
        """`image_size`, which is kept as (height, width) however it was given."""
        return self.image_size

    @property
    def fine_tunes(self) -> bool:
        return self.pretrained or bool(self.weights)


class ParallelConfig(RunConfig):
    """A command that trains many models on Ray."""

    concurrency: Annotated[Positive, Field(le=10_000)] | None = setting(
        None, "trainings that run at once", Role.RESOURCE
    )
    ray_address: Text | None = setting(
        None, "join this Ray cluster (HOST:PORT or auto)", Role.RESOURCE
    )


class ScheduledConfig(RunConfig):
    """A command that follows a given schedule."""

    schedule: PathOrObject = setting(
        None, "a schedule file, a run folder, an original PBA log or a policy name", _INPUT
    )
    schedule_epochs: Positive | None = setting(
        None, "the length of an original PBA log, if not 200", _INPUT
    )
    flatten: Switch = setting(False, "give each image the policy of a random epoch", Role.TRAINING)


class ScreenConfig(RunConfig, SiteConfig):
    """Settings of `pba.screen`. Each is also a flag of `pba screen` and a YAML key."""


class SearchConfig(ParallelConfig, SiteConfig):
    """Settings of `pba.search`. Each is also a flag of `pba search` and a YAML key."""

    population: Annotated[Whole, Field(ge=2, le=10_000)] | None = setting(
        None, "members: by default 4, or 8 on a GPU; 16 for wide and paper"
    )
    preset: Annotated[str, one_of(*PRESETS)] | None = setting(
        None, "knobs (the default), wide, or paper for Ho et al. 2019"
    )
    interval: Positive | None = setting(None, "the most epochs in a round")
    time_limit: Annotated[Any, DURATION] = setting(None, "plan to end in, say, 10m", Role.RESOURCE)


class TrainConfig(ScheduledConfig):
    """Settings of `pba.train`. Each is also a flag of `pba train` and a YAML key."""

    train_on_val: Switch = setting(
        False, "train on the validation images too, and give no validation score"
    )


class CompareConfig(ScheduledConfig, ParallelConfig):
    """Settings of `pba.compare`. Each is also a flag of `pba compare` and a YAML key."""

    seeds: Annotated[Positive, Field(le=1000)] = setting(3, "trainings of each policy")
    full: Switch = setting(
        False, "also train the free policies that cannot be the best to their end"
    )
    rival: Codes = setting(
        (), "your torchvision or albumentations pipeline, as package.module:name", Role.CODE
    )


_KINDS = (SearchConfig, TrainConfig, CompareConfig)
SETTINGS: dict[str, FieldInfo] = {
    name: field for kind in _KINDS for name, field in kind.model_fields.items()
}


def check_setting(name: str, value: Any) -> None:
    kind = next(kind for kind in _KINDS if name in kind.model_fields)
    kind(**{name: value})


def has_role(name: str, role: Role) -> bool:
    return any(isinstance(each, Role) and each & role for each in SETTINGS[name].metadata)


def settings_for(role: Role) -> list[str]:
    return [name for name in SETTINGS if has_role(name, role)]


def is_for_our_trainer(name: str) -> bool:
    """Whether a program decides this for itself."""
    sizes = ("image_size", "resize", "patch_size")
    others = (*sizes, "epochs", "eval_batch_size", "metric", "train_on_val")
    is_of_the_model = has_role(name, Role.MODEL | Role.OPTIMIZER)
    return is_of_the_model or name in DataConfig.model_fields or name in others


def check_fits_a_program(config: RunConfig) -> None:
    if not config.program:
        return
    if config.data is not None:
        raise PBAError("Give DATA or --program, not both. A program reads its own images.")
    if isinstance(config, SiteConfig) and config.site_images is not None:
        raise PBAError(
            "--site-images does not work with --program, since only your program knows how its "
            "images are read and resized. Run `pba screen DATA --site-images ...` on its training "
            "folder, and give that run's schedule.json to your program."
        )
    for name, value in config:
        if is_for_our_trainer(name) and value != SETTINGS[name].default:
            raise PBAError(f"{flag(name)} does not reach a --program. Set that in your function.")


def check_reading_settings(names: Iterable[str], taker: str) -> None:
    known = settings_for(Role.READING)
    for name in names:
        if name not in known:
            raise PBAError(f"{taker} does not take {name}. {suggest(name, known)}")


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")
