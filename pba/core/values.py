"""Parsers of single settings. Each takes text from a flag or a file, or a Python value."""

import math
import os
import re
from collections.abc import Callable
from numbers import Integral
from typing import Any

from pba.core.choices import TASKS
from pba.core.wording import suggest

Parser = Callable[[Any], Any]
_SECONDS = {"h": 3600, "m": 60, "s": 1}


def number(low: float, *, above: bool = False) -> Parser:
    def parse(value: Any) -> float:
        result = _finite(value)
        if result is None or result < low or (above and result == low):
            raise ValueError(f"Give a number {'above' if above else 'of at least'} {low}.")
        return result

    return parse


def integer(low: int, high: int = 10**9) -> Parser:
    def parse(value: Any) -> int:
        result = _finite(value)
        if result is None or result % 1 or not low <= result <= high:
            raise ValueError(f"Give a whole number from {low} to {high:,}.")
        return int(result)

    return parse


def count(low: int) -> Parser:
    def parse(value: Any) -> int | None:
        if str(value).strip().lower() == "auto":
            return None
        return integer(low)(value)

    return parse


def _finite(value: Any) -> float | None:
    try:
        result = float(value)
    except (TypeError, ValueError, OverflowError):
        return None
    return result if math.isfinite(result) and not isinstance(value, bool) else None


def choice(*options: str) -> Parser:
    def parse(value: Any) -> str:
        word = str(value).strip().lower().replace("_", "-")
        if word not in options:
            raise ValueError(suggest(word, options))
        return word

    return parse


def switch(value: Any) -> bool:
    word = str(value).strip().lower()
    if word not in ("true", "yes", "on", "1", "false", "no", "off", "0"):
        raise ValueError("Give true or false.")
    return word in ("true", "yes", "on", "1")


def text(value: Any) -> str:
    if not isinstance(value, str | os.PathLike) or not os.fspath(value).strip():
        raise ValueError("Give a name or a path.")
    return str(os.fspath(value))


def text_or_object(value: Any) -> Any:
    """Python callers may pass the thing itself, such as a Dataset, in place of its path."""
    return text(value) if isinstance(value, str | os.PathLike) else value


def task(value: Any) -> Any:
    """A built-in task's name, or the user's own task, which is checked when it is loaded."""
    if not isinstance(value, str) or ":" in value:
        return value
    return choice(*TASKS)(value.replace("-", "").replace("_", ""))


def mask_value(value: Any) -> str:
    word = str(value).strip().lower()
    if not re.fullmatch(r"none|-?\d{1,5}|#[0-9a-f]{6}", word):
        raise ValueError("Give a number such as 255, a colour such as #000000, or none.")
    return word


def tag_separator(value: Any) -> str:
    word = "space" if value == " " else str(value).strip().lower()
    if word not in (";", "|", ",", "space"):
        raise ValueError("Give ; or | or , or space.")
    return word


def share(value: Any) -> float:
    result = _finite(value)
    if result is None or not 0 <= result <= 1:
        raise ValueError("Give a number from 0 to 1.")
    return result


def texts(value: Any) -> tuple[str, ...]:
    return tuple(map(text, value if isinstance(value, list | tuple) else [value]))


def codes(value: Any) -> tuple[Any, ...]:
    """Each as package.module:name. Python callers may pass the things themselves."""
    items = tuple(value) if isinstance(value, list | tuple) else (value,)
    for item in items:
        if not callable(item) and not re.fullmatch(r"[\w.]+:\w+", str(item)):
            raise ValueError("Name it as package.module:name.")
    return items


def names(value: Any) -> tuple[str, ...]:
    items = value if isinstance(value, list | tuple | set) else [value]
    if not all(isinstance(item, str) for item in items):
        raise ValueError("Give a list of names.")
    return tuple(sorted({word for item in items for word in item.replace(",", " ").split()}))


def image_size(value: Any) -> tuple[int, int]:
    if isinstance(value, Integral | float):
        value = str(value)
    sides = re.split(r"[xX\u00d7,]", value) if isinstance(value, str) else value
    try:
        if len(sides) == 1:  # a square
            sides = [*sides, *sides]
        height, width = map(integer(1, 16_000), sides)
    except (TypeError, ValueError):
        raise ValueError("Give a side such as 64, or height x width such as 32x128.") from None
    return height, width


def seconds(value: Any) -> float:
    total = _finite(value)
    part = r"(\d+\.?\d*)(h|m|s)(?:ours?|in(?:ute)?s?|ec(?:ond)?s?)?"
    compact = str(value).lower().replace(" ", "")
    if total is None and re.fullmatch(f"(?:{part})+", compact):
        total = sum(float(amount) * _SECONDS[unit] for amount, unit in re.findall(part, compact))
    if total is None or total <= 0:
        raise ValueError("Give a duration such as 90s, 10m or 1h30m.")
    return total


def device(value: Any) -> str:
    word = str(value).strip().lower()
    if not re.fullmatch(r"auto|cpu|mps|cuda(:\d+)?", word):
        raise ValueError("Give auto, cpu, cuda, cuda:N or mps.")
    return word
