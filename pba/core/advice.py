"""Turns other exceptions into our errors, each with its remedy."""

import errno
import inspect
import linecache
import os
import re
import sysconfig
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from pba.core.errors import PBAError, RunError, UserCodeError

_REFUSALS = (errno.EACCES, errno.EPERM, errno.EROFS, errno.ENOTDIR, errno.EISDIR, errno.EEXIST)
_NO_MEMORY = (
    "out of memory",
    "can't allocate",
    "not enough memory",
    "alloc_failed",
    "allocation_failed",
)


@contextmanager
def user_code(what: str, remedy: str = "") -> Iterator[None]:
    """Report a failure as one message, with the last line of the user's that led to it.

    `remedy` is for when no line is theirs.
    """
    try:
        yield
    except Exception as error:
        if explain(error) or is_device_fault(error):
            raise
        message = f"{what} failed: {type(error).__name__}: {str(error)[:500].rstrip('.')}."
        remedy = their_line(error) or remedy
        raise UserCodeError(f"{message} {remedy}".replace(" \n", "\n").rstrip()) from error


def is_device_fault(error: BaseException) -> bool:
    """Whether it is torch's error for a GPU that this process can no longer use."""
    return type(error).__name__ == "AcceleratorError"


def their_line(error: BaseException) -> str:
    """Points at the last line of the user's that led to the error, if there is one."""
    for frame in reversed(traceback.extract_tb(error.__traceback__)):
        if is_users_file(frame.filename):
            return pointing_at(frame.filename, frame.lineno or 0)
    return ""


def first_line_of(function: Any) -> str:
    code = getattr(inspect.unwrap(getattr(function, "func", function)), "__code__", None)
    return pointing_at(code.co_filename, code.co_firstlineno) if code else ""


def pointing_at(file: str, number: int) -> str:
    """The line with which a message about the user's code ends."""
    return f"\n  {file}, line {number}: {linecache.getline(file, number).strip()}".rstrip(": ")


def is_users_file(file: str) -> bool:
    libraries = [sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib")]
    ours = os.path.join(Path(__file__).parents[1], "")
    return not file.startswith((*libraries, "<frozen", ours))


def explain(error: BaseException, command: str = "search") -> PBAError | None:
    """Turn a failure that has a known remedy into advice. Anything else gives None."""
    if isinstance(error, PBAError):
        return error
    text = str(error).lower()
    full = isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
    if full or "no space left on device" in text:
        filename = getattr(error, "filename", None)
        where = f" (writing {filename})" if filename else ""
        return RunError(
            f"The disk is full{where}. Free some space, then run the same command again to resume."
        )
    if isinstance(error, MemoryError) or any(words in text for words in _NO_MEMORY):
        return RunError(f"Out of memory. {_memory_remedy(command)}.")
    if "no usable temporary directory" in text:
        return RunError("No temporary folder can be written to. Free some space, or set TMPDIR.")
    if isinstance(error, OSError) and error.errno in _REFUSALS and error.filename:
        return PBAError(f"Cannot use {error.filename}: {error.strerror}. Give another path.")
    return None


def cause_in(report: str) -> str:
    """The line of a traceback that names the error. CUDA's end in stock hints."""
    lines = report.strip().split("\n")
    named = [line for line in lines if re.match(r"[\w.]*(Error|Exception)\b", line)]
    return (named or lines)[-1]


def _memory_remedy(command: str) -> str:
    smaller = "start a new run with a smaller --batch-size, --image-size or --model"
    if command in ("search", "compare"):
        return f"Lower --concurrency and run the command again to resume, or {smaller}"
    if command in ("screen", "train"):
        return f"Free some, or {smaller}"
    return "Free some, or give smaller images"


@contextmanager
def with_advice(command: str) -> Iterator[None]:
    """Re-raise a full disk, exhausted memory or a refused path as advice."""
    try:
        yield
    except Exception as error:
        advice = explain(error, command)
        if advice is None or advice is error:
            raise
        raise advice from error
