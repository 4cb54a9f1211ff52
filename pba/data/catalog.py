"""The catalog: an index's readable images, split and checked, in the order train, val, test."""

import hashlib
from dataclasses import dataclass

import numpy as np

from pba.config.settings import DataConfig
from pba.data.cache import Cache
from pba.data.findings import describe_problems
from pba.data.index import SPLITS, TRAIN, Index, Skipped, listing
from pba.data.open import open_index
from pba.data.scan import scan
from pba.data.sources import Source
from pba.data.splits import UNUSED, assign_splits
from pba.errors import PBAError


@dataclass
class Catalog:
    source: Source
    classes: list[str]
    spans: dict[str, range]
    rows: np.ndarray  # each image's number in the source
    labels: np.ndarray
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

    def fingerprint(self, *splits: str) -> str:
        """Names the content and labels of `splits`, wherever the files lie."""
        digest = hashlib.sha256(repr(self.classes).encode())
        for split in splits:
            span = slice(self.spans[split].start, self.spans[split].stop)
            digest.update(
                split.encode() + self.digests[span].tobytes() + self.labels[span].tobytes()
            )
        return digest.hexdigest()[:16]

    def check_failures(self, strict: bool) -> None:
        if (strict and self.skipped) or self.unreadable > 3 + len(self.source) / 10:
            first = listing([f"{path} ({reason})" for path, reason in self.skipped], 3)
            why = "--strict allows none" if strict else "that is too many to skip"
            raise PBAError(
                f"{len(self.skipped):,} of the files cannot be used, and {why}: {first}. "
                "Mend or remove them; `pba check` lists them all."
            )

    def class_problem(self) -> str | None:
        if len(self.classes) >= 2:
            return None
        found = f"only the class {self.classes[0]!r}" if self.classes else "no labels"
        return (
            f"The data has {found}. A search needs at least two classes, one folder each, to "
            "measure what helps. To augment images without labels, use `pba apply`."
        )


def build_catalog(config: DataConfig, index: Index | None = None) -> Catalog:
    index = index or open_index(config.data, config.data_root)
    facts, unreadable = scan(index.source, config.workers, Cache(config.cache_gb))
    warnings = list(index.warnings)
    readable = facts["size"][:, 0] > 0
    trained = np.unique(index.labels[readable & (index.splits == TRAIN)])
    known = np.isin(index.labels, trained)
    for split, name in enumerate(SPLITS):
        strangers = np.unique(index.labels[readable & ~known & (index.splits == split)])
        if len(strangers):
            names = listing([repr(index.classes[label]) for label in strangers])
            warnings.append(f"{name} has classes that train lacks; they are left out: {names}.")

    rows = np.flatnonzero(readable & known)
    labels = np.searchsorted(trained, index.labels[rows]).astype(np.int32)
    digests = facts["digest"][rows]
    splits = assign_splits(index.splits[rows], labels, digests, index.groups[rows], config)
    made = [SPLITS[s] for s in np.setdiff1d(splits, index.splits[rows]) if s != UNUSED]
    if len(made) == 1:
        warnings.append(f"The data has no {made[0]} split, so one was taken from train.")

    order = np.lexsort((digests, labels, splits))
    order = order[splits[order] != UNUSED]
    ends = np.searchsorted(splits[order], range(len(SPLITS) + 1)).tolist()
    rows = rows[order]
    whites = facts["white"][rows]
    catalog = Catalog(
        source=index.source,
        classes=[index.classes[label] for label in trained if label >= 0],
        spans={name: range(ends[i], ends[i + 1]) for i, name in enumerate(SPLITS)},
        rows=rows,
        labels=labels[order],
        groups=index.groups[rows],
        digests=digests[order],
        sizes=facts["size"][rows],
        white=float(whites[: ends[1]].max(initial=0)),
        warnings=warnings,
        skipped=index.skipped + unreadable,
        unreadable=len(unreadable),
    )
    warnings += describe_problems(catalog, whites)
    return catalog
