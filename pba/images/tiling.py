"""Square parts of a large image: patches anywhere, and tiles that cover it."""

import math
from typing import Any, NamedTuple

import numpy as np

OVERLAP = 0.25  # the least share of a tile's side that the next one has too


class Tiling(NamedTuple):
    """Tiles are spread evenly from edge to edge. Only in a smaller image do they overhang."""

    size: tuple[int, int]  # of the image
    side: int
    overlap: float = OVERLAP

    def starts(self, axis: int) -> np.ndarray:
        room = max(0, self.size[axis] - self.side)
        steps = math.ceil(room / (self.side * (1 - self.overlap)))
        return np.linspace(0, room, steps + 1).round().astype(int)

    def corners(self) -> np.ndarray:
        """(tiles, 2): each one's top and left, row by row."""
        return np.stack(np.meshgrid(self.starts(0), self.starts(1), indexing="ij"), 2).reshape(
            -1, 2
        )


def cut(image: np.ndarray, corners: np.ndarray, side: int, pad: Any) -> np.ndarray:
    """The patches of a CHW image at these tops and lefts, as NCHW."""
    patches = np.full((len(corners), len(image), side, side), pad, image.dtype)
    for patch, (top, left) in zip(patches, corners.tolist(), strict=True):
        part = image[:, top : top + side, left : left + side]
        patch[:, : part.shape[1], : part.shape[2]] = part
    return patches
