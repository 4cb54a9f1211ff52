"""Stratified splits that depend on the images alone: not on a seed, nor on their order."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from pba.core.errors import PBAError
from pba.core.questions import Question, Unanswered
from pba.core.settings import DataConfig, flag
from pba.data.groups import Strata, separated
from pba.formats.index import NO_GROUP, SPLITS, TEST, TRAIN, VAL

UNUSED = -1
HELD_OUT_SHARE = 0.2
_MOST_HELD_OUT = {TEST: 10_000, VAL: 5_000}
_FEWEST_OF_A_CLASS = 3  # in a made split; with fewer, chance too would leave classes out
_LEAST_LEFT = 0.1  # of a given split, once the images that share a source are left out


class Images(NamedTuple):
    """The images to split, with a row for each in every array."""

    given: np.ndarray  # their splits in the user's data
    digests: np.ndarray
    marks: np.ndarray
    strata: Strata
    name: Callable[[int], str]


class Split(NamedTuple):
    splits: np.ndarray
    groups: np.ndarray
    strata: np.ndarray
    warnings: list[str]


def split_by_source(images: Images, config: DataConfig) -> Split:
    """Keeps the user's splits, less what they share with an earlier one, and makes the others."""
    given = images.given
    if not any(_is_wanted(split, config) for split in (VAL, TEST)):
        by_likeness = None
    else:
        by_likeness = None if "independent" in config.assume else images.strata
    groups, is_shared = separated(images.marks, given, by_likeness)
    warnings = []
    for split in (VAL, TEST):
        in_split = given == split
        if not (is_shared & in_split).any() or not _is_wanted(split, config):
            continue
        finding = sharing_in_words(SPLITS[split], is_shared, in_split, images.name)
        if not leaves_too_few(is_shared, in_split):
            warnings.append(f"{finding} They are left out.")
            continue
        remedy = "Split them by source. If they are unrelated, give --assume independent."
        note = Question(finding, remedy, "made-splits").ask(config.assume)
        again = split_by_source(images._replace(given=np.where(in_split, TRAIN, given)), config)
        return again._replace(warnings=[note, *again.warnings])

    strata = np.zeros(len(given), int)
    for split in np.unique(given):  # one by one, so that test labels sway no other
        strata[given == split] = images.strata(given == split)
    kept = np.where(is_shared, UNUSED, given)
    splits = assign_splits(kept, strata, images.digests, groups, config)
    _check_made_splits(kept, splits, strata, groups, images, config)
    return Split(splits, groups, strata, warnings)


def sharing_in_words(
    split: str, is_shared: np.ndarray, in_split: np.ndarray, name: Callable[[int], str]
) -> str:
    shared = np.flatnonzero(is_shared & in_split)
    others = "training" if split == "val" else "training or validation"
    return (
        f"{len(shared):,} of the {in_split.sum():,} images of {split}, such as {name(shared[0])}, "
        f"share a source with {others} images: they are copies or near-duplicates of those, or of "
        "the same group, patient or video."
    )


def leaves_too_few(is_shared: np.ndarray, in_split: np.ndarray) -> bool:
    return bool((in_split & ~is_shared).sum() < _LEAST_LEFT * in_split.sum())


def _is_wanted(split: int, config: DataConfig) -> bool:
    return getattr(config, f"{SPLITS[split]}_size") != 0


def _check_made_splits(
    given: np.ndarray,
    splits: np.ndarray,
    strata: np.ndarray,
    groups: np.ndarray,
    images: Images,
    config: DataConfig,
) -> None:
    """Stops if the groups are too few or too large for a split that stands for the data."""
    is_grouped = (given == TRAIN) & (groups != NO_GROUP)
    if not is_grouped.any():
        return
    freely = assign_splits(given, strata, images.digests, np.full_like(groups, NO_GROUP), config)
    for split, name in enumerate(SPLITS):
        found = strata[(given == TRAIN) & (splits == split)]
        wanted = strata[(given == TRAIN) & (freely == split)]
        classes = len(set(wanted))
        could_have_all = split != TRAIN and len(wanted) >= _FEWEST_OF_A_CLASS * classes > 0
        lacks_classes = could_have_all and 2 * len(set(found)) <= classes
        if 4 * len(found) >= len(wanted) and not lacks_classes:
            continue
        largest = np.flatnonzero(groups == np.bincount(groups[is_grouped]).argmax())
        raise Unanswered(
            f"The images come from too few sources to make a {name} split that shares none: "
            f"{len(largest):,} of them are of one group, patient or video with "
            f"{images.name(largest[0])}. Add other sources, or give splits of your own, or "
            "--val-size 0 and --test-size 0. If they are unrelated, give --assume independent."
        )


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
    """One key for all images of a group."""
    grouped = np.flatnonzero(groups != NO_GROUP)
    # The sum of a group's digests is as evenly spread as one digest; their minimum is not.
    pictures = np.unique(
        np.column_stack([groups[grouped].astype(np.uint64), digests[grouped]]), axis=0
    )
    sums = np.zeros(groups.max(initial=0) + 1, np.uint64)
    np.add.at(sums, pictures[:, 0], pictures[:, 1])
    return np.where(groups == NO_GROUP, digests, sums[groups])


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
