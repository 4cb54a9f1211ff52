"""The images that a finished run's model is scored on, labelled as that model counts."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from pba.core.errors import PBAError
from pba.core.settings import DataConfig, Role, settings_for
from pba.core.wording import counted
from pba.data.catalog import Catalog, Scan, build_catalog, scan_images
from pba.data.relabelling import as_test, only, open_like, translated
from pba.formats.index import Index
from pba.runs.migrations import read_record
from pba.runs.record import RunRecord
from pba.runs.seen import which_seen
from pba.tasks.composed import ComposedTask


def held_out(
    folder: Path, task: ComposedTask, given: dict[str, Any], split: str | None
) -> tuple[Catalog, str]:
    """A catalog whose test images are those to score, and which split of the data they are.

    `given` are the settings of a DataConfig.
    """
    record = read_record(folder)
    asked = {}
    if record:
        asked = {name: record.asked.get(name) for name in settings_for(Role.DATA)}
    config, index = open_like(asked, {**given, "task": task.as_setting()})
    scanned = scan_images(config, index)
    own = _own_catalog(config, index, scanned, record)
    if not split:
        split = "test" if own else "all"
    if split == "all":
        catalog = as_test(config, index, scanned, task)
    elif own:
        catalog = only(own, split)
    else:
        auto_sizes: dict[str, Any] = dict.fromkeys(settings_for(Role.SPLIT_SIZE))
        index = replace(index, labels=index.labels._replace(known=tuple(task.names)))
        catalog = only(build_catalog(config.updated(**auto_sizes), index, scanned), split)
    if not len(catalog.rows):
        raise PBAError(f"The data has no {split} images. Give another --split, or other data.")
    catalog.check_failures(config.strict)
    catalog = translated(replace(catalog, warnings=list(index.warnings)), task)
    if split in ("train", "val"):
        return catalog, split
    is_own_test = bool(own) and split == "test"
    return _unseen(catalog, folder, is_own_test), split


def _own_catalog(
    config: DataConfig, index: Index, scanned: Scan | None, record: RunRecord | None
) -> Catalog | None:
    if not record:
        return None
    try:
        catalog = build_catalog(config, index, scanned)
    except PBAError:  # such as too few images for the run's splits
        return None
    for split in ("train", "val"):
        if record.inputs.get(f"{split} images") != catalog.fingerprint(split):
            return None
    return catalog


def _unseen(catalog: Catalog, folder: Path, is_own_test: bool) -> Catalog:
    among = "left_out" if is_own_test else "digests"
    count = len(catalog.rows)
    is_seen = which_seen(catalog, folder, exactly=True, among=among)
    if is_seen is None:
        if not is_own_test:
            catalog.warnings.append(
                "The run has no record of its images. If it trained on any of these, the error "
                "flatters it."
            )
        return catalog
    if is_seen.all():
        catalog.warnings.append(
            "The run trained or validated on all of these images, so the error flatters it."
        )
        return catalog
    if is_seen.any():
        catalog = catalog.without(np.flatnonzero(is_seen))
        catalog.warnings.append(
            f"{is_seen.sum():,} of the {count:,} images are left out, because the run or its "
            "search trained or validated on them."
        )
    if is_own_test:
        return catalog
    alike = which_seen(catalog, folder, exactly=False)
    if alike is not None and alike.any():
        catalog.warnings.append(
            f"Found {counted(int(alike.sum()), 'image')} much like the run's training or "
            "validation images. If they are the same, saved anew, the error flatters it."
        )
    return catalog
