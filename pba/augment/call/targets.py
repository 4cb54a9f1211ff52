"""Masks, boxes and keypoints: from the user's form to tensors, through the plan, and back."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from pba.augment.call.lookalikes import check_units
from pba.augment.engine.backends import apply_plan
from pba.augment.engine.backends.interface import Inputs
from pba.augment.engine.coordinates import moved_boxes, moved_points
from pba.core.errors import PBAError
from pba.core.wording import brief
from pba.images.conversion import tensor_of_array
from pba.images.devices import upload
from pba.images.nesting import like
from pba.images.padding import holds, padded

_AS_WIDE = {1: torch.int8, 2: torch.int16, 4: torch.int32, 8: torch.int64}
_COLUMNS = {"boxes": (4,), "keypoints": (2, 3)}
_SLACK = 1e-3  # of a pixel, so that rounding errors do not widen a box of whole numbers


@dataclass
class Target:
    """`owner` is the number of its image, or None if its first axis counts the images."""

    kind: str  # masks, boxes or keypoints
    value: Any  # as the user gave it, and in the end as they get it back
    owner: int | None


@dataclass
class Unpacked:
    """A target as a plain tensor. A mask's last axes are its height and width; boxes are XYXY."""

    kind: str
    tensor: Tensor
    owner: int | None
    finish: Callable[[Tensor], None]  # hands the moved tensor back to the target


def unpack(target: Target, count: int, size: tuple[int, ...], is_padded: bool) -> Unpacked:
    """`size` is that of the target's image, or of the batch of `count`."""
    kind = target.kind
    given = target.value
    tensor = _as_tensor(kind, given)
    dtype = tensor.dtype
    device = tensor.device
    is_batched = target.owner is None
    batch_axes = 1 if is_batched else 0
    shape = tuple(tensor.shape)
    channels_last = False
    if kind == "masks":
        # As with images, the channels of an array come last.
        has_channels = tensor.ndim == batch_axes + 3
        channels_last = has_channels and not isinstance(given, Tensor) and shape[-3:-1] == size
        if channels_last:
            tensor = tensor.movedim(-1, -3)
        fits = tensor.shape[-2:] == size and tensor.ndim >= batch_axes + 2
    else:
        fits = not tensor.numel() or (len(shape) > batch_axes and shape[-1] in _COLUMNS[kind])
        if not is_padded and tuple(getattr(given, "canvas_size", size)) != size:
            raise PBAError(f"The {kind} are for a canvas of {given.canvas_size}, not {size}.")
    box_format = _box_format(given) if kind == "boxes" else None
    if not fits or (is_batched and shape[:1] != (count,)):
        each = f", for each of the {count} images" if is_batched else ""
        raise PBAError(f"{kind}= must have {_wanted(kind, size)}{each}, but the shape is {shape}.")

    def finish(moved: Tensor) -> None:
        if kind != "masks" and not dtype.is_floating_point:
            moved = _whole_boxes(moved) if kind == "boxes" else moved.round()
        if box_format:
            moved = _reformatted(moved, "XYXY", box_format)
        if channels_last:
            moved = moved.movedim(-3, -1).contiguous()
        target.value = _as_given(moved.to(device, dtype), given)

    if box_format:
        tensor = _reformatted(tensor.to(_widest_float(device)), box_format, "XYXY")
    return Unpacked(kind, tensor, target.owner, finish)


def _box_format(boxes: Any) -> str | None:
    """The name of a tv_tensor's format."""
    box_format = getattr(boxes, "format", None)
    if not box_format:
        return None
    if box_format.name not in ("XYXY", "XYWH", "CXCYWH"):
        raise PBAError("Rotated boxes do not stay rectangles. Give their corners as keypoints=.")
    return box_format.name


def _wanted(kind: str, size: tuple[int, ...]) -> str:
    if kind == "masks":
        return f"the images' size, {size}"
    if kind == "boxes":
        return "x1, y1, x2, y2 in the last axis"
    return "x, y and maybe a visibility in the last axis"


def apply_with_targets(inputs: Inputs, targets: Sequence[Unpacked], mask_fill: float) -> Tensor:
    """Return the images, and finish each target."""
    masks = [target for target in targets if target.kind == "masks"]
    inputs = inputs._replace(may_reflect=len(masks) == len(targets))
    images = _apply_with_masks(inputs, masks, mask_fill) if masks else apply_plan(inputs).images
    for kind in ("boxes", "keypoints"):
        found = [target for target in targets if target.kind == kind and target.tensor.numel()]
        for device in {target.tensor.device for target in found}:
            _move_coordinates(inputs, [each for each in found if each.tensor.device == device])
    return images


def _apply_with_masks(inputs: Inputs, masks: list[Unpacked], fill: float) -> Tensor:
    """One mask for the whole batch goes through the back end. For any other assortment the pixels'
    indices do, and the masks are read at those.
    """
    count, _, *size = inputs.images.shape
    device = inputs.images.device
    fills = [bits_of(fill, mask.tensor.dtype) for mask in masks]
    planes = [_as_integers(mask.tensor.to(device)) for mask in masks]
    if len(masks) == 1 and planes[0].numel() and (masks[0].owner is None or count == 1):
        whole = planes[0].view(count, -1, *size)
        images, moved = apply_plan(inputs._replace(masks=whole, mask_fill=fills[0]))
        assert moved is not None
        masks[0].finish(moved.view(masks[0].tensor.dtype).view(planes[0].shape))
        return images

    indices = torch.arange(size[0] * size[1], dtype=torch.int32, device=device).view(size)
    images, moved = apply_plan(inputs._replace(masks=indices.repeat(count, 1, 1, 1), mask_fill=-1))
    assert moved is not None
    for mask, values, bits in zip(masks, planes, fills, strict=True):
        if values.numel():
            sources = moved if mask.owner is None else moved[mask.owner, None]
            found = _read_at(values, sources, size, bits)
            mask.finish(found.view(mask.tensor.dtype).view_as(values))
    return images


def _as_integers(mask: Tensor) -> Tensor:
    """The same bits, in the signed type that back ends move."""
    return mask.contiguous().view(_AS_WIDE[mask.element_size()])


def _read_at(mask: Tensor, sources: Tensor, size: list[int], fill: int) -> Tensor:
    """`sources` holds each pixel's flat index into a canvas of `size`, or -1 for `fill`."""
    height, width = mask.shape[-2:]
    index = sources[..., :height, :width].flatten(2)
    planes = mask.view(len(index), -1, height, width)
    if [height, width] != size:
        planes = padded(list(planes), size)
    flat = planes.flatten(2)
    found = flat.gather(2, index.clamp(min=0).long().expand(*flat.shape[:2], -1))
    return found.masked_fill_(index < 0, fill)


def _move_coordinates(inputs: Inputs, targets: list[Unpacked]) -> None:
    """All boxes or all points of a batch at once, on the device where they lie."""
    count = len(inputs.images)
    device = targets[0].tensor.device
    is_boxes = targets[0].kind == "boxes"
    columns = 4 if is_boxes else 2

    parts = []
    owners: list[Any] = []  # the number of each row's image
    for target in targets:
        part = target.tensor.reshape(-1, target.tensor.shape[-1]).to(_widest_float(device))
        parts.append(part)
        if target.owner is None:
            owners.append(np.arange(count).repeat(len(part) // count))
        else:
            owners.append([target.owner] * len(part))
    index = upload(np.concatenate(owners), device)
    sizes = inputs.own_sizes()
    sizes = upload(np.array(sizes.numpy()), device) if sizes.is_cpu else sizes.to(device)

    rows = inputs.window.rows(count)
    coordinates = torch.cat([part[:, :columns] for part in parts])
    if coordinates.is_cpu:  # to look at them on a GPU would make it wait
        check_units(coordinates.numpy())
    if is_boxes:
        moved = moved_boxes(coordinates, index, rows, sizes, inputs.min_visibility)
    else:
        moved = moved_points(coordinates, index, rows, sizes)
    xy = moved[:, :2]
    in_frame = ((xy >= -0.5) & (xy <= sizes[index].flip(1) - 0.5)).all(1, keepdim=True)

    lengths = [len(part) for part in parts]
    for target, part, new, visible in zip(
        targets, parts, moved.split(lengths), in_frame.split(lengths), strict=True
    ):
        visibility = part[:, columns:] * visible  # no columns, unless keypoints came with one
        target.finish(torch.cat([new, visibility], 1).view(target.tensor.shape))


@lru_cache(maxsize=64)
def bits_of(fill: float, dtype: torch.dtype) -> int:
    if not holds(dtype, fill):
        raise PBAError(f"A {dtype} mask cannot hold mask_fill={fill}. Change one or the other.")
    return int(_as_integers(torch.tensor([fill], dtype=torch.float64).to(dtype)))


def _widest_float(device: torch.device) -> torch.dtype:
    return torch.float32 if device.type == "mps" else torch.float64


def _whole_boxes(boxes: Tensor) -> Tensor:
    low = (boxes[..., :2] + _SLACK).floor()
    high = (boxes[..., 2:] - _SLACK).ceil()
    return torch.cat([low, high], -1)


def _reformatted(boxes: Tensor, old: str, new: str) -> Tensor:
    from torchvision.ops import box_convert

    return box_convert(boxes, old.lower(), new.lower()) if boxes.numel() else boxes


def _as_tensor(kind: str, given: Any) -> Tensor:
    if isinstance(given, Tensor):
        return given.detach().as_subclass(Tensor)
    try:
        # A palette mask means its indices, not its colours.
        is_array = isinstance(given, np.ndarray | Image.Image)
        return tensor_of_array(np.asarray(given, None if is_array else float))
    except (TypeError, ValueError):
        raise PBAError(f"{kind}= takes tensors or arrays, not {brief(given)}.") from None


def _as_given(moved: Tensor, given: Any) -> Any:
    if isinstance(given, Tensor):
        return like(moved, given)
    if isinstance(given, Image.Image):
        pixels = moved.numpy()
        if given.mode == "1":
            raw = np.packbits(pixels, 1)
        else:
            raw = pixels.astype(np.asarray(given).dtype)
        image = given.copy()  # the copy keeps a palette
        image.frombytes(raw.tobytes())
        return image
    if isinstance(given, np.ndarray):
        return moved.numpy()
    return type(given)(moved.tolist())
