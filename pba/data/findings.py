"""What a user should know about their data before they trust a result."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np

from pba.data.decode import white_for
from pba.data.index import listing

if TYPE_CHECKING:
    from pba.data.catalog import Catalog

_TINY_CLASS = 2
_STRONG_IMBALANCE = 10
SMALL_VALIDATION = 200


def describe_problems(catalog: Catalog, whites: np.ndarray) -> list[str]:
    if not len(catalog.rows):
        return []
    return [*_duplicates(catalog), *_depths(catalog, whites), *_classes(catalog)]


def _duplicates(catalog: Catalog) -> Iterator[str]:
    order = np.argsort(catalog.digests, kind="stable")
    repeats = np.flatnonzero(np.diff(catalog.digests[order]) == 0)
    first, second = order[repeats], order[repeats + 1]
    ends = [span.stop for span in catalog.spans.values()]
    split_a, split_b = (np.searchsorted(ends, places, side="right") for places in (first, second))
    relabelled = catalog.labels[first] != catalog.labels[second]
    for found, what in (
        (split_a != split_b, "lie in different splits, which flatters the scores"),
        (relabelled, "carry two different labels"),
        ((split_a == split_b) & ~relabelled, "lie within one split"),
    ):
        if found.any():
            pairs = [
                " = ".join(catalog.source.name(catalog.rows[place]) for place in pair)
                for pair in zip(first[found][:3], second[found][:3], strict=True)
            ]
            yield f"Duplicate images {what} ({found.sum():,} in all): {'; '.join(pairs)}."


def _depths(catalog: Catalog, whites: np.ndarray) -> Iterator[str]:
    apart = [
        own
        for own in np.unique(whites[whites > 0])
        if white_for(own, catalog.white) != catalog.white
    ]
    odd = np.isin(whites, apart)
    if catalog.white and odd.any():
        yield (
            f"Images deeper than 8 bits have their white at {catalog.white:g}, but {odd.sum():,} "
            "seem to be of another depth and are scaled on their own, such as "
            f"{catalog.source.name(catalog.rows[odd][0])}. If that is wrong, convert all to 8 bits."
        )


def _classes(catalog: Catalog) -> Iterator[str]:
    if problem := catalog.class_problem():
        yield problem
        return
    counts = {
        split: np.bincount(catalog.labels[span.start : span.stop], minlength=len(catalog.classes))
        for split, span in catalog.spans.items()
    }

    def named(found: np.ndarray) -> str:
        return listing([repr(catalog.classes[label]) for label in np.flatnonzero(found)])

    train = counts["train"]
    if (train <= _TINY_CLASS).any():
        yield f"Classes with only one or two training images: {named(train <= _TINY_CLASS)}."
    if train.max() >= _STRONG_IMBALANCE * train.min():
        yield (
            f"The classes are imbalanced: {train.min():,} to {train.max():,} training images each. "
            "Consider --metric balanced-accuracy."
        )
    for split in ("val", "test"):
        if counts[split].any() and not counts[split].all():
            yield f"{split} has no image of {named(counts[split] == 0)}."
    if 0 < (size := counts["val"].sum()) < SMALL_VALIDATION:
        yield (
            f"The validation set is too small to rank members reliably: with {size} images, "
            f"accuracy is uncertain by up to {100 / np.sqrt(size):.0f} points. Add images or raise "
            f"--val-size to {SMALL_VALIDATION} or more, and trust `pba compare` over the search."
        )
