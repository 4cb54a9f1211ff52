"""What a user should know about their images before they trust a result."""

import math
from collections.abc import Callable, Iterator

import numpy as np

from pba.data.pixels.bands import Bands
from pba.data.pixels.levels import Levels

_SMALL_VALIDATION = 200


def duplicates(
    digests: np.ndarray, targets: np.ndarray, name: Callable[[int], str]
) -> Iterator[str]:
    targets = targets.reshape(len(targets), math.prod(targets.shape[1:]))
    order = np.argsort(digests, kind="stable")
    repeats = np.flatnonzero(np.diff(digests[order]) == 0)
    first = order[repeats]
    second = order[repeats + 1]
    relabelled = (targets[first] != targets[second]).any(1)
    for found, what in (
        (relabelled, "carry two different labels"),
        (~relabelled, "lie within one split"),
    ):
        if found.any():
            pairs = zip(first[found][:3], second[found][:3], strict=True)
            shown = "; ".join(f"{name(a)} = {name(b)}" for a, b in pairs)
            yield f"Duplicate images {what} ({found.sum():,} in all): {shown}."


def mixed_depths(
    facts: np.ndarray, shared: Levels | Bands, name: Callable[[int], str]
) -> Iterator[str]:
    """`facts` are those of a scan."""
    if isinstance(shared, Bands):
        others = np.flatnonzero(facts["depth"] != shared.dtype.encode())
        if len(others):
            yield (
                f"Most images hold {shared.dtype}, but {len(others):,} do not, such as "
                f"{name(others[0])}. Any of 8 bits or from 0 to 1 are scaled to the others' range."
            )
        return
    whites = facts["white"]
    are_shares = (whites == 1) & (shared.white >= 255)
    odd = np.flatnonzero(are_shares | (whites > shared.white))
    if shared.white and len(odd):
        yield (
            f"Images deeper than 8 bits have their white at {shared.white:g}, but {len(odd):,} are "
            f"brighter or run from 0 to 1, such as {name(odd[0])}. Bright spots are clipped, and "
            "an image of another depth is scaled on its own."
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
