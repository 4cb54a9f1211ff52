"""Errors that are shown to the user as one message, without a traceback."""

import difflib
import errno
from collections.abc import Iterable, Iterator
from contextlib import contextmanager


class PBAError(Exception):
    """Something the user can mend. The message names the file or setting and the remedy."""

    exit_status = 2


class RunError(PBAError):
    """A run failed for a reason other than its input, such as a full disk."""

    exit_status = 1


def suggest(word: object, known: Iterable[str]) -> str:
    """Return a sentence that points from a misspelt `word` to the `known` ones."""
    by_lower = {name.lower(): name for name in known}
    close = difflib.get_close_matches(str(word).lower(), by_lower, n=1)
    if close:
        return f"Did you mean {by_lower[close[0]]!r}?"
    return f"Choose from: {', '.join(by_lower.values())}."


def brief(value: object) -> str:
    """A repr that is short enough to quote in a message."""
    text = repr(value)
    return text if len(text) <= 60 else text[:57] + "..."


def listing(names: list[str], most: int = 5) -> str:
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(names[:most]) + more


def explain(error: BaseException) -> PBAError | None:
    """Turn a failure that has a known remedy into advice. Anything else gives None."""
    if isinstance(error, PBAError):
        return error
    text = str(error).lower()
    full = isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
    if full or "no space left on device" in text:
        where = getattr(error, "filename", None)
        return RunError(
            f"The disk is full{f' (writing {where})' if where else ''}. "
            "Free some space, then run the same command again to resume."
        )
    if isinstance(error, MemoryError) or "out of memory" in text or "can't allocate" in text:
        return RunError(
            "Out of memory. Lower --concurrency and run the command again to resume, or start a "
            "new run with a smaller --batch-size, --image-size or --model."
        )
    return None


@contextmanager
def with_advice() -> Iterator[None]:
    """Re-raise a full disk or exhausted memory as advice."""
    try:
        yield
    except Exception as error:
        advice = explain(error)
        if advice is None or advice is error:
            raise
        raise advice from error
