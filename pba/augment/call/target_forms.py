"""From any form of mask, boxes or keypoints to the engine's `Target`, and back to that form."""

from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from pba.augment.engine.moving import Target, as_coordinates
from pba.core.errors import PBAError
from pba.core.wording import brief
from pba.images.boxes import convert_boxes
from pba.images.conversion import tensor_of_array
from pba.images.nesting import like

_COLUMNS = {"boxes": (4,), "keypoints": (2, 3)}
_WANTED = {
    "masks": "the images' size, {size}",
    "boxes": "x1, y1, x2, y2 in the last axis",
    "keypoints": "x, y and maybe a visibility in the last axis",
}
_SLACK = 1e-3  # of a pixel, so that rounding errors do not widen a box of whole numbers


class TargetForm:
    """A user's target, checked against the `size` of its image, or of its batch of `count`."""

    def __init__(
        self,
        kind: str,
        given: Any,
        owner: int | None,
        count: int,
        size: tuple[int, ...],
        is_padded: bool,
    ) -> None:
        tensor = _as_tensor(kind, given)
        shape = tuple(tensor.shape)
        batch_axes = 1 if owner is None else 0
        self._given = given
        self._dtype = tensor.dtype
        self._box_format = box_format_of(given) if kind == "boxes" else "xyxy"
        self._channels_last = False
        if kind == "masks":
            # As with images, the channels of an array come last.
            sides = len(size)
            has_channels = tensor.ndim == batch_axes + sides + 1 and not isinstance(given, Tensor)
            self._channels_last = has_channels and shape[-sides - 1 : -1] == size
            if self._channels_last:
                tensor = tensor.movedim(-1, batch_axes)
            fits = tensor.shape[-sides:] == size and tensor.ndim >= batch_axes + sides
        elif len(size) == 3:
            raise PBAError(f"Only masks can follow a volume, and not {kind}. Draw them in a mask.")
        else:
            fits = not tensor.numel() or (len(shape) > batch_axes and shape[-1] in _COLUMNS[kind])
            if not is_padded and tuple(getattr(given, "canvas_size", size)) != size:
                raise PBAError(f"The {kind} are for a canvas of {given.canvas_size}, not {size}.")
        if not fits or (owner is None and shape[:1] != (count,)):
            wanted = _WANTED[kind].format(size=size)
            each = f", for each of the {count} images" if owner is None else ""
            raise PBAError(f"{kind}= must have {wanted}{each}, but the shape is {shape}.")
        if self._box_format != "xyxy":
            tensor = convert_boxes(as_coordinates(tensor), self._box_format, "xyxy")
        self.target = Target(kind, tensor, owner)

    def as_given(self, moved: Tensor) -> Any:
        """`moved` in the user's type, dtype, format and layout, and on their device."""
        kind, before, owner = self.target
        if moved is before:
            return self._given
        if kind != "masks" and not self._dtype.is_floating_point:
            moved = _rounded_outwards(moved) if kind == "boxes" else moved.round()
        if self._box_format != "xyxy":
            moved = convert_boxes(moved, "xyxy", self._box_format)
        if self._channels_last:
            moved = moved.movedim(1 if owner is None else 0, -1).contiguous()
        return _in_type_of(self._given, moved.to(before.device, self._dtype))


def box_format_of(boxes: Any) -> str:
    """A tv_tensor's own format. All other boxes are corners."""
    name = boxes.format.name.lower() if getattr(boxes, "format", None) else "xyxy"
    if name not in ("xyxy", "xywh", "cxcywh"):
        raise PBAError("Rotated boxes do not stay rectangles. Give their corners as keypoints=.")
    return name


def _rounded_outwards(boxes: Tensor) -> Tensor:
    low = (boxes[..., :2] + _SLACK).floor()
    high = (boxes[..., 2:] - _SLACK).ceil()
    return torch.cat([low, high], -1)


def _as_tensor(kind: str, given: Any) -> Tensor:
    if isinstance(given, Tensor):
        return given.detach().as_subclass(Tensor)
    try:
        # A palette mask means its indices, not its colours.
        is_array = isinstance(given, np.ndarray | Image.Image)
        return tensor_of_array(np.asarray(given, None if is_array else float))
    except (TypeError, ValueError):
        raise PBAError(f"{kind}= takes tensors or arrays, not {brief(given)}.") from None


def _in_type_of(given: Any, moved: Tensor) -> Any:
    if isinstance(given, Tensor):
        return like(moved, given)
    if isinstance(given, np.ndarray):
        return moved.numpy()
    if not isinstance(given, Image.Image):
        return type(given)(moved.tolist())
    pixels = moved.numpy()
    raw = np.packbits(pixels, 1) if given.mode == "1" else pixels.astype(np.asarray(given).dtype)
    image = given.copy()  # the copy keeps a palette
    image.frombytes(raw.tobytes())
    return image
