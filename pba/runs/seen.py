"""Keeps whatever a run trained or selected on, and all that shares its source, out of a test."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from pba.core.errors import PBAError
from pba.core.log import warn
from pba.data.catalog import Catalog
from pba.data.groups import find_groups
from pba.data.site_images import SiteImages, path_digests
from pba.policy.schedule import Schedule
from pba.runs.migrations import read_splits
from pba.runs.split_record import SplitRecord

# In grey levels: the root mean square difference up to which two thumbnails of one name are one
# picture.
_MOST_GAP = 6.0
_SITE_IMAGES_COUNT = " Those of --site-images count as that."


def record_splits(
    folder: Path, catalog: Catalog, site: SiteImages | None, *sources: Path | None
) -> None:
    """Also keeps what an earlier attempt saw, and the `sources` of its schedule and weights."""
    record = SplitRecord.of(catalog)
    if site:
        record = record.with_site(site)
    for earlier in filter(None, (folder, *sources)):
        record = record.with_earlier(read_splits(earlier))
    record.write(folder)


def which_seen(
    catalog: Catalog, record: SplitRecord, by_likeness: bool, split: str = "test"
) -> np.ndarray:
    """For each image of the split, whether the run saw it or its source."""
    span = catalog.spans[split]
    seen = record.seen()
    marks = catalog.marks[span]
    is_seen = np.isin(catalog.digests[span], seen.digests)
    if len(seen.site_paths):
        is_seen |= np.isin(path_digests(catalog.source, catalog.rows[span]), seen.site_paths)
    both = np.concatenate([seen.marks, marks])
    strata = None
    if by_likeness:
        is_seen |= _are_namesakes(marks, seen.marks)
    if by_likeness and "independent" not in catalog.assumed:
        own = catalog.task.labels.strata(catalog.targets[span])
        strata = np.concatenate([np.full(len(seen.marks), -1), own])
    theirs, ours = np.split(find_groups(both, strata), [len(seen.marks)])
    return np.isin(ours, [*theirs, *ours[is_seen]])


def without_seen(catalog: Catalog, schedule: Schedule, folder: Path | None) -> Catalog:
    """`folder` is that of the search which found the schedule, if it is known."""
    searched_on = schedule.source.get("data")
    test = catalog.spans["test"]
    if not searched_on or not test:
        return catalog
    is_same = searched_on == catalog.fingerprint("train", "val")
    if "site_images" in schedule.source:  # which were never held against the test images
        is_same = False
    record = read_splits(folder) if folder else None
    if record is None:
        if is_same:
            return catalog
        message = (
            "The schedule was searched on other images or splits, of which there is no record. If "
            "any of these test images were among them, the test error flatters it."
        )
        return _warned(catalog, message)
    is_seen = which_seen(catalog, record, by_likeness=not is_same)
    if is_seen.all():
        raise PBAError(
            f"The search in {folder} trained or selected on all {len(test):,} test images, or on "
            f"their sources.{_SITE_IMAGES_COUNT if len(record.site_paths) else ''} Give others "
            "with --test-data, or --test-size 0 to go without a test."
        )
    if not is_seen.any():
        return catalog
    message = (
        f"{is_seen.sum():,} of the {len(test):,} test images are left out, because the search "
        "trained or selected on them, or on their sources."
    )
    return _warned(catalog.without(np.array(test)[is_seen]), message)


def without_learned(catalog: Catalog, folder: Path) -> Catalog:
    """`folder` is that of the run whose model is fine-tuned, if it is a run's."""
    record = read_splits(folder)
    if record is None:
        return catalog
    left_out = []
    for split, known in (("test", record), ("val", record.trained_on())):
        span = catalog.spans[split]
        if not span or not len(known.seen().digests):
            continue
        is_seen = which_seen(catalog, known, by_likeness=False, split=split)
        if is_seen.all():
            raise PBAError(
                f"The --weights in {folder} were made with all {len(span):,} {split} images, or "
                f"with their sources. Give others with --{split}-data."
            )
        left_out += np.array(span)[is_seen].tolist()
    if not left_out:
        return catalog
    message = (
        f"{len(left_out):,} validation and test images are left out, because the --weights were "
        "made with them, or with their sources."
    )
    return _warned(catalog.without(np.sort(left_out)), message)


def _warned(catalog: Catalog, message: str) -> Catalog:
    warn(message)
    return replace(catalog, warnings=[*catalog.warnings, message])


def _are_namesakes(marks: np.ndarray, seen: np.ndarray) -> np.ndarray:
    """Finds images that were saved anew under their names, even where all images look alike."""
    order = np.argsort(seen["name"])
    places = np.searchsorted(seen["name"], marks["name"], sorter=order).clip(max=len(seen) - 1)
    nearest = seen[order[places]]
    squares = np.square(marks["thumbnail"].astype(np.float32) - nearest["thumbnail"])
    return (nearest["name"] == marks["name"]) & (squares.mean(1) <= _MOST_GAP**2)
