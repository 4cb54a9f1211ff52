"""seen.npz: the split that each image was in, and the marks of those that the run learned from."""

import io
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np

from pba.core.files import write_atomically
from pba.data.catalog import HOME, Catalog
from pba.data.groups import MARKS
from pba.data.splits import UNUSED
from pba.formats.index import SPLITS, TEST, TRAIN, VAL

SEEN_FILE = "seen.npz"
VERSION = 2
AT_HOME = 3  # held out beside a validation split from another site
EARLIER = 4  # seen by the search that found the schedule, or by an earlier attempt
_NUMBERS = {**dict(zip(SPLITS, (TRAIN, VAL, TEST), strict=True)), HOME: AT_HOME}


class SplitRecord(NamedTuple):
    """Each array has a row for each image."""

    digests: np.ndarray
    splits: np.ndarray
    marks: np.ndarray

    @classmethod
    def of(cls, catalog: Catalog) -> Self:
        unused = np.setdiff1d(catalog.all_digests, catalog.digests)
        splits = np.full(len(catalog.digests) + len(unused), UNUSED, np.int8)
        for name, span in catalog.spans.items():
            splits[span] = _NUMBERS[name]
        marks = np.concatenate([catalog.marks, np.zeros(len(unused), MARKS)])
        marks["thumbnail"][splits == TEST] = 0
        return cls(np.concatenate([catalog.digests, unused]), splits, marks)

    def seen(self) -> Self:
        """The images that a model or a schedule was trained or selected on."""
        return self._of(~np.isin(self.splits, (TEST, UNUSED)))

    def trained_on(self) -> Self:
        return self._of(self.splits == TRAIN)

    def with_earlier(self, other: Self | None) -> Self:
        """Adds what another run has seen, and this one has not."""
        if other is None:
            return self
        seen = other.seen()
        seen = seen._of(~np.isin(seen.digests, self.seen().digests))
        seen = seen._replace(splits=np.full_like(seen.splits, EARLIER))
        return type(self)(*map(np.concatenate, zip(self, seen, strict=True)))

    def digests_of(self, split: str) -> np.ndarray:
        return self.digests[self.splits == _NUMBERS[split]]

    def write(self, folder: Path) -> None:
        file = io.BytesIO()
        np.savez(file, version=VERSION, **self._asdict())
        write_atomically(folder / SEEN_FILE, file.getvalue())

    def _of(self, chosen: np.ndarray) -> Self:
        return type(self)(*(array[chosen] for array in self))
