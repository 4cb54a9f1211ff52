"""Calls in albumentations' manner: a dict of arrays in, and the same dict out."""

from collections.abc import Callable
from typing import Any

import numpy as np

from pba.core.errors import PBAError
from pba.core.wording import suggest
from pba.images.boxes import convert_boxes

# Each format's columns, and whether they are shares of the image's sides.
_BOX_FORMATS = {
    "pascal_voc": ("xyxy", False),
    "albumentations": ("xyxy", True),
    "coco": ("xywh", False),
    "yolo": ("cxcywh", True),
}


def check_box_format(name: str) -> str:
    if name not in tuple(_BOX_FORMATS):
        raise PBAError(f"There is no bbox_format {name!r}. {suggest(name, _BOX_FORMATS)}")
    return name


def call_as_albumentations(
    augment: Callable[..., Any], given: dict[str, Any], box_format: str
) -> dict[str, Any]:
    """Boxes and points that leave the image are removed, and so are their entries in any other
    list of their length, such as class_labels.
    """
    image = given["image"]
    if not isinstance(image, np.ndarray):
        raise PBAError("image= takes a NumPy array, with its channels last. Give others unnamed.")
    columns, is_in_shares = _BOX_FORMATS[box_format]
    unit = np.array(image.shape[1::-1] * 2) if is_in_shares else 1
    named: dict[str, Any] = {}
    if given.get("masks") is not None:
        named["masks"] = [given.get("mask"), *given["masks"]]
    elif given.get("mask") is not None:
        named["masks"] = given["mask"]
    if given.get("bboxes") is not None:
        boxes = _leading_numbers(given, "bboxes", 4)
        if not is_in_shares:
            _check_pixel_boxes(boxes, columns)
        named["boxes"] = convert_boxes(boxes * unit, columns, "xyxy")
    if given.get("keypoints") is not None:
        points = _leading_numbers(given, "keypoints", 2)
        named["keypoints"] = np.column_stack([points, np.ones(len(points))])

    image, *targets = augment(image, **named) if named else [augment(image)]
    moved = dict(zip(named, targets, strict=True))

    result = {"image": image}
    kept = {}
    if given.get("masks") is not None:
        result["mask"], *masks = moved["masks"]
        if isinstance(given["masks"], np.ndarray):
            masks = np.array(masks, given["masks"].dtype).reshape(given["masks"].shape)
        result["masks"] = masks
    elif "masks" in moved:
        result["mask"] = moved["masks"]
    if "boxes" in moved:
        kept["bboxes"] = moved["boxes"].any(1)
        boxes = convert_boxes(moved["boxes"], "xyxy", columns) / unit
        result["bboxes"] = _kept_rows(given["bboxes"], boxes, kept["bboxes"])
    if "keypoints" in moved:
        points = moved["keypoints"]
        kept["keypoints"] = points[:, 2] > 0
        result["keypoints"] = _kept_rows(given["keypoints"], points[:, :2], kept["keypoints"])
    for key in given.keys() - result.keys():
        result[key] = _kept_labels(key, given[key], kept, image)
    return {key: result[key] for key in given}


def _leading_numbers(given: dict[str, Any], key: str, count: int) -> np.ndarray:
    rows = given[key]
    try:
        if isinstance(rows, np.ndarray) and rows.ndim == 2:
            return rows[:, :count].astype(float).reshape(len(rows), count)
        return np.array([row[:count] for row in rows], float).reshape(len(rows), count)
    except (TypeError, ValueError, IndexError):
        raise PBAError(f"Each of {key}= must start with {count} numbers.") from None


def _check_pixel_boxes(boxes: np.ndarray, columns: str) -> None:
    if len(boxes) and boxes.max() <= 1 and (boxes % 1).any():
        raise PBAError(
            "The bboxes are all from 0 to 1. Give Augment their bbox_format, such as yolo."
        )
    if columns == "xyxy" and (boxes[:, 2:] < boxes[:, :2]).any():
        raise PBAError("Some bboxes end before they begin. Give Augment their bbox_format.")


def _kept_rows(given: Any, values: np.ndarray, is_kept: np.ndarray) -> Any:
    """The rows that are kept, with new leading `values`, as an array if they were one."""
    count = values.shape[1]
    if isinstance(given, np.ndarray) and given.ndim == 2:
        return np.hstack([values.astype(np.float32), given[:, count:].astype(np.float32)])[is_kept]
    rows = zip(values.tolist(), given, is_kept, strict=True)
    return [[*new, *old[count:]] for new, old, keeps in rows if keeps]


def _kept_labels(key: str, value: Any, kept: dict[str, np.ndarray], image: np.ndarray) -> Any:
    if isinstance(value, np.ndarray) and value.ndim > 1 and value.shape[:2] == image.shape[:2]:
        raise PBAError(f"{key}= has the image's size, and would not move. Give it among masks=.")
    if not isinstance(value, list | tuple) and not getattr(value, "ndim", 0):
        return value
    owners = [name for name, flags in kept.items() if len(flags) == len(value)]
    if not owners:
        return value
    is_kept = kept[owners[-1] if "point" in key else owners[0]]
    if isinstance(value, list | tuple):
        return [label for label, keeps in zip(value, is_kept, strict=True) if keeps]
    return value[is_kept]
