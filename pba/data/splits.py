"""Stratified splits that depend on the images alone: not on a seed, nor on file names or order."""

import numpy as np

from pba.core.errors import PBAError
from pba.core.settings import DataConfig, flag
from pba.formats.index import NO_GROUP, SPLITS, TEST, TRAIN, VAL

UNUSED = -1
HELD_OUT_SHARE = 0.2
_MOST_HELD_OUT = {TEST: 10_000, VAL: 5_000}


def assign_splits(
    given: np.ndarray,
    strata: np.ndarray,
    digests: np.ndarray,
    groups: np.ndarray,
    config: DataConfig,
) -> np.ndarray:
    """Take each missing split out of the training images, then cut splits to the sizes asked."""
    splits = given.copy()
    pool = np.flatnonzero(given == TRAIN)
    keys = digests.copy()
    keys[pool] = _shared_keys(digests[pool], groups[pool])
    sizes = {TEST: config.test_size, VAL: config.val_size, TRAIN: config.train_size}
    for split, size in sizes.items():
        is_made = split != TRAIN and not (given == split).any()
        rows = np.flatnonzero(splits == (TRAIN if is_made else split))
        most = len(rows) - 1 if is_made else len(rows)  # one image must be left to train on
        if size is not None and size > most:
            raise PBAError(
                f"{flag(SPLITS[split] + '_size')} is {size:,}, but there are only {len(rows):,} "
                "images to take them from. Ask for fewer."
            )
        if is_made:
            if size is None:
                size = min(max(1, round(HELD_OUT_SHARE * len(pool))), _MOST_HELD_OUT[split])
            drawn = _draw(strata[rows], keys[rows], size)
            splits[rows[drawn]] = split
        elif size == 0:
            splits[rows] = UNUSED
        elif size is not None:
            order = np.argsort(np.argsort(digests[rows], kind="stable"))
            surplus = _draw(strata[rows], order, len(rows) - size)
            splits[rows[surplus]] = UNUSED
    return splits


def _shared_keys(digests: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """One key for all images that must stay together: copies, a group, and chains of both."""
    grouped = np.flatnonzero(groups != NO_GROUP)
    if not len(grouped):
        return digests
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    distinct, picture = np.unique(digests, return_inverse=True)
    nodes = len(distinct) + groups.max() + 1
    edges = (picture[grouped], len(distinct) + groups[grouped])
    graph = coo_array((np.ones(len(grouped)), edges), (nodes, nodes))
    _, component = connected_components(graph)
    # The sum of a unit's digests is as evenly spread as one digest; their minimum is not.
    keys = np.zeros(nodes, np.uint64)
    np.add.at(keys, component[: len(distinct)], distinct)
    return keys[component[picture]]


def _draw(strata: np.ndarray, keys: np.ndarray, count: int) -> np.ndarray:
    """Mark about `count` images: whole keys, in the strata's proportions, never a whole stratum."""
    if not count or not len(strata):
        return np.zeros(len(strata), bool)
    # Spread each stratum evenly over 0 to 1, so that any prefix of that order is stratified.
    order = np.lexsort((keys, strata))
    _, firsts, totals = np.unique(strata[order], return_index=True, return_counts=True)
    ranks = np.empty(len(strata))
    ranks[order] = (np.arange(len(strata)) - firsts.repeat(totals) + 0.5) / totals.repeat(totals)
    # A unit is all images of one key.
    _, unit, unit_sizes = np.unique(keys, return_inverse=True, return_counts=True)
    unit_ranks = np.bincount(unit, ranks) / unit_sizes
    queue = np.argsort(unit_ranks, kind="stable")
    last_of_each_stratum = order[firsts + totals - 1]
    queue = queue[~np.isin(queue, unit[last_of_each_stratum])]
    # A unit is taken if its middle lies within the count, and the first one always.
    wanted = unit_sizes[queue].cumsum() - unit_sizes[queue] / 2 < count
    wanted[:1] = True
    return np.isin(unit, queue[wanted])
