"""Reads every mask once, and counts how its values lie."""

import hashlib
import io
from collections import defaultdict
from typing import NamedTuple

import numpy as np

from pba.core.log import progress
from pba.core.threads import read_ahead
from pba.data.pixels.cache import Cache
from pba.data.pixels.decode import UnreadableImage
from pba.data.pixels.masks import StoredMask, are_inner, channels, read_mask, runs
from pba.data.pixels.reading import threads_for
from pba.data.pixels.scan import stamps_of
from pba.formats.index import Skipped
from pba.formats.sources import Files, Source

# A row of `MaskScan.tally` is for one value in one kind of file. Its last four columns count the
# masks that hold it, its pixels, those amid their like, and those on a slope between two others.
SPLIT, IS_LOSSY, KIND, VALUE, COLOUR, MASKS, PIXELS, INNER, BETWEEN = range(9)
PLAIN, PALETTE, RGB = range(3)
MASK_FACTS = np.dtype(
    [("digest", "<u8"), ("size", "<i4", 2), ("is_lossy", "?"), ("is_turned", "?")]
)
_MOST_VALUES = 1024  # that are counted in one mask


class MaskScan(NamedTuple):
    facts: np.ndarray  # MASK_FACTS, with a size of 0 where a mask cannot be read
    splits: np.ndarray
    tally: np.ndarray
    skipped: list[Skipped]


def scan_masks(source: Source, splits: np.ndarray, threads: int | None, cache: Cache) -> MaskScan:
    rows = range(len(source))
    entry = None
    if isinstance(source, Files):
        stamps = stamps_of(source)
        entry = "masks-" + hashlib.sha256(stamps.tobytes() + splits.tobytes()).hexdigest()[:24]
        stored = cache.read(entry)
        if stored is not None and len(stored):
            found = np.load(io.BytesIO(stored.data))
            return MaskScan(found["facts"], splits, found["tally"], [])

    def attempt(row: int) -> Skipped | tuple[tuple, np.ndarray]:
        try:
            mask = read_mask(source, row)
        except UnreadableImage as error:
            return Skipped(source.name(row), str(error))
        own = (mask.digest, mask.values.shape, mask.is_lossy, mask.is_turned)
        return own, _tally(mask, splits[row])

    facts = np.zeros(len(rows), MASK_FACTS)
    sums: dict[tuple, list[int]] = defaultdict(lambda: [0] * 4)
    skipped = []
    with progress("Checking masks", len(rows)) as update:
        for row, result in enumerate(read_ahead(attempt, rows, threads_for(source, threads))):
            update(row)
            if isinstance(result, Skipped):
                skipped.append(result)
                continue
            facts[row], counts = result
            for line in counts.tolist():
                key = tuple(line[:MASKS])
                sums[key] = list(map(sum, zip(sums[key], line[MASKS:], strict=True)))
    tally = np.array([(*key, *sums[key]) for key in sorted(sums)], np.int64).reshape(
        -1, BETWEEN + 1
    )
    if entry and not skipped:
        file = io.BytesIO()
        np.savez(file, facts=facts, tally=tally)
        content = np.frombuffer(file.getvalue(), np.uint8)
        # A part of this entry would be of no use.
        cache.read_or_build(
            entry, len(content), lambda room: [content] if room >= len(content) else []
        )
    return MaskScan(facts, splits, tally, skipped)


def _tally(mask: StoredMask, split: int) -> np.ndarray:
    """A row for each of the mask's most frequent values."""
    values, of_runs, lengths = runs(mask.values)
    pixels = np.bincount(of_runs, lengths).astype(int)
    ys, xs = np.nonzero(~are_inner(mask.values))
    places = np.searchsorted(values, mask.values[ys, xs])
    inner = pixels - np.bincount(places, minlength=len(values))
    between = np.bincount(places[_lie_between(mask, ys, xs)], minlength=len(values))
    if mask.is_colour:
        kind = RGB
    elif mask.palette is not None:
        kind = PALETTE
    else:
        kind = PLAIN
    keys = (split, mask.is_lossy, kind, values, mask.colours(values))
    columns = np.broadcast_arrays(*keys, 1, pixels, inner, between)
    most_frequent = np.argsort(-pixels, kind="stable")[:_MOST_VALUES]
    return np.stack(columns, 1)[most_frequent]


def _lie_between(mask: StoredMask, ys: np.ndarray, xs: np.ndarray) -> np.ndarray:
    """Whether each of these pixels is a blend of its neighbours to either side, as on a smoothed
    edge. A thin line is not: it has the same on both sides, or more of itself on one.
    """
    framed = np.pad(mask.values, 1, "edge")

    def levels(down: int, right: int) -> np.ndarray:
        values = framed[ys + 1 + down, xs + 1 + right]
        return channels(values) if mask.is_colour else values[:, None]

    own = levels(0, 0)
    is_between = np.zeros(len(ys), bool)
    for down, right in ((0, 1), (1, 0)):
        before = own - levels(-down, -right)
        after = levels(down, right) - own
        is_between |= (np.sign(before) * np.sign(after) >= 0).all(1) & before.any(1) & after.any(1)
    return is_between
