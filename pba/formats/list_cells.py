"""Lists in the cells of a table, as JSON, pandas and NumPy write them."""

import ast
import io
import json
import re
import tokenize
from collections.abc import Iterable
from contextlib import suppress

_BRACKETED = re.compile(r"\[(.*)\]|\((.*)\)|\{(.*)\}", re.DOTALL)
_CONTAINER = re.compile(r"(?:array|tensor|list|frozenset)\((.*[\]}])(?:,\s*dtype=.*)?\)", re.DOTALL)
_SCALAR = re.compile(r"np\.\w+\(([^()]*)\)")  # such as np.int64(3)
_NESTED = re.compile(r"[\[(]\s*(array\()?[\[({]|\{\s*(\"[^\"]*\"|'[^']*')\s*:")
_NUMBERS = re.compile(r"[-+\d.e\s]*|(\s*(True|False))*")


def listed(cell: str) -> list[str] | None:
    """The items as text, or None if the cell is no list."""
    if not cell.endswith(("]", ")", "}")):
        return None
    contained = _CONTAINER.fullmatch(cell)
    if contained:
        cell = contained[1]
    bracketed = _BRACKETED.fullmatch("[]" if cell == "set()" else cell)
    if not bracketed:
        return None
    with suppress(ValueError, RecursionError):
        items = json.loads(cell)
        if isinstance(items, list):
            return _filled(str(item) for item in items if item is not None)
    inner = "".join(bracketed.groups(""))
    if re.match(r"\s*(np\.str_\(|u)?['\"]", inner):
        with suppress(tokenize.TokenError, SyntaxError, ValueError):
            return _strings(cell)
    inner = _SCALAR.sub(r"\1", inner)
    if "," in inner:
        return _filled(item.strip(" \n'\"") for item in inner.split(","))
    if not cell.startswith("[") and inner:
        return None  # a name such as (other)
    return inner.split() if _NUMBERS.fullmatch(inner) else _filled([inner])


def _filled(items: Iterable[str]) -> list[str]:
    """Without blanks, as which Python writes None and pandas nan."""
    return [item for item in map(str.strip, items) if item not in ("", "None", "nan", "<NA>")]


def is_nested(cell: str) -> bool:
    """Whether it holds a dict, or lists within a list, as several boxes or points are written."""
    return bool(_NESTED.match(cell))


def _strings(cell: str) -> list[str]:
    """A list's strings, token by token: NumPy leaves out the commas, so Python would join them."""
    tokens = tokenize.generate_tokens(io.StringIO(cell).readline)
    found = [ast.literal_eval(each.string) for each in tokens if each.type == tokenize.STRING]
    return _filled(map(str, found))
