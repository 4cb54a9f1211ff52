"""Messages, tables and progress. They go to stderr, which keeps stdout clean for results."""

import logging
import shutil
import sys
import textwrap
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from importlib.util import find_spec

from pba.core import log
from pba.core.wording import duration, printable

_LOG_LINE_SECONDS = 20
_WIDEST_TABLE = 10_000  # a cell is never cut or wrapped


def say(message: str = "", heading: str = "") -> None:
    """Prints a message. It wraps beside its `heading` on a terminal, but not in a log file."""
    line = heading + message
    if heading and sys.stderr.isatty():
        line = beside(heading, message)
    print(printable(line), file=sys.stderr, flush=True)


def beside(heading: str, text: str) -> str:
    width = max(60, shutil.get_terminal_size().columns)
    return textwrap.fill(heading + text, width, subsequent_indent=" " * len(heading))


def say_next(commands: Mapping[str, str]) -> None:
    for purpose, command in commands.items():
        say(f"{purpose}\n  {command}")


def table(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """A table as plain text. The first column names the row, and the others hold figures."""
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    grid = Table(box=None, pad_edge=False)
    for number, heading in enumerate(headings):
        grid.add_column(Text(printable(heading)), justify="right" if number else "left")
    for row in rows:
        grid.add_row(*(Text(printable(cell)) for cell in row))
    console = Console(width=_WIDEST_TABLE, color_system=None, force_jupyter=False)
    with console.capture() as captured:
        console.print(grid)
    return captured.get().rstrip("\n")


class _Handler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        prefix = "Warning: " if record.levelno >= logging.WARNING else ""
        say(prefix + record.getMessage(), getattr(record, "heading", ""))


@contextmanager
def on_terminal() -> Iterator[None]:
    """Shows the log and the progress of whatever runs inside. It also serves as a decorator."""
    if log.progress_bar.get():  # an outer command already shows them
        yield
        return
    handler = _Handler()
    level = log.logger.level
    propagates = log.logger.propagate
    log.logger.addHandler(handler)
    log.logger.setLevel(logging.INFO)
    log.logger.propagate = False
    token = log.progress_bar.set(_progress_bar)
    try:
        yield
    finally:
        log.progress_bar.reset(token)
        log.logger.propagate = propagates
        log.logger.setLevel(level)
        log.logger.removeHandler(handler)


@contextmanager
def _progress_bar(title: str, total: float, done: float) -> Iterator[log.Update]:
    """A live bar on a terminal, and sparse lines in a log file."""
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn

    console = Console(stderr=True)
    live = bool(find_spec("ipywidgets")) if console.is_jupyter else console.is_terminal
    columns = TextColumn(title), BarColumn(20), TaskProgressColumn()
    note_column = TextColumn("{task.description}", markup=False)
    last_line = time.monotonic()
    # The pace counts from the first update, so that start-up does not inflate the time left.
    first: tuple[float, float] | None = None

    def update(done: float, note: str = "") -> None:
        nonlocal first, last_line
        now = time.monotonic()
        if first is None:
            first = (now, done)
        first_time, first_done = first
        if done > first_done:
            left = (now - first_time) * (total - done) / (done - first_done)
            note = f"{duration(left)} left  {note}"
        bar.update(task, completed=done, description=note)
        if not live and now - last_line > _LOG_LINE_SECONDS:
            last_line = now
            say(f"{title} {done / total:4.0%}  {note}")

    bar = Progress(*columns, note_column, console=console, transient=True, refresh_per_second=2)
    task = bar.add_task("", total=total, completed=int(done))
    if live:
        bar.start()
    try:
        yield update
    finally:
        if live:
            bar.stop()
