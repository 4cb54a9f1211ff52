"""Numbered images: files named by a flat list of paths, or the samples of map-style datasets."""

import os
from array import array
from collections.abc import Iterable, Sequence
from typing import Any

from pba.errors import PBAError


class Files:
    """Paths in two flat buffers: no object for each image, so forked workers copy nothing."""

    def __init__(self, root: str = "", paths: Iterable[str] = ()) -> None:
        self.root = root
        self._bytes = bytearray()
        self._ends = array("q", [0])
        for path in paths:
            self.append(path)

    def append(self, path: str) -> None:
        """`path` is absolute, or relative to the root."""
        self._bytes += os.fsencode(path)
        self._ends.append(len(self._bytes))

    def __len__(self) -> int:
        return len(self._ends) - 1

    def name(self, row: int) -> str:
        relative = bytes(self._bytes[self._ends[row] : self._ends[row + 1]])
        return os.path.join(self.root, os.fsdecode(relative))


class Samples:
    """Datasets of (image, label), one after the other."""

    root = ""

    def __init__(self, datasets: Sequence[Any]) -> None:
        self._datasets = datasets

    def __len__(self) -> int:
        return sum(map(len, self._datasets))

    def name(self, row: int) -> str:
        return f"dataset[{row}]"

    def sample(self, row: int) -> tuple[Any, Any]:
        for dataset in self._datasets:
            if row < len(dataset):
                break
            row -= len(dataset)
        sample = dataset[row]
        if not isinstance(sample, tuple | list) or len(sample) < 2:
            raise PBAError(f"A dataset must give (image, label), not {type(sample).__name__}.")
        return sample[0], sample[1]


Source = Files | Samples
