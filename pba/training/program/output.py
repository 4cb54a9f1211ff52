"""Sends a program's output to a log, that of its libraries and its loader's workers included."""

import os
import sys
import traceback
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from pathlib import Path
from typing import Any

LOGS = "logs"  # in the run folder


@contextmanager
def logged_to(path: Path, heading: str) -> Iterator[None]:
    """Only for a worker process, since it takes over the process's own output."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("a", 1, encoding="utf-8", errors="backslashreplace") as log:
        log.write(f"--- {heading}\n")

        def show(message: Any, category: Any, file: str, line: int, *others: Any) -> None:
            log.write(warnings.formatwarning(message, category, file, line))

        with (
            _descriptor_to(1, log.fileno()),
            _descriptor_to(2, log.fileno()),
            _own_streams(),
            warnings.catch_warnings(),
        ):
            warnings.showwarning = show  # type: ignore[assignment]
            try:
                yield
            except Exception:
                traceback.print_exc(file=log)
                raise


@contextmanager
def _descriptor_to(number: int, target: int) -> Iterator[None]:
    usual = os.dup(number)
    os.dup2(target, number)
    try:
        yield
    finally:
        os.dup2(usual, number)
        os.close(usual)


@contextmanager
def _own_streams() -> Iterator[None]:
    """A handler that a program sets up keeps its stream, which thus follows to the next log."""
    assert sys.__stdout__
    assert sys.__stderr__
    with redirect_stdout(sys.__stdout__), redirect_stderr(sys.__stderr__):
        try:
            yield
        finally:
            sys.stdout.flush()
            sys.stderr.flush()
