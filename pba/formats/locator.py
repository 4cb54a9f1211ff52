"""Finds the file that a cell of a table means."""

import os
import unicodedata
from collections import defaultdict
from functools import cached_property
from pathlib import Path

from pba.core.errors import PBAError
from pba.core.wording import listing
from pba.formats.index import canonical
from pba.formats.split_names import split_in_name
from pba.formats.tree import Tree


class Locator:
    """A cell is a path from the table's folder. Where the `examples` are not, the images below that
    folder are searched, since tables often leave out the subfolder or the suffix.
    """

    def __init__(self, table: Path, examples: list[str], prefers: str = "") -> None:
        self._table = table
        self._folder = str(table.absolute().parent)
        self._prefers = prefers
        direct = sum(self._as_written(cell) is not None for cell in examples)
        self._searches = 2 * direct < len(examples)

    def find(self, cell: str, split: int | None) -> str:
        """From the table's folder. What cannot be found stays as written."""
        if not self._searches and cell.isascii() and "\\" not in cell:
            return cell
        path = self._as_written(cell)
        if path is not None:
            return path
        if not self._searches:
            return cell.replace("\\", "/")
        return self._search(cell, split)

    def _search(self, cell: str, split: int | None) -> str:
        tail = _plain("/" + cell.replace("\\", "/").removeprefix("./"))
        name = tail.rpartition("/")[2]
        found = [path for path in self._by_name.get(name, ()) if _ends_with(path, tail)]
        # Kaggle numbers the images of train/ and of test/ alike.
        in_split = [path for path in found if split in (_split_of(path), None)]
        if in_split:
            found = in_split
        wants_mask = self._prefers == "masks"
        preferred = [path for path in found if ("mask" in path.lower()) == wants_mask]
        if preferred:
            found = preferred
        if len(found) > 1:
            raise PBAError(
                f"In {self._table}, {cell!r} could mean {listing(found)}. Write the folder and the "
                "suffix in that column."
            )
        return found[0] if found else cell

    def _as_written(self, cell: str) -> str | None:
        for path in dict.fromkeys((cell, cell.replace("\\", "/"))):
            forms = [path]
            if not path.isascii():
                forms += [unicodedata.normalize("NFC", path), unicodedata.normalize("NFD", path)]
            for form in forms:
                if os.path.isfile(os.path.join(self._folder, form)):
                    return form
        return None

    @cached_property
    def _by_name(self) -> dict[str, list[str]]:
        paths = defaultdict(list)
        for path in Tree(Path(self._folder)).images():
            name = _plain(os.path.basename(path))
            for key in (name, os.path.splitext(name)[0]):
                paths[key].append(path)
        return paths


def _plain(path: str) -> str:
    return canonical(path).casefold().replace(os.sep, "/")


def _ends_with(path: str, tail: str) -> bool:
    """With its suffix or without."""
    forms = (path, os.path.splitext(path)[0])
    return any(_plain("/" + form).endswith(tail) for form in forms)


def _split_of(path: str) -> int | None:
    for folder in Path(path).parts[:-1]:
        found = split_in_name(folder)
        if found:
            return found[0]
    return None
