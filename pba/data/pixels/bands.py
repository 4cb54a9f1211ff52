"""Images that are not 8-bit grey or RGB: which bands are used, and how each is scaled."""

from dataclasses import dataclass

import numpy as np

from pba.core.wording import counted
from pba.data.pixels.decode import Decoded, UnreadableImage
from pba.data.pixels.levels import white_level
from pba.data.pixels.raster import Raster, Stacks
from pba.images.conversion import PICTURE_CHANNELS


@dataclass(frozen=True)
class Bands:
    """Decided over the training images, and stored with the model.

    Each band is scaled so that its `low` becomes 0 and its `high` 1, and stays in floats.
    """

    count: int  # that each file has, or 0 if they differ
    numbers: tuple[int, ...]  # of those that are used, from 0
    dtype: str  # of the files
    stacks: Stacks = Stacks.NONE
    white: float = 0  # the top of the usual range that holds the files' values
    low: tuple[float, ...] = ()
    high: tuple[float, ...] = ()
    # For red, green and blue in pictures: a place in `numbers`, and its scaled black and white.
    shown: tuple[tuple[int, float, float], ...] = ()

    @property
    def channels(self) -> int:
        return len(self.numbers)

    def __str__(self) -> str:
        kind = "floats" if self.dtype == "float32" else self.dtype
        if self.numbers == tuple(range(self.count)):
            return f"{counted(self.count, 'band')} of {kind}"
        noun = "bands" if self.channels > 1 else "band"
        return f"the {noun} {', '.join(str(number + 1) for number in self.numbers)}, of {kind}"

    def values(self, decoded: Decoded, dtype: type = np.float32) -> np.ndarray:
        """The used bands as CHW floats, in the files' own units. Holes are NaN."""
        raster = decoded.as_raster()
        values = self._used(raster, raster.with_holes(dtype))
        if raster.depth != self.dtype:
            values *= self._gain_for(raster.depth, values)
        return values

    def _used(self, raster: Raster, values: np.ndarray) -> np.ndarray:
        if raster.alpha and self.count and raster.bands != self.count:
            values = np.where(values[-1] > 0, values[:-1], np.nan)
        if {len(values), self.count} == set(PICTURE_CHANNELS):  # grey among colour, or the reverse
            values = values.mean(0, keepdims=True).repeat(self.count, 0)
        if len(values) != self.count and (self.count or len(values) <= max(self.numbers)):
            wanted = self.count or f"at least {max(self.numbers) + 1}"
            raise UnreadableImage(
                f"it has {counted(len(values), 'band')}, and the training images have {wanted}"
            )
        return values[list(self.numbers)]

    def _gain_for(self, depth: str, values: np.ndarray) -> float:
        """Brings 8 bits, or floats from 0 to 1, to the range of the others, and the reverse."""
        peak = float(np.nan_to_num(values).max(initial=0))
        own = 255 if depth == "uint8" else white_level(peak, depth == "float32")
        if self.white and ("uint8" in (depth, self.dtype) or 1 in (own, self.white)):
            return self.white / own
        return 1

    def scaled(self, decoded: Decoded) -> np.ndarray:
        """From 0 to 1. Holes are 0, and hot pixels 1."""
        values = self.to_shares(self.values(decoded))
        return np.nan_to_num(values.clip(0, 1, out=values), copy=False)

    def to_shares(self, values: np.ndarray) -> np.ndarray:
        low, span = self.low_and_span(values.dtype)
        return (values - low) / span

    def from_shares(self, shares: np.ndarray) -> np.ndarray:
        low, span = self.low_and_span(shares.dtype)
        return shares * span + low

    def low_and_span(self, dtype: np.dtype | type) -> np.ndarray:
        """Each is shaped to broadcast over CHW."""
        return np.array([self.low, np.subtract(self.high, self.low)], dtype)[..., None, None]

    def picture(self, shares: np.ndarray, is_stretched: bool = True) -> np.ndarray:
        """Three of the scaled bands as 8-bit RGB."""
        planes = []
        for place, black, white in self.shown:
            plane = shares[place]
            planes.append((plane - black) / (white - black) if is_stretched else plane)
        return (255 * np.stack(planes).clip(0, 1)).round().astype(np.uint8)
