"""Messages and progress. All of it goes to stderr, which keeps stdout clean for results."""

import shutil
import sys
import textwrap
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib.util import find_spec

_LOG_LINE_SECONDS = 20


def printable(text: str) -> str:
    """Escape what a file name may hold but a terminal or a UTF-8 page must not."""
    return "".join(
        c if c.isprintable() or c == "\n" else c.encode("unicode_escape").decode() for c in text
    )


def say(message: str = "") -> None:
    print(printable(message), file=sys.stderr, flush=True)


def say_under(heading: str, text: str, indent: int) -> None:
    """On a terminal, long text wraps beside its heading. In a log it stays one line."""
    line = f"{heading:{indent}}{text}"
    if sys.stderr.isatty():
        width = max(60, shutil.get_terminal_size().columns)
        line = textwrap.fill(line, width, subsequent_indent=" " * indent)
    say(line)


def warn(message: str) -> None:
    say(f"Warning: {message}")


def counted(count: int, noun: str) -> str:
    ending = "" if count == 1 else "s"
    return f"{count:,} {noun}{ending}"


def duration(seconds: float) -> str:
    if seconds < 90:
        return f"{seconds:.0f} s"
    if seconds < 5400:
        return f"{seconds / 60:.0f} min"
    return f"{seconds / 3600:.1f} h"


@contextmanager
def progress(title: str, total: float, done: float = 0) -> Iterator[Callable[..., None]]:
    """Yield `update(done, note)`: a live bar on a terminal, sparse lines in a log."""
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
