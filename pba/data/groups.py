"""Which images share a source: a patient, a video, or one picture and its copies.

They form a group, which lies in one split only and counts as one observation.
"""

import os
from collections.abc import Callable

import numpy as np

from pba.core.files import short_digest
from pba.data.pixels.thumbnail import SIDE
from pba.formats.index import NO_GROUP, TEST, Index, tie_of

# What an image's source is known by. A 0 is unknown.
MARKS = np.dtype(
    [
        ("picture", "<u8"),  # a digest of its pixels
        ("tie", "<u8"),  # one of its group's name, which holds within one folder of data
        ("name", "<u8"),  # one of its path within the data, without the suffix
        ("noise", "<f4"),  # in the thumbnail
        ("thumbnail", "u1", SIDE**2),
    ]
)

Strata = Callable[[np.ndarray], np.ndarray]  # of the images that a mask chooses


def marks_of(index: Index, facts: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """The marks of some of an index's images. `facts` are those of its scan."""
    source = index.source
    marks = np.zeros(len(rows), MARKS)
    for name in ("picture", "noise", "thumbnail"):
        marks[name] = facts[name][rows]
    paths = (source.name(row).removeprefix(source.root) for row in rows.tolist())
    marks["name"] = [short_digest(os.fsencode(os.path.splitext(path)[0])) for path in paths]
    ties = np.array(index.all_ties())
    if ties.any():
        numbers = _joined(*ties)
        names = np.zeros(len(numbers), np.uint64)
        np.maximum.at(names, numbers, ties[ties.any(1)][0])
        others = np.zeros_like(names)
        np.maximum.at(others, numbers, ties.max(0))
        # The first kind of tie names a group if it can, since other tables may have it too.
        own = np.where(names, names, others)[numbers[rows]]
        marks["tie"] = np.where(own, own ^ np.uint64(tie_of(os.path.realpath(source.root))), 0)
    return marks


def find_groups(marks: np.ndarray, strata: np.ndarray | None) -> np.ndarray:
    """Numbers from 0, which a group's images share. With `strata`, near-duplicates count too."""
    keys = [marks["picture"], marks["tie"]]
    if strata is not None:
        from pba.data.near_duplicates import near_duplicates  # SciPy is slow to import

        _, firsts = np.unique(_joined(marks["picture"]), return_index=True)
        alike = np.zeros(len(marks), np.uint64)
        distinct = marks[firsts]
        alike[firsts] = 1 + near_duplicates(
            distinct["thumbnail"], distinct["noise"], strata[firsts]
        )
        keys.append(alike)
    return _joined(*keys)


def separated(
    marks: np.ndarray, splits: np.ndarray, strata: Strata | None
) -> tuple[np.ndarray, np.ndarray]:
    """Each image's group or NO_GROUP, and whether an earlier split has its source too."""

    def groups_among(chosen: np.ndarray) -> np.ndarray:
        return find_groups(marks[chosen], strata(chosen) if strata else None)

    groups = np.zeros(len(marks), int)
    is_shared = np.zeros(len(marks), bool)
    # The test images come second, so that they have no say in what becomes of the others.
    is_test = splits == TEST
    rounds = ((~is_test, ~is_test), (np.ones_like(is_test), is_test))
    for among, decided in rounds:
        if decided.any():
            found = groups_among(among)
            earliest = np.full(len(found), TEST)
            np.minimum.at(earliest, found, splits[among])
            is_shared[decided] = (splits[among] > earliest[found])[decided[among]]
            groups[decided] = groups.max() + 1 + found[decided[among]]
    return np.where(np.bincount(groups)[groups] > 1, groups, NO_GROUP), is_shared


def _joined(*keys: np.ndarray) -> np.ndarray:
    """Numbers from 0 for the images that any of the keys link, directly or through others."""
    count = len(keys[0])
    firsts = []
    seconds = []
    for key in keys:
        order = np.argsort(key, kind="stable")
        repeats = np.flatnonzero((np.diff(key[order]) == 0) & (key[order][1:] != 0))
        firsts.append(order[repeats])
        seconds.append(order[repeats + 1])
    if not any(map(len, firsts)):
        return np.arange(count)
    from pba.data.near_duplicates import components  # SciPy is slow to import

    return components(count, np.concatenate(firsts), np.concatenate(seconds))
