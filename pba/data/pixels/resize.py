"""The ways to bring an image to the size that a model trains on."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from PIL import Image

from pba.data.pixels.bands import Bands
from pba.data.pixels.decode import Decoded, UnreadableImage
from pba.data.pixels.levels import OWN_LEVELS, Levels
from pba.data.pixels.raster import Alpha, Stacks
from pba.images.conversion import PICTURE_CHANNELS

PAD_GREY = 128


@dataclass(frozen=True)
class Resize:
    """`size` is (height, width). Mode none keeps images whole; a size then only bounds them.

    Mode middle is a crop that does not shrink, and so gives a patch.
    """

    mode: str = "none"
    size: tuple[int, int] | None = None
    levels: Levels | Bands = OWN_LEVELS

    @property
    def bands(self) -> Bands | None:
        """With them, pixels are floats from 0 to 1. Otherwise they are uint8 RGB."""
        return self.levels if isinstance(self.levels, Bands) else None

    @property
    def stacks(self) -> Stacks:
        return self.bands.stacks if self.bands else Stacks.NONE

    @property
    def pad(self) -> np.generic:
        """What padding holds, in the pixels' type."""
        return np.float32(0.5) if self.bands else np.uint8(PAD_GREY)

    @property
    def canvas(self) -> tuple[int, int] | None:
        """The size that every image is stored at, if there is one."""
        return None if self.mode == "none" else self.size

    def least_scale(self, height: int, width: int) -> float:
        if self.size is None or self.mode == "middle":
            return 1
        scales = self.size[0] / height, self.size[1] / width
        return max(scales) if self.mode in ("crop", "stretch") else min(scales)

    def sizes(self, originals: np.ndarray) -> np.ndarray:
        """The (n, 2) sizes that images come out at, without their padding."""
        if self.size is None:
            return originals.astype(np.int32)
        if self.mode in ("crop", "middle", "stretch"):
            return np.broadcast_to(np.array(self.size, np.int32), originals.shape)
        scale = (self.size / originals).min(1, keepdims=True)
        if self.mode == "none":
            scale = scale.clip(max=1)
        return (originals * scale).round().clip(min=1).astype(np.int32)

    def placement(self, original: tuple[int, int]) -> tuple[np.ndarray, np.ndarray]:
        """A point (y, x) of the original lands at (point - corner) * scale. Returns both."""
        corners, scales = self.placements(np.array([original]))
        return corners[0], scales[0]

    def placements(self, originals: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The corners and scales for (n, 2) sizes."""
        scales = self.sizes(originals) / originals
        if self.mode not in ("crop", "middle"):
            return np.zeros_like(scales), scales
        scales = scales.max(1, keepdims=True).repeat(2, 1)
        if self.mode == "crop":
            return (originals - np.array(self.size) / scales) / 2, scales
        scales = scales.clip(min=1)
        return ((originals - np.array(self.size) / scales) // 2).clip(min=0), scales

    def nearest(self, mask: np.ndarray) -> np.ndarray:
        """Resize the last two axes as `apply` does an image, but without padding or new values."""
        original = (mask.shape[-2], mask.shape[-1])
        size = self.sizes(np.array([original]))[0]
        if tuple(size) == original:
            return mask
        corner, scale = self.placement(original)

        def nearest_along(axis: int) -> np.ndarray:
            centres = corner[axis] + (np.arange(size[axis]) + 0.5) / scale[axis]
            return centres.astype(int).clip(0, original[axis] - 1)

        rows = nearest_along(0)
        columns = nearest_along(1)
        return mask[..., rows[:, None], columns]

    def apply(self, decoded: Decoded) -> np.ndarray:
        """Return CHW pixels. Raises UnreadableImage if the image has other bands."""
        if isinstance(self.levels, Bands):
            return self.of_floats(self.levels.scaled(decoded), decoded.size, self.pad)
        if decoded.raster and not self.levels.takes_any_bands:
            count = decoded.raster.bands - (decoded.raster.alpha != Alpha.NONE)
            if count not in PICTURE_CHANNELS:
                raise UnreadableImage(f"it has {count} bands, and the training images are RGB")
        image, _ = decoded.as_rgb(self.levels)
        return self._padded(self._resized(image, decoded.size).transpose(2, 0, 1), self.pad)

    def of_floats(self, bands: np.ndarray, original: tuple[int, int], pad: Any) -> np.ndarray:
        resized = [self._resized(Image.fromarray(band), original) for band in bands]
        return self._padded(np.stack(resized), pad)

    def _padded(self, pixels: np.ndarray, pad: Any) -> np.ndarray:
        channels, height, width = pixels.shape
        stored = np.full((channels, *(self.canvas or (height, width))), pad, pixels.dtype)
        stored[:, :height, :width] = pixels
        return stored

    def _resized(self, image: Image.Image, original: tuple[int, int]) -> np.ndarray:
        """`image` may already be a reduction of the `original` size."""
        height, width = self.sizes(np.array([original]))[0].tolist()
        box = None
        if self.mode == "middle":
            (top, left), (scale, _) = self.placement(original)
            right = min(left + width / scale, image.width)
            box = (left, top, right, min(top + height / scale, image.height))
        if self.mode == "crop":
            scale = min(image.width / width, image.height / height)
            x = max(0, image.width - scale * width) / 2
            y = max(0, image.height - scale * height) / 2
            box = (x, y, image.width - x, image.height - y)
        return np.asarray(image.resize((width, height), Image.Resampling.BILINEAR, box))
