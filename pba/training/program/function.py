"""The user's function, and the surroundings in which it is called."""

import inspect
import linecache
import os
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import chdir, contextmanager, nullcontext
from dataclasses import dataclass, field
from typing import Any

import torch

from pba.core.advice import first_line_of, is_users_file, their_line, user_code
from pba.core.errors import PBAError, RunError, UserCodeError
from pba.core.importing import imported, name_of


class Mistake(PBAError):
    """A mistake in a program, whose message already points at its line."""


def _notebook_cells() -> dict[str, Any]:
    """Source that lies in no file. Another process needs it to check and to quote a line."""
    in_memory = {name: entry for name, entry in linecache.cache.items() if entry[1:2] == (None,)}
    return {name: entry for name, entry in in_memory.items() if is_users_file(name)}


@dataclass(frozen=True)
class Program:
    given: Any  # a function, or its name as package.module:function
    operations: Sequence[Any] = ()  # the user's, as they were given
    device: str = "cpu"
    threads: int | None = None
    folder: str = field(default_factory=os.getcwd)  # which its relative paths start from
    arguments: tuple[str, ...] = field(default_factory=lambda: tuple(sys.argv))
    cells: dict[str, Any] = field(default_factory=_notebook_cells)

    def __str__(self) -> str:
        return self.given if isinstance(self.given, str) else name_of(self.given)

    def function(self) -> Callable[..., Any]:
        found = self.given
        if isinstance(found, str):
            with self._as_if_run_alone(), self._errors_as_theirs():
                found = imported(found, "--program")
        try:
            inspect.signature(found).bind("trial")
        except (TypeError, ValueError):
            raise PBAError(f"--program {self} must be a function of one argument, trial.") from None
        return found

    def call(self, trial: Any) -> None:
        function = self.function()
        linecache.cache.update(self.cells)
        with self._as_if_run_alone(), self._on_its_device(), self._errors_as_theirs():
            function(trial)

    def mistake(self, message: str) -> Mistake:
        """A mistake that points at the function's first line."""
        return Mistake(f"--program {self} {message}{first_line_of(self.function())}")

    @contextmanager
    def _as_if_run_alone(self) -> Iterator[None]:
        """A program that parses its own flags must not meet ours, or those of a worker."""
        arguments = sys.argv
        sys.argv = [self.given] if isinstance(self.given, str) else list(self.arguments)
        try:
            with chdir(self.folder) if os.path.isdir(self.folder) else nullcontext():
                yield
        finally:
            sys.argv = arguments

    @contextmanager
    def _on_its_device(self) -> Iterator[None]:
        threads = torch.get_num_threads()
        torch.set_num_threads(self.threads or threads)
        try:
            with torch.cuda.device(self.device if self.device.startswith("cuda:") else -1):
                yield
        finally:
            torch.set_num_threads(threads)

    @contextmanager
    def _errors_as_theirs(self) -> Iterator[None]:
        try:
            with user_code(f"--program {self}"):
                yield
        except (Mistake, RunError, UserCodeError):
            raise
        except PBAError as error:
            error.args = (f"{error}{their_line(error)}",)
            raise
        except SystemExit as error:
            if isinstance(error.__context__, KeyboardInterrupt):  # as Lightning ends on Ctrl-C
                raise error.__context__ from None
            message = f"--program {self} exited ({error.code}). It must return instead."
            raise UserCodeError(message + their_line(error)) from None
