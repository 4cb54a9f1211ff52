"""Parts of messages: a likely meaning, a short quotation, a list."""

import difflib
from collections.abc import Iterable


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
