"""The catalog: an index's readable images, split and checked, in the order train, val, test."""

import hashlib
from dataclasses import dataclass

import numpy as np

from pba.config.settings import DataConfig
from pba.data import findings
from pba.data.index import open_index
from pba.data.index.entries import NO_GROUP, SPLITS, TRAIN, Index, Skipped
from pba.data.index.sources import Source
from pba.data.pixels.cache import Cache
from pba.data.pixels.resize import Resize
from pba.data.pixels.scan import scan
from pba.data.pixels.store import Pixels
from pba.data.splits import UNUSED, assign_splits
from pba.errors import PBAError, listing
from pba.tasks.classification import Classification
from pba.tasks.task import Task


@dataclass
class Catalog:
    source: Source
    task: Task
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

    @property
    def counts(self) -> dict[str, int]:
        return {name: len(span) for name, span in self.spans.items()}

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
        images = self.source, self.rows, self.digests, self.sizes
        return Pixels(*images, resize, Cache(cache_gb), threads)

    def fingerprint(self, *splits: str) -> str:
        """Names the content and targets of `splits`, wherever the files lie."""
        digest = hashlib.sha256(repr(self.task.names).encode())
        for split in splits:
            content = self.digests[self.spans[split]].tobytes() + self.targets_of(split).tobytes()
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


def build_catalog(config: DataConfig, index: Index | None = None) -> Catalog:
    index = index or open_index(config.data, config.data_root)
    facts, unreadable = scan(index.source, config.workers, Cache(config.cache_gb))
    warnings = list(index.warnings)
    readable = facts["size"][:, 0] > 0
    trained = index.labels[readable & (index.splits == TRAIN)]
    task = Classification.of_training(index.classes, trained)
    targets, known = task.targets(index.classes, index.labels)
    for split, name in enumerate(SPLITS):
        strangers = np.unique(index.labels[readable & ~known & (index.splits == split)])
        if len(strangers):
            names = listing([repr(index.classes[label]) for label in strangers])
            warnings.append(f"{name} has classes that train lacks; they are left out: {names}.")

    rows = np.flatnonzero(readable & known)
    strata = task.strata(targets[rows])
    digests = facts["digest"][rows]
    splits = assign_splits(index.splits[rows], strata, digests, index.groups[rows], config)
    made = [SPLITS[s] for s in np.setdiff1d(splits, index.splits[rows]) if s != UNUSED]
    if len(made) == 1:
        warnings.append(f"The data has no {made[0]} split, so one was taken from train.")

    order = np.lexsort((digests, strata, splits))
    order = order[splits[order] != UNUSED]
    ends = np.searchsorted(splits[order], range(len(SPLITS) + 1)).tolist()
    rows = rows[order]
    whites = facts["white"][rows]
    catalog = Catalog(
        source=index.source,
        task=task,
        spans={name: range(ends[i], ends[i + 1]) for i, name in enumerate(SPLITS)},
        rows=rows,
        targets=targets[rows],
        groups=index.groups[rows],
        digests=digests[order],
        sizes=facts["size"][rows],
        white=float(whites[: ends[1]].max(initial=0)),
        warnings=warnings,
        skipped=index.skipped + unreadable,
        unreadable=len(unreadable),
    )
    warnings += findings.duplicates(catalog.digests, splits[order], catalog.targets, catalog.name)
    warnings += findings.mixed_depths(whites, catalog.white, catalog.name)
    if obstacle := task.obstacle():
        warnings += [obstacle] if len(rows) else []
    else:
        warnings += task.warnings({split: catalog.targets_of(split) for split in SPLITS})
        warnings += findings.small_validation(catalog.counts["val"])
    return catalog
