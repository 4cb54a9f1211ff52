"""seen.npz: the split that each image was in, and the marks of those that the run learned from."""

import io
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np

from pba.core.files import write_atomically
from pba.data.catalog import HOME, Catalog
from pba.data.groups import MARKS
from pba.data.site_images import SiteImages
from pba.data.splits import UNUSED
from pba.formats.index import SPLITS, TEST, TRAIN, VAL

SEEN_FILE = "seen.npz"
VERSION = 2
AT_HOME = 3  # held out beside a validation split from another site
EARLIER = 4  # seen by the search that found the schedule, or by an earlier attempt
SITE = 5  # of --site-images
_NUMBERS = {**dict(zip(SPLITS, (TRAIN, VAL, TEST), strict=True)), HOME: AT_HOME}


class SplitRecord(NamedTuple):
    """The first three arrays have a row for each image."""

    digests: np.ndarray
    splits: np.ndarray
    marks: np.ndarray
    site_paths: np.ndarray = np.empty(0, np.uint64)  # all of --site-images, as few are read

    @classmethod
    def of(cls, catalog: Catalog) -> Self:
        unused = np.setdiff1d(catalog.all_digests, catalog.digests)
        splits = np.full(len(catalog.digests) + len(unused), UNUSED, np.int8)
        for name, span in catalog.spans.items():
            splits[span] = _NUMBERS[name]
        marks = np.concatenate([catalog.marks, np.zeros(len(unused), MARKS)])
        marks["thumbnail"][splits == TEST] = 0
        return cls(np.concatenate([catalog.digests, unused]), splits, marks)

    def with_site(self, site: SiteImages) -> Self:
        splits = np.full(len(site.digests), SITE, np.int8)
        return self._joined(type(self)(site.digests, splits, site.marks, site.paths))

    def seen(self) -> Self:
        """The images that a model or a schedule was trained or selected on."""
        return self._of(~np.isin(self.splits, (TEST, UNUSED)))

    def trained_on(self) -> Self:
        return self._of(self.splits == TRAIN)._replace(site_paths=self.site_paths[:0])

    def with_earlier(self, other: Self | None) -> Self:
        """Adds what another run has seen, and this one has not."""
        if other is None:
            return self
        seen = other.seen()
        seen = seen._of(~np.isin(seen.digests, self.seen().digests))
        paths = np.setdiff1d(seen.site_paths, self.site_paths)
        splits = np.full_like(seen.splits, EARLIER)
        return self._joined(seen._replace(splits=splits, site_paths=paths))

    def digests_of(self, split: str) -> np.ndarray:
        return self.digests[self.splits == _NUMBERS[split]]

    def write(self, folder: Path) -> None:
        file = io.BytesIO()
        np.savez(file, version=VERSION, **self._asdict())
        write_atomically(folder / SEEN_FILE, file.getvalue())

    def _of(self, chosen: np.ndarray) -> Self:
        rows = self.digests[chosen], self.splits[chosen], self.marks[chosen]
        return type(self)(*rows, self.site_paths)

    def _joined(self, other: Self) -> Self:
        return type(self)(*map(np.concatenate, zip(self, other, strict=True)))
