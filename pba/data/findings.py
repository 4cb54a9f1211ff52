"""What a user should know about their images before they trust a result."""

import math
from collections.abc import Callable, Iterator

import numpy as np

from pba.core.wording import counted
from pba.data.pixels.decode import white_for

_SMALL_VALIDATION = 200


def duplicates(
    digests: np.ndarray, splits: np.ndarray, targets: np.ndarray, name: Callable[[int], str]
) -> Iterator[str]:
    targets = targets.reshape(len(targets), math.prod(targets.shape[1:]))
    order = np.argsort(digests, kind="stable")
    repeats = np.flatnonzero(np.diff(digests[order]) == 0)
    first = order[repeats]
    second = order[repeats + 1]
    apart = splits[first] != splits[second]
    relabelled = (targets[first] != targets[second]).any(1)
    for found, what in (
        (apart, "lie in different splits, which flatters the scores"),
        (relabelled, "carry two different labels"),
        (~apart & ~relabelled, "lie within one split"),
    ):
        if found.any():
            pairs = zip(first[found][:3], second[found][:3], strict=True)
            shown = "; ".join(f"{name(a)} = {name(b)}" for a, b in pairs)
            yield f"Duplicate images {what} ({found.sum():,} in all): {shown}."


def mixed_depths(whites: np.ndarray, shared: float, name: Callable[[int], str]) -> Iterator[str]:
    apart = [own for own in np.unique(whites[whites > 0]) if white_for(own, shared) != shared]
    odd = np.flatnonzero(np.isin(whites, apart))
    if shared and len(odd):
        yield (
            f"Images deeper than 8 bits have their white at {shared:g}, but {len(odd):,} seem to "
            f"be of another depth and are scaled on their own, such as {name(odd[0])}. If that is "
            "wrong, convert all to 8 bits."
        )


def extra_bands(counts: np.ndarray, name: Callable[[int], str]) -> Iterator[str]:
    found = np.flatnonzero(counts)
    if len(found):
        yield (
            f"Found {counted(len(found), 'image')} with bands beyond grey or red, green and blue, "
            f"such as {name(found[0])}. Only the first are used, so store those that matter first."
        )


def stacks(is_stack: np.ndarray, name: Callable[[int], str]) -> Iterator[str]:
    found = np.flatnonzero(is_stack)
    if len(found):
        yield (
            f"Found {counted(len(found), 'TIFF')} of several pages, such as {name(found[0])}. Only "
            "the first page is used. If they are slices of a volume, save each as its own image."
        )


def small_validation(size: int, margin: float | None) -> Iterator[str]:
    if margin and size < _SMALL_VALIDATION:
        yield (
            f"The validation set is too small to rank members reliably: with {size} images, "
            f"accuracy is uncertain by up to {margin:.0f} points. Add images or raise "
            f"--val-size to {_SMALL_VALIDATION} or more, and trust `pba compare` over the search."
        )


def noise_at_a_site(size: int, margin: float | None) -> Iterator[str]:
    if margin:
        yield (
            f"With {size:,} images at the other site, an error there is uncertain by up to "
            f"{margin:.0f} points. Smaller differences may be luck."
        )
