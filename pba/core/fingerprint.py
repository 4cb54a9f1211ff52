"""A digest of the user's function, by which a run notices that it was edited.

It covers the function, and the user's functions, classes and constants that it refers to. The
rest of its file may change, as a script's or a notebook's does from one step to the next.
"""

import inspect
import re
from argparse import Namespace
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import is_dataclass
from functools import partial
from pathlib import PurePath
from types import CodeType, FunctionType, ModuleType
from typing import Any

from pba.core.advice import is_users_file
from pba.core.files import short_digest

_CONSTANTS = (bool, int, float, str, PurePath)
# As in the name of a folder for logs, which is another at each start.
_TIME_STAMP = re.compile(r"(?<![.\d])\d{2,}([-_: T]?\d\d){4,}(\.\d+)?")


def fingerprint(function: Any) -> str:
    text = "\n".join(_parts(function, {}))
    return f"{short_digest(text.encode(errors='replace')):016x}"


def _parts(value: Any, seen: dict[int, Any]) -> Iterator[str]:
    """Lists and dicts are left out, since a program may fill them as it runs."""
    if isinstance(value, _CONSTANTS):
        yield _TIME_STAMP.sub("", repr(value))
        return
    if id(value) in seen:
        return
    seen[id(value)] = value
    if isinstance(value, FunctionType) and is_users_file(value.__code__.co_filename):
        yield _source(value.__code__)
    for inner in _referred_to(value):
        yield from _parts(inner, seen)


def _source(code: CodeType) -> str:
    with suppress(OSError):
        return inspect.getsource(code)
    return code.co_code.hex()


def _referred_to(value: Any) -> list[Any]:
    if isinstance(value, tuple):
        return list(value)
    if isinstance(value, partial):
        return [value.func, *value.args, *value.keywords.items()]
    if isinstance(value, FunctionType) and is_users_file(value.__code__.co_filename):
        return _used_by(value)
    if inspect.ismethod(value):
        return [type(value.__self__)]
    if isinstance(value, type):
        return [each for each in vars(value).values() if isinstance(each, FunctionType)]
    if isinstance(value, Namespace) or is_dataclass(value):
        return list(getattr(value, "__dict__", {}).values())
    return [value.__wrapped__] if "__wrapped__" in getattr(value, "__dict__", ()) else []


def _used_by(function: FunctionType) -> list[Any]:
    names = list(_names_in(function.__code__))
    found = [function.__globals__[name] for name in names if name in function.__globals__]
    for module in [each for each in found if isinstance(each, ModuleType)]:
        if is_users_file(getattr(module, "__file__", None) or "<frozen>"):
            found += [vars(module)[name] for name in names if name in vars(module)]
    for cell in function.__closure__ or ():
        with suppress(ValueError):  # it is still empty
            found.append(cell.cell_contents)
    return [*found, *(function.__defaults__ or ())]


def _names_in(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names_in(constant)
