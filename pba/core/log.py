"""What a command has to say while it works. Only `cli` shows any of it."""

import logging
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar

logger = logging.getLogger("pba")

Update = Callable[..., None]  # update(done, note="")
ProgressBar = Callable[[str, float, float], AbstractContextManager[Update]]
progress_bar: ContextVar[ProgressBar | None] = ContextVar("progress_bar", default=None)


def note(message: str, heading: str = "") -> None:
    logger.info(message, extra={"heading": heading})


def warn(message: str) -> None:
    logger.warning(message)


def progress(title: str, total: float, done: float = 0) -> AbstractContextManager[Update]:
    """Yields `update(done, note)`."""
    bar = progress_bar.get()
    if bar is None:
        return nullcontext(lambda done, note="": None)
    return bar(title, total, done)


@contextmanager
def muted() -> Iterator[None]:
    token = progress_bar.set(None)
    logger.disabled = True
    try:
        yield
    finally:
        logger.disabled = False
        progress_bar.reset(token)
