"""Labels as the data spells them, before a task gives them a meaning."""

import math
import re
from typing import NamedTuple

import numpy as np

SEPARATOR = "\x1f"  # between the cells of a label that spans several columns
NO_LABEL = -1
# The names of columns, as `column_word` gives them.
CLASS_COLUMNS = ("label", "class", "classname", "category")
TEXT_COLUMNS = ("text", "transcription", "transcript", "word")
TAG_COLUMNS = ("tags", "tag")
_MISSING = re.compile(r"|n/?a|nan|null|none|-+|\?|#[a-z0-9/]+[!?]|#n/?[av]", re.IGNORECASE)
_TRUTHS = {"true": 1.0, "yes": 1.0, "false": 0.0, "no": 0.0}


class Labels(NamedTuple):
    """Image n has the label `values[numbers[n]]`, or none if that number is NO_LABEL."""

    columns: list[str]  # empty where labels come from folders
    values: list[str]
    numbers: np.ndarray
    separator: str = ""  # between tags, if the user gave it
    known: tuple[str, ...] = ()  # the names of a model that is to be scored on these labels

    def cells(self) -> list[list[str]]:
        return [value.split(SEPARATOR) for value in self.values]

    def table(self) -> np.ndarray:
        """Each value's cells as numbers. An empty one gives NaN, and any other text infinity."""
        rows = [[as_number(cell) for cell in cells] for cells in self.cells()]
        return np.array(rows, float).reshape(len(rows), max(1, len(self.columns)))

    def flags(self) -> np.ndarray | None:
        """The table, if it holds only 0 and 1, or only -1 and 1. In a table of nothing but 1, an
        empty cell is a 0.
        """
        table = self.table()
        if not (table == 0).any():
            table[table == -1] = 0
        if not np.isin(table[~np.isnan(table)], (0, 1)).all():
            return None
        return table if (table == 0).any() else np.nan_to_num(table)

    def spread(self, rows: np.ndarray, blank: float) -> np.ndarray:
        """Turn a row for each value into a row for each image."""
        blank_row = np.full((1, *rows.shape[1:]), blank, rows.dtype)
        return np.concatenate([rows, blank_row])[self.numbers]  # NO_LABEL picks the last row

    def of(self, images: np.ndarray) -> "Labels":
        """The labels of the marked images alone, without such rows as a spreadsheet's totals."""
        kept = np.setdiff1d(self.numbers[images], NO_LABEL)
        is_kept = images & (self.numbers != NO_LABEL)
        numbers = np.where(is_kept, kept.searchsorted(self.numbers), NO_LABEL)
        return self._replace(values=[self.values[number] for number in kept], numbers=numbers)

    def used(self, images: np.ndarray) -> list[str]:
        return [self.values[n] for n in np.unique(self.numbers[images]) if n != NO_LABEL]


def column_word(name: str) -> str:
    """The letters of a column's name, in lower case."""
    return "".join(filter(str.isalpha, name)).lower()


def is_missing(cell: str) -> bool:
    return bool(_MISSING.fullmatch(cell))


def is_number(cell: str) -> bool:
    """Whether the cell holds a number, or is empty."""
    return not math.isinf(as_number(cell))


def plain_number(text: str) -> str:
    """A whole number that pandas or NumPy wrote as a float, as digits. Other text is unchanged."""
    if re.fullmatch(r"(0|[1-9]\d*)\.0*|\d\.\d+[eE]\+(0\d|1[0-4])", text) and float(text) % 1 == 0:
        return text.partition(".")[0] if "+" not in text else str(int(float(text)))
    return text


def as_number(cell: str) -> float:
    if cell.isdecimal():
        return float(cell)
    if is_missing(cell):
        return math.nan
    plain = cell.replace("\u2212", "-").replace(",", ".")
    if re.fullmatch(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?", plain):
        return float(plain)
    return _TRUTHS.get(cell.lower(), math.inf)
