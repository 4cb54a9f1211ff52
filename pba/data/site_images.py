"""Images of the site where the model will work. They have no labels, and are in no split."""

import os
from dataclasses import dataclass

import numpy as np

from pba.core.errors import PBAError
from pba.core.files import short_digest
from pba.core.settings import SiteConfig
from pba.core.wording import listing
from pba.data.catalog import HOME, Catalog
from pba.data.groups import marks_of
from pba.data.image_kind import stacks_of
from pba.data.inputs import list_images
from pba.data.pixels.cache import Cache
from pba.data.pixels.scan import scan
from pba.formats.index import Sample, collect
from pba.formats.sources import Files, Source

FEWEST = 10
_MOST_READ = 1000
_MOST_FROM_HOME = 0.1  # of the images, which may be stray copies


@dataclass(frozen=True)
class SiteImages:
    """A sample of the site's images, in an order that follows from their content."""

    source: Source
    rows: np.ndarray
    digests: np.ndarray
    marks: np.ndarray
    paths: np.ndarray  # digests of where each of its images lies, also those outside the sample
    warnings: list[str]

    def fingerprint(self) -> str:
        return f"{short_digest(self.digests.tobytes()):016x}"


def open_site_images(config: SiteConfig, catalog: Catalog) -> SiteImages | None:
    if config.site_images is None:
        return None
    given = f"--site-images {config.site_images}"
    try:
        listed = list_images(str(config.site_images))
    except PBAError as error:
        raise PBAError(f"--site-images: {error}") from None
    spread = np.linspace(0, len(listed) - 1, min(len(listed), _MOST_READ)).round().astype(int)
    root = os.path.abspath(listed.root)
    index = collect(root, [Sample(os.path.abspath(listed.name(row))) for row in spread.tolist()])
    facts, skipped = scan(index.source, config.workers, Cache(0), stacks_of(config))
    first = listing([f"{path} ({reason})" for path, reason, _ in skipped], 3)
    if 2 * len(skipped) > len(facts) or (skipped and config.strict):
        raise PBAError(
            f"{len(skipped):,} of {len(facts):,} files of {given} cannot be read: {first}. Mend or "
            "remove them."
        )
    warnings = [f"Skipped {len(skipped):,} of the site's files: {first}."] if skipped else []
    rows = np.flatnonzero(facts["size"][:, 0] > 0)
    is_from_home = np.isin(facts["picture"][rows], _pictures_at_home(catalog))
    if is_from_home.any():
        finding = (
            f"{is_from_home.sum():,} of {len(rows):,} images of {given} are training or validation "
            f"images, such as {index.source.name(rows[is_from_home][0])}."
        )
        if is_from_home.mean() > _MOST_FROM_HOME:
            raise PBAError(f"{finding} Give a folder that holds only the other site's images.")
        warnings.append(f"{finding} They do not count as the site's.")
    rows = rows[~is_from_home]
    rows = rows[np.unique(facts["picture"][rows], return_index=True)[1]]
    if len(rows) < FEWEST:
        raise PBAError(
            f"{given} has too few different images to tell how the site differs: {len(rows)}. "
            f"Give at least {FEWEST}, and better 50."
        )
    marks = marks_of(index, facts, rows)
    paths = path_digests(listed, np.arange(len(listed)))
    return SiteImages(index.source, rows, facts["digest"][rows], marks, paths, warnings)


def path_digests(source: Source, rows: np.ndarray) -> np.ndarray:
    """They name files by where they lie, however the path to their folder is spelt."""
    if not isinstance(source, Files):
        return np.zeros(len(rows), np.uint64)
    real: dict[str, str] = {}
    digests = []
    for row in rows.tolist():
        folder, name = os.path.split(source.name(row))
        if folder not in real:
            real[folder] = os.path.realpath(folder)
        digests.append(short_digest(os.fsencode(os.path.join(real[folder], name))))
    return np.array(digests, np.uint64)


def _pictures_at_home(catalog: Catalog) -> np.ndarray:
    held_out = HOME if "val" in catalog.away else "val"
    return catalog.marks["picture"][: catalog.spans[held_out].stop]
