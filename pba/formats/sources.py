"""Numbered images: files named by a flat list of paths, or the samples of map-style datasets."""

import os
from array import array
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from pba.augment.call.dataset_samples import Rest, split_sample
from pba.core.advice import user_code
from pba.core.errors import PBAError

LABEL_KEYS = ("label", "labels", "target", "mask", "masks", "text")


class Files:
    """Paths in two flat buffers: no object for each image, so forked workers copy nothing."""

    def __init__(self, root: str = "", paths: Iterable[str] = ()) -> None:
        self.root = root
        self._inside = os.path.join(root, "") if os.path.isabs(root) else ""
        self._bytes = bytearray()
        self._ends = array("q", [0])
        for path in paths:
            self.append(path)

    def append(self, path: str) -> None:
        """`path` is absolute, or relative to the root."""
        self._bytes += os.fsencode(path.removeprefix(self._inside))
        self._ends.append(len(self._bytes))

    def __len__(self) -> int:
        return len(self._ends) - 1

    def mention(self, text: str) -> bool:
        """Whether any path may hold the text."""
        return os.fsencode(text) in self._bytes

    def name(self, row: int) -> str:
        relative = bytes(self._bytes[self._ends[row] : self._ends[row + 1]])
        return os.path.join(self.root, os.fsdecode(relative))


class Samples:
    """Datasets of tuples or dicts, one after the other."""

    root = ""

    def __init__(self, datasets: Sequence[Any], part: str = "") -> None:
        self._datasets = datasets
        self._part = part
        self.stacks = False  # every target is a number, or a tensor of one shape

    def __len__(self) -> int:
        return sum(map(len, self._datasets))

    def name(self, row: int) -> str:
        return f"{self._part}dataset[{row}]"

    def sample(self, row: int) -> tuple[Any, Any]:
        """The image, and all else: a dict's other keys, a pair's second, or a tuple's rest."""
        for dataset in self._datasets:
            if row < len(dataset):
                break
            row -= len(dataset)
        with user_code(f"dataset[{row}]"):
            sample = dataset[row]
        return split_sample(sample)

    def label(self, row: int) -> Any:
        """The one part of the target that a built-in task learns."""
        target = self.sample(row)[1]
        if isinstance(target, Mapping):
            keys = [key for key in LABEL_KEYS if key in target]
            if not keys and len(target) == 1:
                keys = list(target)
            if not keys:
                raise PBAError(
                    f"{self.name(row)} has the keys {list(target)}. Call one of them label, or "
                    "give a pba.Task of your own."
                )
            return target[keys[0]]
        return target[0] if isinstance(target, Rest) else target

    def masks(self) -> "Samples":
        return Samples(self._datasets, "the mask of ")


def joined(first: "Source", second: "Source") -> "Source":
    """The rows of the second follow those of the first."""
    if isinstance(first, Files) and isinstance(second, Files):
        names = [source.name(row) for source in (first, second) for row in range(len(source))]
        inside = os.path.join(first.root, "")
        return Files(first.root, (name.removeprefix(inside) for name in names))
    assert isinstance(first, Samples) and isinstance(second, Samples)
    both = Samples([*first._datasets, *second._datasets], first._part)
    both.stacks = first.stacks and second.stacks
    return both


Source = Files | Samples
