"""Ctrl-C and SIGTERM end a command by an exception, raised where it is safe to clean up."""

import os
import signal
import sys
import threading
import time
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from types import FrameType

_IMPORT_PATIENCE_SECONDS = 15
_RETRY_SECONDS = 0.05


class Interrupted(KeyboardInterrupt):
    """Python dies by SIGINT at exit if a plain one, even a caught one, passed through an exec()."""


def raise_on_signals() -> None:
    """Installs a command's handlers. A library call leaves those of its caller alone."""
    first: float | None = None

    def stop(number: int, frame: FrameType | None) -> None:
        nonlocal first
        if first is None:
            first = time.monotonic()
        # An exception inside the import of an extension module can abort the process.
        if not _is_importing(frame) or time.monotonic() > first + _IMPORT_PATIENCE_SECONDS:
            raise Interrupted
        _signal_again()

    def on_dropped(dropped: "sys.UnraisableHookArgs") -> None:
        """Python drops an exception that is raised in a finaliser or a fork hook."""
        if dropped.exc_type is Interrupted:
            _signal_again()
        else:
            sys.__unraisablehook__(dropped)

    sys.unraisablehook = on_dropped
    signal.signal(signal.SIGTERM, stop)
    if signal.getsignal(signal.SIGINT) != signal.SIG_IGN:  # as a shell sets for background jobs
        signal.signal(signal.SIGINT, stop)


@contextmanager
def held_back() -> Iterator[None]:
    """A first signal waits for the end of the block. A second acts at once."""
    is_main = threading.current_thread() is threading.main_thread()
    handlers = {
        int(number): handler
        for number in (signal.SIGINT, signal.SIGTERM)
        if is_main and callable(handler := signal.getsignal(number))
    }
    waiting: list[int] = []

    def hold(number: int, frame: FrameType | None) -> None:
        if waiting:
            waiting.clear()
            handlers[number](number, frame)
        else:
            waiting.append(number)

    for each in handlers:
        signal.signal(each, hold)
    try:
        yield
    finally:
        for each, before in handlers.items():
            signal.signal(each, before)
        if waiting:
            signal.raise_signal(waiting[0])


def _signal_again() -> None:
    # os.kill also ends a sleep, but on Windows it ends the process without any handler.
    send = signal.raise_signal if sys.platform == "win32" else partial(os.kill, os.getpid())
    timer = threading.Timer(_RETRY_SECONDS, send, [signal.SIGTERM])
    timer.daemon = True
    timer.start()


def _is_importing(frame: FrameType | None) -> bool:
    return any(
        each.f_code.co_filename == "<frozen importlib._bootstrap>"
        for each, _ in traceback.walk_stack(frame)
    )
