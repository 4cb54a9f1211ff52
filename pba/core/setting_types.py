"""The types of settings. Each takes text from a flag or a file, or a Python value."""

import os
import re
from collections.abc import Sequence
from numbers import Real
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator, Field, PlainValidator, TypeAdapter

from pba.core.choices import TASKS
from pba.core.importing import name_for
from pba.core.wording import suggest

TIMM_FOLDER = "timm:local-dir:"
USE_A_PROGRAM = (
    "A LightningModule would be trained without its training_step and its optimiser. Search with "
    "them: give --program, and call trial.fit in place of trainer.fit"
)
EIGHT_BITS = "8-bit"  # a value of --bands
_SECONDS = {"h": 3600, "m": 60, "s": 1}


def _number(value: Any) -> Any:
    """Reads a number as typed. Pydantic would take True for 1, and refuse 1e3 as an int."""
    if isinstance(value, bool):
        raise ValueError("Give a number")
    try:
        return float(value)
    except (TypeError, ValueError, OverflowError):
        raise ValueError("Give a number") from None


def _word(value: Any) -> str:
    return str(value).strip().lower()


def _text(value: Any) -> str:
    if not isinstance(value, str | os.PathLike) or not os.fspath(value).strip():
        raise ValueError("Give a name or a path")
    return str(os.fspath(value))


def _text_or_object(value: Any) -> Any:
    """Python callers may pass the thing itself, such as a Dataset, in place of its path."""
    return _text(value) if isinstance(value, str | os.PathLike) else value


def _several(value: Any) -> tuple[Any, ...]:
    return tuple(value) if isinstance(value, list | tuple | set) else (value,)


def _words(items: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(sorted({word for item in items for word in item.replace(",", " ").split()}))


def _code(value: Any) -> Any:
    if not callable(value) and not re.fullmatch(r"[\w.]+(?<!\.py):\w+", str(value)):
        raise ValueError("Name it as package.module:name, without .py")
    return value


def _absolute(value: Any) -> str:
    """Later runs take it over, perhaps in another folder."""
    return os.path.abspath(os.path.expanduser(_text(value)))


def _model(value: Any) -> str:
    if is_lightning_module(value):
        raise ValueError(USE_A_PROGRAM)
    if hasattr(value, "state_dict") and not isinstance(value, type):
        raise ValueError("Give a function that makes it from num_classes, for fresh weights")
    if callable(value):
        return name_for(value)
    name = _text(value)
    if name.startswith(TIMM_FOLDER):
        return TIMM_FOLDER + _absolute(name.removeprefix(TIMM_FOLDER))
    return name


def is_lightning_module(value: Any) -> bool:
    kind = value if isinstance(value, type) else type(value)
    return any(each.__name__ == "LightningModule" for each in kind.__mro__)


def one_of(*options: str) -> PlainValidator:
    def choose(value: Any) -> str:
        word = _word(value).replace("_", "-")
        if word not in options:
            raise ValueError(suggest(word, options))
        return word

    return PlainValidator(choose)


def some_of(*options: str) -> AfterValidator:
    choose: Any = one_of(*options).func
    return AfterValidator(lambda words: tuple(sorted(set(map(choose, words)))))


def matching(pattern: str, remedy: str) -> PlainValidator:
    def match(value: Any) -> str:
        word = "space" if value == " " else _word(value)
        if not re.fullmatch(pattern, word):
            raise ValueError(remedy)
        return word

    return PlainValidator(match)


def _task(value: Any) -> Any:
    """A built-in task's name, or the user's own task, which is checked when it is loaded."""
    if not isinstance(value, str) or ":" in value:
        return value
    word = _word(value).replace("-", "").replace("_", "")
    if word not in TASKS:
        raise ValueError(suggest(word, TASKS))
    return word


def _image_size(value: Any) -> tuple[int, int]:
    sides = re.split(r"[xX\u00d7,]", str(value)) if isinstance(value, str | Real) else value
    try:
        if len(sides) == 1:  # a square
            sides = [*sides, *sides]
        return TypeAdapter(tuple[_Side, _Side]).validate_python(list(sides))
    except (TypeError, ValueError):
        raise ValueError("Give a side such as 64, or height x width such as 32x128") from None


def _bands(value: Any) -> tuple[int, ...] | str:
    text = ",".join(map(_word, _several(list(value) if isinstance(value, range) else value)))
    if text == EIGHT_BITS:
        return text
    words = text.strip("[]()").replace(",", " ").split()
    numbers = tuple(int(word) for word in words if re.fullmatch(r"[1-9]\d{0,3}", word))
    if not numbers or len(set(numbers)) != len(words):
        raise ValueError("Give different numbers that count from 1, such as 4,3,2")
    return numbers


def _patch_size(value: Any) -> int | str:
    if _word(value) == "none":
        return "none"
    try:
        return TypeAdapter(Annotated[_Side, Field(ge=16)]).validate_python(value)
    except ValueError:
        raise ValueError("Give a side of at least 16, such as 256, or none") from None


def _seconds(value: Any) -> float:
    part = r"(\d+\.?\d*)(h|m|s)(?:ours?|in(?:ute)?s?|ec(?:ond)?s?)?"
    text = _word(value).replace(" ", "")
    if re.fullmatch(r"\d*\.?\d+(e[+-]?\d\d?)?", text):
        seconds = float(text)
    elif re.fullmatch(f"(?:{part})+", text):
        seconds = sum(float(amount) * _SECONDS[unit] for amount, unit in re.findall(part, text))
    else:
        seconds = 0
    if not seconds:
        raise ValueError("Give a duration such as 90s, 10m or 1h30m")
    return seconds


def _none_if_auto(value: Any) -> Any:
    return None if _word(value) == "auto" else value


Number = Annotated[float, Field(ge=0, allow_inf_nan=False), BeforeValidator(_number)]
Share = Annotated[Number, Field(le=1)]
Whole = Annotated[int, Field(ge=0, le=10**9), BeforeValidator(_number)]
Positive = Annotated[Whole, Field(ge=1)]
Seed = Annotated[int, Field(ge=0, lt=2**32), BeforeValidator(_number)]
_Side = Annotated[Positive, Field(le=16_000)]
Switch = Annotated[bool, BeforeValidator(_word)]
Device = Annotated[
    str, matching(r"auto|cpu|mps|cuda(:\d+)?", "Give auto, cpu, cuda, cuda:N or mps")
]

OR_AUTO = BeforeValidator(_none_if_auto)
TEXT = PlainValidator(_text)
TEXT_OR_OBJECT = PlainValidator(_text_or_object)
ABSOLUTE = PlainValidator(_absolute)
MODEL = PlainValidator(_model)
TASK = PlainValidator(_task)
IMAGE_SIZE = PlainValidator(_image_size)
BANDS = PlainValidator(_bands)
PATCH_SIZE = PlainValidator(_patch_size)
DURATION = PlainValidator(_seconds)

Text = Annotated[str, TEXT]
Texts = Annotated[Sequence[Text], BeforeValidator(_several)]
Names = Annotated[Sequence[str], BeforeValidator(_several), AfterValidator(_words)]
Code = Annotated[Any, AfterValidator(_code)]
Codes = Annotated[Sequence[Code], BeforeValidator(_several)]
