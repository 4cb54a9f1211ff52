"""Sets of 8-bit pictures. Any deeper ones among them go to 0 to 255 by levels that they share."""

import math
from typing import NamedTuple, Self

import numpy as np

_LEAST_SENTINEL = 9999  # such as -9999 and -32768, which stand for "no data"


class Levels(NamedTuple):
    """A pixel of `black` becomes 0, and one that is `white` higher becomes 255."""

    white: float = 0  # 0 lets each image's own range decide
    black: float | None = None  # None does the same
    takes_any_bands: bool = True  # of which the first one or three are then used

    @property
    def channels(self) -> int:
        return 3

    def picture(self, pixels: np.ndarray, is_stretched: bool = True) -> np.ndarray:
        return pixels

    @classmethod
    def shared_by(cls, whites: np.ndarray, blacks: np.ndarray) -> Self:
        """The levels that hold those of all these images, so that a dark one stays dark."""
        if not whites.any():
            return cls()
        black = float(blacks.min())
        return cls(float((whites + blacks)[whites > 0].max()) - black, black)


OWN_LEVELS = Levels()


def as_bytes(raw: np.ndarray, shared: Levels, is_inverted: bool) -> tuple[np.ndarray, Levels]:
    """Returns uint8 pixels, and the levels that the image's own range suggests."""
    values = np.nan_to_num(raw, posinf=0, neginf=0)
    is_float = raw.dtype.kind == "f"
    if is_float:
        values = values.clip(-1e38, 1e38)
    values = values.astype(np.float32)
    _replace_no_data(values)
    black = min(float(values.min()), 0)
    own = Levels(white_level(float(values.max()) - black, is_float), black)
    white = shared.white
    if _is_of_another_depth(values, own, shared):
        white = own.white
    elif shared.black is not None:
        black = shared.black
    values -= black
    if is_inverted:
        values = white - values
    values *= 255 / white
    values.round(out=values)
    values.clip(0, 255, out=values)
    return values.astype(np.uint8), own


def _is_of_another_depth(values: np.ndarray, own: Levels, shared: Levels) -> bool:
    """Whether the shared levels would leave it all but black, or mostly white."""
    if not shared.white or (own.white == 1 and shared.white >= 255):
        return True
    return own.white > shared.white and np.median(values) - (shared.black or 0) > shared.white


def _replace_no_data(values: np.ndarray) -> None:
    """In place. A very negative value far below all others marks a hole, and is no measurement."""
    least = values.min()
    if least <= -_LEAST_SENTINEL:
        rest = values[values > least]
        if not rest.size or rest.min() - least > 2 * np.ptp(rest):
            values[values == least] = rest.min(initial=0)


def white_level(peak: float, is_float: bool) -> float:
    """The top of the smallest usual range that holds `peak`: 0 to 1, or 8, 10, 12... bits."""
    if is_float and peak < 2:
        return 1
    bits = math.ceil(math.log2(max(peak, 0) + 1) / 2) * 2
    return 2.0 ** max(8, bits) - 1
