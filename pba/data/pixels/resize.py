"""The four ways to bring an image to the size that a model trains on."""

from dataclasses import dataclass

import numpy as np
from PIL import Image

from pba.data.pixels.levels import OWN_LEVELS, Levels

PAD_GREY = 128


@dataclass(frozen=True)
class Resize:
    """`size` is (height, width). Mode none keeps images whole; a size then only bounds them."""

    mode: str = "none"
    size: tuple[int, int] | None = None
    levels: Levels = OWN_LEVELS  # of images deeper than 8 bits

    @property
    def canvas(self) -> tuple[int, int] | None:
        """The size that every image is stored at, if there is one."""
        return None if self.mode == "none" else self.size

    def least_scale(self, height: int, width: int) -> float:
        if self.size is None:
            return 1
        scales = self.size[0] / height, self.size[1] / width
        return max(scales) if self.mode in ("crop", "stretch") else min(scales)

    def sizes(self, originals: np.ndarray) -> np.ndarray:
        """The (n, 2) sizes that images come out at, without their padding."""
        if self.size is None:
            return originals.astype(np.int32)
        if self.mode in ("crop", "stretch"):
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
        if self.mode != "crop":
            return np.zeros_like(scales), scales
        scales = scales.max(1, keepdims=True).repeat(2, 1)
        return (originals - np.array(self.size) / scales) / 2, scales

    def nearest(self, mask: np.ndarray) -> np.ndarray:
        """Resize the last two axes as `apply` does an image, but without padding or new values."""
        original = (mask.shape[-2], mask.shape[-1])
        size = self.sizes(np.array([original]))[0]
        corner, scale = self.placement(original)

        def nearest_along(axis: int) -> np.ndarray:
            centres = corner[axis] + (np.arange(size[axis]) + 0.5) / scale[axis]
            return centres.astype(int).clip(0, original[axis] - 1)

        rows = nearest_along(0)
        columns = nearest_along(1)
        return mask[..., rows[:, None], columns]

    def apply(self, image: Image.Image, original: tuple[int, int]) -> np.ndarray:
        """Return CHW pixels. `image` may already be a reduction of the `original` size."""
        height, width = self.sizes(np.array([original]))[0].tolist()
        box = None
        if self.mode == "crop":
            scale = min(image.width / width, image.height / height)
            x = max(0, image.width - scale * width) / 2
            y = max(0, image.height - scale * height) / 2
            box = (x, y, image.width - x, image.height - y)
        pixels = np.asarray(image.resize((width, height), Image.Resampling.BILINEAR, box))
        stored = np.full((3, *(self.canvas or (height, width))), PAD_GREY, np.uint8)
        stored[:, :height, :width] = pixels.transpose(2, 0, 1)
        return stored
