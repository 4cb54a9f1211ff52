"""The images that a finished run's model is scored on, labelled as that model counts."""

from collections import Counter
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from pba.core.errors import PBAError
from pba.core.settings import Role, settings_for
from pba.data.catalog import Catalog, scan_images
from pba.data.relabelling import as_test, open_like, translated
from pba.formats.index import SPLITS, TEST, TRAIN
from pba.runs.migrations import read_record, read_splits, with_splits_made_again
from pba.runs.seen import which_seen
from pba.runs.split_record import SplitRecord
from pba.tasks.composed import ComposedTask


def held_out(
    folder: Path, task: ComposedTask, given: dict[str, Any], split: str | None
) -> tuple[Catalog, str]:
    """A catalog whose test images are those to score, and which split of the data they are.

    `given` are the settings of a DataConfig.
    """
    run = read_record(folder)
    asked = {name: run.asked.get(name) for name in settings_for(Role.DATA)} if run else {}
    config, index = open_like(asked, {**given, "task": task.as_setting()})
    scanned = scan_images(config, index)
    digests = scanned[0]["digest"]
    record = read_splits(folder)
    if run and (record is None or not len(record.digests_of("train"))):
        record = with_splits_made_again(record, run, config)

    is_own = _holds_most_of(digests, record, "train")
    split = split or ("test" if is_own else "all")
    is_recorded = split != "all" and (is_own or _holds_most_of(digests, record, split))
    warnings = list(index.warnings)
    chosen = None
    if record and is_recorded:
        chosen = _recorded(record, split, digests, index.splits, warnings)
    elif split != "all":
        chosen = index.splits == SPLITS.index(split)
        if not chosen.any() or (index.splits == TRAIN).all():
            raise PBAError(f"The data has no {split} split. Give --split all, or other data.")
    if chosen is not None:
        index = replace(index, skipped=[])
    catalog = as_test(config, index, scanned, task, chosen)
    catalog.check_failures(config.strict)
    if is_recorded:  # the run has asked about these labels
        catalog = replace(catalog, assumed=[*catalog.assumed, "known-classes"])
    hint = " For images without labels, use `pba predict`."
    catalog = translated(replace(catalog, warnings=warnings), task, "this data", hint)
    if split == "train" or (split == "val" and is_recorded):
        return catalog, split
    if record is None:
        catalog.warnings.append(
            "The run has no record of its images. If it trained on any of these, the error "
            "flatters it."
        )
        return catalog, split
    return _unseen(catalog, record), split


def _holds_most_of(digests: np.ndarray, record: SplitRecord | None, split: str) -> bool:
    wanted = record.digests_of(split) if record else digests[:0]
    return bool(2 * np.isin(wanted, digests).sum() > len(wanted))


def _recorded(
    record: SplitRecord, split: str, digests: np.ndarray, given: np.ndarray, warnings: list[str]
) -> np.ndarray:
    """Marks the images that the run had in a split, and any new ones in the data's own test."""
    wanted = record.digests_of(split)
    left = Counter(wanted.tolist())
    chosen = (given == TEST) & (split == "test") & ~np.isin(digests, record.digests)
    # Of a file and its copy in another split, the run had one.
    for row in np.argsort(given != SPLITS.index(split), stable=True).tolist():
        if left[digests[row]] > 0:
            left[digests[row]] -= 1
            chosen[row] = True
    if not chosen.any():
        where = (
            f"'s {split} images are not in this data" if len(wanted) else f" had no {split} images"
        )
        raise PBAError(f"The run{where}. Give other data, or another --split.")
    if left.total():
        warnings.append(
            f"{left.total():,} of the run's {len(wanted):,} {split} images are not in this data, "
            "or have changed."
        )
    return chosen


def _unseen(catalog: Catalog, record: SplitRecord) -> Catalog:
    """The run's own test images were cleared when it began, so they stay as they are."""
    is_cleared = np.isin(catalog.digests, record.digests_of("test"))
    is_seen = np.isin(catalog.digests, record.seen().digests)
    if not is_cleared.all():
        is_seen |= which_seen(catalog, record, by_likeness=True) & ~is_cleared
    if is_seen.all():
        raise PBAError(
            "The run trained or validated on all of these images, or on their sources. Give other "
            "images. To score those all the same, give the run's data with --split train or val."
        )
    if is_seen.any():
        catalog.warnings.append(
            f"{is_seen.sum():,} of the {len(is_seen):,} images are left out, because the run or "
            "its search trained or validated on them, or on their sources."
        )
    return catalog.without(np.flatnonzero(is_seen))
