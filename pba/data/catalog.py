"""The catalog: an index's readable images, split and checked, in the order train, val, test."""

import hashlib
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from pba.core.errors import PBAError
from pba.core.questions import Unanswered
from pba.core.settings import DataConfig
from pba.core.wording import listing
from pba.data import findings
from pba.data.groups import marks_of
from pba.data.image_kind import ask_about_stacks, levels_of, stacks_of
from pba.data.inputs import open_index
from pba.data.kinds.kind import LabelKind, Labelled, Store
from pba.data.pixels.bands import Bands
from pba.data.pixels.cache import Cache
from pba.data.pixels.levels import Levels
from pba.data.pixels.resize import Resize
from pba.data.pixels.scan import scan
from pba.data.pixels.store import Pixels
from pba.data.splits import UNUSED, Images, split_by_source
from pba.data.targets import read_targets
from pba.formats.index import NO_GROUP, SPLITS, TEST, TRAIN, VAL, Index, Skipped
from pba.formats.sources import Source
from pba.tasks.composed import ComposedTask
from pba.tasks.parts.label_space import LabelSpace

HOME = "home"  # the span of DATA's own validation images, where val is from another site
PER_IMAGE = ("rows", "targets", "groups", "digests", "marks", "sizes")  # the arrays of a Catalog


@dataclass
class Catalog:
    source: Source
    task: ComposedTask
    spans: dict[str, range]
    rows: np.ndarray  # each image's number in the source
    targets: np.ndarray
    groups: np.ndarray
    digests: np.ndarray
    marks: np.ndarray  # by which their sources are known
    sizes: np.ndarray
    levels: Levels | Bands  # by the training images
    warnings: list[str]
    skipped: list[Skipped]
    failures: str  # in words, if a split has lost too many of its files
    notes: list[str]  # how the data was read
    kind: LabelKind
    has_own_targets: bool  # those of a Dataset, of which `targets` holds only digests
    all_digests: np.ndarray  # also of the images that are in no split
    assumed: Collection[str]  # the user's answers to questions
    places: Sequence[str]  # the labels that mark places in the image, and cannot move with it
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
        """A copy without the images at these indices, which are sorted."""
        kept: dict[str, Any] = {f: np.delete(getattr(self, f), left_out, 0) for f in PER_IMAGE}

        def moved(index: int) -> int:
            return index - int(np.searchsorted(left_out, index))

        spans = {name: range(moved(at.start), moved(at.stop)) for name, at in self.spans.items()}
        return replace(self, spans=spans, **kept)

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
        failures = self.failures
        if strict and self.skipped:
            failures = (
                f"{len(self.skipped):,} of the files cannot be used, and --strict allows none"
            )
        _refuse(failures, self.skipped)


def _refuse(failures: str, skipped: list[Skipped]) -> None:
    if failures:
        first = listing([f"{path} ({reason})" for path, reason, _ in skipped], 3)
        raise PBAError(f"{failures}: {first}. Mend or remove them; `pba check` lists them all.")


Scan = tuple[np.ndarray, list[Skipped]]


def scan_images(config: DataConfig, index: Index) -> Scan:
    return scan(index.source, config.workers, Cache(config.cache_gb), stacks_of(config))


def build_catalog(
    config: DataConfig, index: Index | None = None, scanned: Scan | None = None
) -> Catalog:
    """The catalog of DATA, without other sites. `scanned` saves reading its images again."""
    index = index or open_index(config)
    return with_findings(assembled(config, index, scanned or scan_images(config, index)))


def assembled(
    config: DataConfig,
    index: Index,
    scanned: Scan,
    chosen: np.ndarray | None = None,
    replaced: Collection[str] = (),
    levels: Levels | Bands | None = None,
) -> Catalog:
    """Reads the labels of the `chosen` images, by default all, and makes their splits.

    The `replaced` splits will come from another site. `levels` are given if other images decide.
    """
    facts, unreadable = scanned
    if chosen is None:
        chosen = np.ones(len(facts), bool)
    else:
        facts = facts.copy()
        facts["size"][~chosen] = 0  # as if unreadable, so that their labels are not read
    readable = facts["size"][:, 0] > 0
    if not readable.any():
        first = listing([f"{path} ({reason})" for path, reason, _ in unreadable], 3)
        raise PBAError(f"None of the {chosen.sum():,} images can be read: {first}.")
    try:
        found = read_targets(config, index, facts)
    except Unanswered:  # a class may be missing only because its files are damaged
        _refuse(_failures(config, index, chosen, ~readable), index.skipped + unreadable)
        raise
    labels = found.task.labels
    warnings = index.warnings + found.warnings
    rows = np.flatnonzero(readable & found.known)
    rows = rows[_in_labelled_splits(labels, found.targets[rows], index.splits[rows], warnings)]
    if not len(rows):
        first = listing([f"{path} ({reason})" for path, reason, _ in found.skipped], 3)
        raise PBAError(f"No image has a label that can be used: {first or listing(warnings)}")

    targets = found.targets[rows]
    images = Images(
        given=index.splits[rows],
        digests=facts["digest"][rows],
        marks=marks_of(index, facts, rows),
        strata=lambda some: labels.strata(targets[some]),
        name=lambda number: index.source.name(rows[number]),
    )
    warnings += ask_about_stacks(config, facts[rows], images.name)
    splits, groups, strata, shared = split_by_source(images, config)
    splits[~_in_labelled_splits(labels, targets, splits, warnings)] = UNUSED
    warnings += [*shared, *_changes_to_splits(images.given, splits, replaced)]

    order = np.lexsort((images.digests, strata, splits))
    order = order[splits[order] != UNUSED]
    ends = np.searchsorted(splits[order], range(len(SPLITS) + 1)).tolist()
    used = facts[rows[order]]
    levels = levels or levels_of(config, index.source, rows[order], used, ends[1])
    about_bands = [f"The images keep their depth, and have {levels}."] * isinstance(levels, Bands)
    catalog = Catalog(
        source=index.source,
        task=replace(found.task, labels=labels.fitted(targets[order[: ends[1]]])),
        spans={name: range(ends[i], ends[i + 1]) for i, name in enumerate(SPLITS)},
        rows=rows[order],
        targets=targets[order],
        groups=groups[order],
        digests=images.digests[order],
        marks=images.marks[order],
        sizes=used["size"].copy(),
        levels=levels,
        warnings=warnings,
        skipped=index.skipped + unreadable + found.skipped,
        failures=_failures(config, index, chosen, ~readable | found.damaged),
        notes=index.notes + found.notes + labels.notes() + about_bands,
        kind=found.kind,
        has_own_targets=index.own_targets is not None,
        all_digests=facts["digest"][readable],
        assumed=config.assume,
        places=index.places if found.task.WANTED.amounts or config.has_own_task else (),
    )
    warnings += findings.mixed_depths(used, catalog.levels, catalog.name)
    return catalog


def with_findings(catalog: Catalog) -> Catalog:
    """Adds the warnings, and asks the questions, that come from looking at all splits."""
    duplicates = findings.duplicates(catalog.marks["picture"], catalog.targets, catalog.name)
    return replace(catalog, warnings=[*catalog.warnings, *duplicates, *_label_warnings(catalog)])


def _failures(config: DataConfig, index: Index, chosen: np.ndarray, failed: np.ndarray) -> str:
    for split, name in enumerate(SPLITS):
        in_split = chosen & (index.splits == split)
        unlisted = sum(skipped.split == split for skipped in index.skipped)
        count = unlisted + int((in_split & failed).sum())
        total = unlisted + int(in_split.sum())
        is_too_many = count > 3 + total / 10 or (split != TRAIN and 2 * count > total)
        if is_too_many and getattr(config, f"{name}_size") != 0:
            which = f"{total:,} files of {name}" if total < chosen.sum() else f"{total:,} files"
            return f"{count:,} of the {which} cannot be used, and that is too many to skip"
    return ""


def _changes_to_splits(
    given: np.ndarray, splits: np.ndarray, replaced: Collection[str]
) -> Iterator[str]:
    for split in (VAL, TEST):
        in_split = given == split
        if in_split.any() and (splits[in_split] == UNUSED).all() and SPLITS[split] not in replaced:
            yield (
                f"--{SPLITS[split]}-size is 0, so the {in_split.sum():,} images of {SPLITS[split]} "
                "are not used at all. To train on them, move them to train."
            )
    made = [SPLITS[split] for split in np.setdiff1d(splits, given) if split != UNUSED]
    if len(made) == 1 and not replaced:
        yield f"The data has no {made[0]} split, so one was taken from train."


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


def _label_warnings(catalog: Catalog) -> list[str]:
    labels = catalog.task.labels
    obstacle = labels.obstacle()
    if obstacle:
        return [obstacle]
    warnings = list(labels.ask(catalog.assumed))
    warnings += labels.warnings({split: catalog.targets_of(split) for split in SPLITS})
    if "val" not in catalog.away:  # another site gets a note of its own
        count = catalog.counts["val"]
        warnings += findings.small_validation(count, catalog.kind.error_margin(count))
    return warnings
