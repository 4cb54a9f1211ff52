"""From an index to the task, and to a target for each of its images."""

from dataclasses import dataclass, field, replace

import numpy as np

from pba.config.settings import DataConfig
from pba.data.index.entries import SPLITS, TRAIN, Index, Skipped
from pba.data.kinds.cells import Cells
from pba.data.kinds.kind import LabelKind
from pba.data.kinds.masks import Masks
from pba.data.pixels.cache import Cache
from pba.data.pixels.mask_values import deduce_code, scan_masks
from pba.errors import PBAError
from pba.errors.wording import listing
from pba.tasks.choice import built_in_task, task_meant
from pba.tasks.full import FullTask
from pba.tasks.labels import NO_LABEL
from pba.tasks.own import OwnTask, own_task, task_name
from pba.tasks.reading import Reading
from pba.tasks.segmentation import Segmentation


@dataclass
class Targets:
    reading: Reading
    kind: LabelKind = field(default_factory=Cells)
    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    skipped: list[Skipped] = field(default_factory=list)
    unreadable: int = 0


def task_of(config: DataConfig, index: Index) -> type[FullTask]:
    """The built-in task that reads these labels."""
    given = built_in_task(config.task)
    if index.masks is not None:
        if given and not given.WANTED.masks:
            raise PBAError(f"--task is {config.task}, but the labels of this data are masks.")
        return given or Segmentation
    if given and given.WANTED.masks:
        raise PBAError(
            "--task is segmentation, but no masks were found. Put them in masks/ beside images/, "
            "as NAME_mask.png beside NAME.jpg, or in a CSV with the columns path and mask."
        )
    return given or task_meant(index.labels)


def read_targets(config: DataConfig, index: Index, sizes: np.ndarray) -> Targets:
    """`sizes` are the images', and 0 for those that cannot be read."""
    own = own_task(config.task) if config.has_own_task else None
    if own and index.own_targets is not None:
        task = OwnTask([], own, task_name(config.task))
        return Targets(Reading(task, index.own_targets, np.ones(len(sizes), bool)))
    index = replace(index, labels=index.labels.of(sizes[:, 0] > 0))
    reader = task_of(config, index)
    if index.masks is None:
        found = _read_cells(reader, index, sizes)
    else:
        found = _read_masks(config, index, sizes)
    if own:
        labels = found.reading.task
        task = OwnTask(labels.names, own, task_name(config.task), labels)
        return replace(found, reading=found.reading._replace(task=task))
    return found


def _read_cells(reader: type[FullTask], index: Index, sizes: np.ndarray) -> Targets:
    labels = index.labels
    readable = sizes[:, 0] > 0
    found = Targets(reader.read(labels, readable & (index.splits == TRAIN)))
    if labels.columns not in ([], ["label"]):
        found.notes.append(f"Columns of labels: {listing(list(map(repr, labels.columns)), 20)}.")
    left_out = readable & ~found.reading.known
    is_one_class = reader.WANTED.classes and len(labels.columns) <= 1
    has_unknown_class = left_out & (labels.numbers != NO_LABEL) & is_one_class
    for row in np.flatnonzero(left_out & ~has_unknown_class).tolist():
        found.skipped.append(Skipped(index.source.name(row), "it has no label"))
    for split, name in enumerate(SPLITS):
        names = [repr(value) for value in labels.used(has_unknown_class & (index.splits == split))]
        if names:
            found.warnings.append(
                f"{name} has classes that train lacks; they are left out: {listing(names)}."
            )
    return found


def _read_masks(config: DataConfig, index: Index, sizes: np.ndarray) -> Targets:
    assert index.masks is not None
    scan = scan_masks(index.masks, index.splits == TRAIN, config.workers, Cache(config.cache_gb))
    skipped = list(scan.skipped)
    known = (scan.sizes == sizes).all(1)
    both_readable = (scan.sizes[:, 0] > 0) & (sizes[:, 0] > 0)
    for row in np.flatnonzero(~known & both_readable).tolist():
        own = _size_in_words(scan.sizes[row])
        wanted = _size_in_words(sizes[row])
        reason = f"it has {own}, and its image {index.source.name(row)} has {wanted}"
        skipped.append(Skipped(index.masks.name(row), reason))
    code, note, warnings = deduce_code(scan, config.unlabelled)
    task = Segmentation(code.names(), code.classes, code.is_colour, code.ignored)
    reading = Reading(task, scan.digests, known)
    return Targets(reading, Masks(index.masks, code), [note], warnings, skipped, len(skipped))


def _size_in_words(size: np.ndarray) -> str:
    height, width = size
    return f"{width} x {height} pixels"
