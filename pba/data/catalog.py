"""The catalog: an index's readable images, split and checked, in the order train, val, test."""

import hashlib
from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from pba.core.errors import PBAError
from pba.core.settings import DataConfig
from pba.core.wording import listing
from pba.data import findings
from pba.data.inputs import open_index
from pba.data.kinds.kind import LabelKind, Labelled, Store
from pba.data.pixels.cache import Cache
from pba.data.pixels.resize import Resize
from pba.data.pixels.scan import scan
from pba.data.pixels.store import Pixels
from pba.data.splits import UNUSED, assign_splits
from pba.data.targets import read_targets
from pba.formats.index import NO_GROUP, SPLITS, TEST, VAL, Index, Skipped
from pba.formats.sources import Source
from pba.tasks.composed import ComposedTask
from pba.tasks.parts.label_space import LabelSpace

HOME = "home"  # the span of DATA's own validation images, where val is from another site
PER_IMAGE = ("rows", "targets", "groups", "digests", "sizes")  # the arrays of a Catalog


@dataclass
class Catalog:
    source: Source
    task: ComposedTask
    spans: dict[str, range]
    rows: np.ndarray  # each image's number in the source
    targets: np.ndarray
    groups: np.ndarray
    digests: np.ndarray
    sizes: np.ndarray
    white: float  # the highest white level among the training images that are deeper than 8 bits
    warnings: list[str]
    skipped: list[Skipped]
    unreadable: int
    notes: list[str]  # how the data was read
    kind: LabelKind
    has_own_targets: bool  # those of a Dataset, of which `targets` holds only digests
    left_out: tuple[int, ...] = ()  # the digests of images that `without` took out
    away: tuple[str, ...] = ()  # the splits that are from other sites

    @property
    def counts(self) -> dict[str, int]:
        return {name: len(self.spans[name]) for name in SPLITS}

    @property
    def home(self) -> str | None:
        """The span of the images that show the error at home, if others are from elsewhere."""
        span = HOME if "val" in self.away else "val"
        return span if self.away and self.spans.get(span) else None

    def name(self, index: int) -> str:
        return self.source.name(self.rows[index])

    def targets_of(self, split: str) -> np.ndarray:
        return self.targets[self.spans[split]]

    def units(self, split: str) -> np.ndarray:
        """Numbers from 0 for the independent observations: the images of a group share one."""
        groups = self.groups[self.spans[split]]
        own = np.arange(-1, -1 - len(groups), -1)
        return np.unique(np.where(groups == NO_GROUP, own, groups), return_inverse=True)[1]

    def pixels(self, resize: Resize, cache_gb: float, threads: int | None) -> Pixels:
        cache = Cache(cache_gb)
        return Pixels(self.source, self.rows, self.digests, self.sizes, resize, cache, threads)

    def labels(self, resize: Resize, cache_gb: float, threads: int | None) -> Store:
        images = Labelled(self.rows, self.targets, self.sizes)
        return self.kind.store(images, resize, Cache(cache_gb), threads)

    def without(self, left_out: np.ndarray) -> "Catalog":
        """A copy without the test images at these indices."""
        kept: dict[str, Any] = {f: np.delete(getattr(self, f), left_out, 0) for f in PER_IMAGE}
        test = range(self.spans["test"].start, len(self.rows) - len(left_out))
        gone = (*self.left_out, *self.digests[left_out].tolist())
        return replace(self, spans={**self.spans, "test": test}, left_out=gone, **kept)

    def with_val_in_train(self) -> "Catalog":
        stop = self.spans["val"].stop
        spans = {"train": range(stop), "val": range(stop, stop), "test": self.spans["test"]}
        return replace(self, spans=spans)

    def fingerprint(self, *splits: str) -> str:
        """Names the content and targets of `splits`, wherever the files lie."""
        digest = hashlib.sha256(repr(self.task.names).encode())
        for split in splits:
            targets = self.targets_of(split)
            if targets.ndim == 2:  # texts are padded to the longest of any split
                targets = targets[:, : 1 + np.flatnonzero(targets.any(0)).max(initial=0)]
            content = self.digests[self.spans[split]].tobytes() + targets.tobytes()
            digest.update(split.encode() + content)
        return digest.hexdigest()[:16]

    def check_failures(self, strict: bool) -> None:
        if (strict and self.skipped) or self.unreadable > 3 + len(self.source) / 10:
            first = listing([f"{path} ({reason})" for path, reason in self.skipped], 3)
            why = "--strict allows none" if strict else "that is too many to skip"
            raise PBAError(
                f"{len(self.skipped):,} of the files cannot be used, and {why}: {first}. "
                "Mend or remove them; `pba check` lists them all."
            )


Scan = tuple[np.ndarray, list[Skipped]]


def scan_images(config: DataConfig, index: Index) -> Scan:
    return scan(index.source, config.workers, Cache(config.cache_gb))


def build_catalog(
    config: DataConfig, index: Index | None = None, scanned: Scan | None = None
) -> Catalog:
    """The catalog of DATA, without other sites. `scanned` saves reading its images again."""
    index = index or open_index(config)
    return with_findings(assembled(config, index, scanned or scan_images(config, index)))


def assembled(
    config: DataConfig, index: Index, scanned: Scan, replaced: Collection[str] = ()
) -> Catalog:
    """Reads the labels and makes the splits. The `replaced` ones will come from another site."""
    facts, unreadable = scanned
    readable = facts["size"][:, 0] > 0
    if not readable.any():
        first = listing([f"{path} ({reason})" for path, reason in unreadable], 3)
        raise PBAError(f"None of the {len(readable):,} images can be read: {first}.")
    found = read_targets(config, index, facts)
    labels = found.task.labels
    targets = found.targets
    warnings = index.warnings + found.warnings

    rows = np.flatnonzero(readable & found.known)
    rows = rows[_in_labelled_splits(labels, targets[rows], index.splits[rows], warnings)]
    if not len(rows):
        first = listing([f"{path} ({reason})" for path, reason in found.skipped], 3)
        raise PBAError(f"No image has a label that can be used: {first or listing(found.warnings)}")
    given_splits = index.splits[rows]
    strata = _strata(labels, targets, rows, given_splits)
    digests = facts["digest"][rows]
    splits = assign_splits(given_splits, strata, digests, index.groups[rows], config)
    for split in (VAL, TEST):
        given = given_splits == split
        if given.any() and (splits[given] == UNUSED).all() and SPLITS[split] not in replaced:
            warnings.append(
                f"--{SPLITS[split]}-size is 0, so the {given.sum():,} images of {SPLITS[split]} "
                "are not used at all. To train on them, move them to train."
            )
    splits[~_in_labelled_splits(labels, targets[rows], splits, warnings)] = UNUSED
    made = [SPLITS[split] for split in np.setdiff1d(splits, index.splits[rows]) if split != UNUSED]
    if len(made) == 1 and not replaced:
        warnings.append(f"The data has no {made[0]} split, so one was taken from train.")

    order = np.lexsort((digests, strata, splits))
    order = order[splits[order] != UNUSED]
    ends = np.searchsorted(splits[order], range(len(SPLITS) + 1)).tolist()
    rows = rows[order]
    whites = facts["white"][rows]
    catalog = Catalog(
        source=index.source,
        task=replace(found.task, labels=labels.fitted(targets[rows[: ends[1]]])),
        spans={name: range(ends[i], ends[i + 1]) for i, name in enumerate(SPLITS)},
        rows=rows,
        targets=targets[rows],
        groups=index.groups[rows],
        digests=digests[order],
        sizes=facts["size"][rows],
        white=float(whites[: ends[1]].max(initial=0)),
        warnings=warnings,
        skipped=index.skipped + unreadable + found.skipped,
        unreadable=len(unreadable) + found.unreadable,
        notes=index.notes + found.notes + labels.notes(),
        kind=found.kind,
        has_own_targets=index.own_targets is not None,
    )
    warnings += findings.mixed_depths(whites, catalog.white, catalog.name)
    warnings += findings.extra_bands(facts["extra_bands"][rows], catalog.name)
    warnings += findings.stacks(facts["is_stack"][rows], catalog.name)
    return catalog


def with_findings(catalog: Catalog) -> Catalog:
    """Adds the warnings that come from comparing the splits."""
    splits = np.repeat(range(len(catalog.spans)), list(map(len, catalog.spans.values())))
    duplicates = findings.duplicates(catalog.digests, splits, catalog.targets, catalog.name)
    return replace(catalog, warnings=[*catalog.warnings, *duplicates, *_label_warnings(catalog)])


def _in_labelled_splits(
    labels: LabelSpace, targets: np.ndarray, splits: np.ndarray, warnings: list[str]
) -> np.ndarray:
    """Marks the images to keep. The error on a split without any label would mean nothing."""
    is_kept = np.ones(len(splits), bool)
    for split in (VAL, TEST):
        in_split = splits == split
        if in_split.any() and labels.names and not labels.has_labels(targets[in_split]):
            is_kept[in_split] = False
            warnings.append(
                f"The {in_split.sum():,} images of {SPLITS[split]} have no label that train has, "
                "and are left out."
            )
    return is_kept


def _strata(
    labels: LabelSpace, targets: np.ndarray, rows: np.ndarray, splits: np.ndarray
) -> np.ndarray:
    """The stratum of each of `rows`, found split by split so that test labels sway no other."""
    strata = np.zeros(len(rows), int)
    for split in np.unique(splits):
        in_split = splits == split
        strata[in_split] = labels.strata(targets[rows[in_split]])
    return strata


def _label_warnings(catalog: Catalog) -> list[str]:
    labels = catalog.task.labels
    obstacle = labels.obstacle()
    if obstacle:
        return [obstacle]
    warnings = list(labels.warnings({split: catalog.targets_of(split) for split in SPLITS}))
    if "val" not in catalog.away:  # another site gets a note of its own
        count = catalog.counts["val"]
        warnings += findings.small_validation(count, catalog.kind.error_margin(count))
    return warnings
