"""Parts of messages: a likely meaning, a short quotation, a list, a count."""

import difflib
from collections.abc import Iterable, Sequence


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


def listing(names: Sequence[str], most: int = 5) -> str:
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(names[:most]) + more


def printable(text: str) -> str:
    """Escape what a file name may hold but a terminal or a UTF-8 page must not."""
    return "".join(
        c if c.isprintable() or c == "\n" else c.encode("unicode_escape").decode() for c in text
    )


def counted(count: int, noun: str) -> str:
    ending = "" if count == 1 else "s"
    return f"{count:,} {noun}{ending}"


def duration(seconds: float) -> str:
    if seconds < 90:
        return f"{seconds:.0f} s"
    if seconds < 5400:
        return f"{seconds / 60:.0f} min"
    return f"{seconds / 3600:.1f} h"


def shown_error(error: float, is_share: bool, decimals: int = 1) -> str:
    return f"{error:.{decimals}%}" if is_share else f"{error:.4g}"


def in_a_row(parts: Sequence[str]) -> str:
    """As in "a, b and c"."""
    if len(parts) == 1:
        return parts[0]
    return f"{', '.join(parts[:-1])} and {parts[-1]}"
