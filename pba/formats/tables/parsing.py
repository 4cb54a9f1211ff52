"""Reads a table of images, CSV as spreadsheets save it or JSON Lines, into rows of text."""

import csv
import json
import re
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

from pba.core.errors import PBAError
from pba.core.files import MEGABYTE, read_text
from pba.core.wording import brief, listing
from pba.formats.labels import CLASS_COLUMNS, column_word
from pba.formats.tree import SUFFIXES, VOLUME_SUFFIXES, VOLUMES_NEED_A_PROGRAM, names_image

TABLE_SUFFIXES = (".csv", ".tsv", ".jsonl")
PATH_COLUMNS = ("path", "filepath", "imagepath", "filename", "file", "image")
ID_COLUMN = re.compile(r"(image|img|file|photo|picture)?(id|idcode|name|file|filename|path|s)?")
_MAX_BYTES = 2000 * MEGABYTE
_HEADER_WITHIN = 50
_LONGEST_HEADER = 2_000_000  # characters
_NO_TABLES = {
    " ".join(VOLUME_SUFFIXES): f"a volume. {VOLUMES_NEED_A_PROGRAM.rstrip('.')}",
    ".xlsx .xlsm .xls .ods .numbers": "a workbook. Save its sheet as CSV",
    ".zip .tar .gz .tgz .bz2 .xz .7z .rar": "an archive. Unpack it, and give the folder",
    ".parquet .arrow .feather": "a binary table. Save it as CSV, with the images as files",
    ".json": "JSON, but not COCO's. Give a CSV, or JSON Lines with one image on each line",
    " ".join(SUFFIXES): "one image. Give the folder that holds all of them",
}
_DELIMITERS = ",;\t|"
_NO_HEADER = (0, 0, 0)


class _Line(NamedTuple):
    """One line, as one delimiter splits it."""

    line: int
    delimiter: str
    cells: list[str]


class Table:
    """`sample` is the first few rows, by which the meaning of a column can be told."""

    def __init__(self, path: Path, path_column: str | None = None) -> None:
        self.path = path
        self.delimiter = ","
        self._path_column = path_column
        for suffixes, what in _NO_TABLES.items():
            if path.name.lower().endswith(tuple(suffixes.split())):
                raise PBAError(f"{path} is {what}.")
        self._text = read_text(path, "manifest", _MAX_BYTES)
        self._header_line = 0
        self._quoting: Any = csv.QUOTE_MINIMAL
        self._is_json = path.suffix.lower() in (".jsonl", ".ndjson")
        if self._is_json:
            self.header = list(dict.fromkeys(key for _, row in self._objects() for key in row))
        else:
            self.header = self._find_header()
            self._check_quotes()
        self.sample = [cells for _, cells in islice(self.rows(), _HEADER_WITHIN)]

    def rows(self) -> Iterator[tuple[int, list[str]]]:
        """Each row that holds anything, with its line's number and a cell for every column."""
        if self._is_json:
            for line, row in self._objects():
                yield line, [_as_cell(row.get(key)) for key in self.header]
            return
        lines = islice(self._lines(), self._header_line, None)
        reader = _reader(lines, self.delimiter, quoting=self._quoting)
        try:
            for raw in reader:
                line = self._header_line + reader.line_num
                cells = list(map(_plain, raw))
                if not any(cells) or cells == self.header or _is_comment(cells):
                    continue
                if any(cells[len(self.header) :]):
                    raise PBAError(self.mismatch(line))
                padded = cells + [""] * len(self.header)
                yield line, padded[: len(self.header)]
        except csv.Error as error:
            raise PBAError(
                f"{self.path} is not a valid CSV file: {error}. Check its quotes."
            ) from None

    def named(self, columns: Iterable[int], most: int = 5) -> str:
        """The names of some columns, for a message."""
        return listing([repr(self.header[column]) for column in columns], most)

    def mismatch(self, line: int) -> str:
        return (
            f"{self.path}, line {line}: the cells do not match the header. Close any open "
            f"quote, and quote cells that hold {self.delimiter!r}."
        )

    def _check_quotes(self) -> None:
        """No program that quotes cells writes on after a closing quote. Many TSVs never quote."""
        if '"' not in self._text:
            return
        padding = re.compile(f'" +(?={re.escape(self.delimiter)}|$)')
        lines = (padding.sub('"', line) for line in islice(self._lines(), self._header_line, None))
        reader = _reader(lines, self.delimiter, strict=True)
        try:
            deque(reader, maxlen=0)
        except csv.Error as error:
            if self.delimiter == "\t":
                self._quoting = csv.QUOTE_NONE
            elif "expected after" in str(error):
                raise PBAError(
                    f"{self.path}, line {self._header_line + reader.line_num}: a cell goes on "
                    'after its closing quote. Quote all of it, and double the quotes within: ""'
                ) from None

    def _lines(self) -> Iterator[str]:
        return (line[0] for line in re.finditer(".*\n|.+", self._text))

    def _objects(self) -> Iterator[tuple[int, dict[str, Any]]]:
        for number, line in enumerate(self._lines(), 1):
            try:
                row = json.loads(line) if line.strip() else None
            except (ValueError, RecursionError):
                row = line
            if isinstance(row, dict):
                yield number, row
            elif row is not None:
                raise PBAError(f"{self.path}, line {number} is no JSON object: {brief(line)}.")

    def _find_header(self) -> list[str]:
        """Read past any title rows. The separator is the one that makes a row a header."""
        readings = []
        for number, line in enumerate(islice(self._lines(), _HEADER_WITHIN), 1):
            for delimiter in _DELIMITERS:
                raw: list[str] = []
                with suppress(csv.Error):  # with the wrong delimiter, a cell may be too long
                    raw = next(_reader([line[:_LONGEST_HEADER]], delimiter), [])
                readings.append(_Line(number, delimiter, list(map(_plain, raw))))

        best = max(readings, key=lambda each: self._merit(each, readings), default=None)
        if best is None or self._merit(best, readings) == _NO_HEADER:
            first_line = readings[: len(_DELIMITERS)]
            first = max((reading.cells for reading in first_line), key=len, default=[])
            raise PBAError(
                f"{self.path} has no header that names a column of images. Its first row has "
                f"{listing(list(map(brief, first)), 20) or 'nothing'}. Start it with a line "
                "such as path,label, or name that column with --path-column."
            )
        if len(next(islice(self._lines(), best.line - 1, None))) > _LONGEST_HEADER:
            raise PBAError(
                f"The header of {self.path} is too long: the limit is {_LONGEST_HEADER:,} "
                "characters. List each image's tags in one column."
            )
        self._header_line = best.line
        self.delimiter = best.delimiter
        return best.cells

    def _merit(self, reading: _Line, readings: list[_Line]) -> tuple[int, int, int]:
        """How much it looks like the header: a grade, and then two numbers that break ties."""
        cells = reading.cells
        if not any(map(column_word, cells)) or any(map(names_image, cells)):
            return _NO_HEADER
        # image1,class2 is a row, however it sounds.
        words = {column_word(cell) for cell in cells if not re.search(r"\d", cell)} - {""}
        if words & set(PATH_COLUMNS) and words & set(CLASS_COLUMNS):
            return 3, -reading.line, 0
        is_named = any(map(ID_COLUMN.fullmatch, words)) or self._path_column in cells
        below = _cells_below(reading, readings)
        if not is_named and not any(map(names_image, below)):
            return _NO_HEADER
        filled = [cell for cell in cells if cell]
        if len(filled) > 1 and len(below) > 1:
            return 2, -reading.line, len(cells)
        return 1, reading.line, len(cells)  # a single cell may be a title, so the last one wins


def _cells_below(reading: _Line, readings: list[_Line]) -> list[str]:
    """The cells of the next line that holds anything."""
    for other in readings:
        if other.line > reading.line and other.delimiter == reading.delimiter and any(other.cells):
            return other.cells
    return []


def _is_comment(cells: list[str]) -> bool:
    return cells[0].startswith("#") and not names_image(cells[0]) and not any(cells[1:])


def is_table(path: Path) -> bool:
    """Whether the file is a table, or is meant as one, like a workbook."""
    meant = (*TABLE_SUFFIXES, ".txt", *" ".join(_NO_TABLES).split())
    return path.suffix.lower() in meant and not names_image(path.name)


def _plain(cell: str) -> str:
    """A cell without padding, and without the apostrophe that keeps it from being a formula."""
    cell = cell.strip()
    return cell[1:] if cell.startswith(("'=", "'+", "'-", "'@")) else cell


def _reader(lines: Any, delimiter: str, **dialect: Any) -> Any:
    return csv.reader(lines, delimiter=delimiter, skipinitialspace=delimiter != "\t", **dialect)


def _as_cell(value: Any) -> str:
    if value is None:
        return ""
    if isinstance(value, str):
        return value.strip()
    return json.dumps(value, ensure_ascii=False)
