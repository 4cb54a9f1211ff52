"""Indexes a CSV of `path,label` with optional `split` and `group`, as spreadsheets save it."""

import csv
import os
import re
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from pba.data.index.entries import SPLITS, TRAIN, Index, IndexBuilder, Skipped, split_named
from pba.data.index.sources import Files
from pba.errors import PBAError, brief, suggest
from pba.files import MEGABYTE, read_text

_MAX_BYTES = 2000 * MEGABYTE
_HEADER_WITHIN = 50
_COLUMNS = {
    "path": ("path", "filepath", "imagepath", "filename", "file", "image"),
    "label": ("label", "class", "classname", "category"),
    "split": ("split", "subset"),
    "group": ("group",),
}


def index_manifest(path: Path) -> Index:
    text = read_text(path, "manifest", _MAX_BYTES)
    try:
        return _read(path, (line[0] for line in re.finditer(".*\n|.+", text)))
    except csv.Error as error:
        raise PBAError(f"{path} is not a valid CSV file: {error}. Check its quotes.") from None


def _read(path: Path, lines: Iterator[str]) -> Index:
    builder, files = IndexBuilder(), Files(str(path.absolute().parent))
    split_of_group: dict[str, int] = {}
    header_line, delimiter, header = _find_header(lines, path)
    columns = _columns(header)
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=delimiter != "\t")
    for cells in reader:
        line = header_line + reader.line_num
        row = {name: cells[i].strip() for name, i in columns.items() if i < len(cells)}
        image, label, group = (row.get(name, "") for name in ("path", "label", "group"))
        if not (image or label) or cells == header or (image[:1] == "#" and not label):
            continue
        if any("\n" in cell for cell in row.values()) or any(map(str.strip, cells[len(header) :])):
            raise PBAError(
                f"{path}, line {line}: the cells do not match the header. Close any open "
                f"quote, and quote cells that hold {delimiter!r}."
            )
        if not (image and label):
            missing = "label" if image else "path"
            builder.skipped.append(Skipped(image or str(path), f"line {line} has no {missing}"))
            continue
        split = split_named(row["split"]) if row.get("split") else TRAIN
        if split is None:
            raise PBAError(
                f"{path}, line {line}: unknown split {brief(row['split'])}. "
                f"{suggest(row['split'], SPLITS)}"
            )
        if group and split_of_group.setdefault(group, split) != split:
            raise PBAError(
                f"{path}, line {line}: group {brief(group)} is in both {SPLITS[split]} and "
                f"{SPLITS[split_of_group[group]]}. Put it in one, or drop the split column."
            )
        if "\\" in image and not os.path.exists(os.path.join(files.root, image)):
            image = image.replace("\\", "/")
        files.append(image)
        builder.add(label, split, group)
    if not len(files):
        raise PBAError(f"{path} lists no image with a label below its header.")
    return builder.finish(files)


def _find_header(lines: Iterator[str], path: Path) -> tuple[int, str, list[str]]:
    """Read past any title rows. The separator is the one that makes a row a header."""
    for number, line in enumerate(islice(lines, _HEADER_WITHIN), 1):
        for delimiter in ",;\t|":
            cells = next(
                csv.reader(
                    [line[:100_000]], delimiter=delimiter, skipinitialspace=delimiter != "\t"
                )
            )
            if {"path", "label"} <= _columns(cells).keys():
                return number, delimiter, cells
    raise PBAError(
        f"{path} has no header with the columns path and label. DATA is a folder of class folders, "
        "or a CSV that starts with path,label (and optionally split and group)."
    )


def _columns(header: list[str]) -> dict[str, int]:
    words = ["".join(filter(str.isalpha, cell)).lower() for cell in header]
    return {
        name: found[0]
        for name, aliases in _COLUMNS.items()
        if (found := [words.index(alias) for alias in aliases if alias in words])
    }
