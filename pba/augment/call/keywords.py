"""Calls in albumentations' manner: a dict of arrays in, and the same dict out."""

from collections.abc import Callable
from typing import Any

import numpy as np

from pba.core.errors import PBAError
from pba.core.wording import suggest

BOX_FORMATS = ("pascal_voc", "albumentations", "coco", "yolo")
_COORDINATES = {"bboxes": 4, "keypoints": 2}


def check_box_format(name: str) -> str:
    if name not in BOX_FORMATS:
        raise PBAError(f"There is no bbox_format {name!r}. {suggest(name, BOX_FORMATS)}")
    return name


def as_albumentations(
    augment: Callable[..., Any], given: dict[str, Any], box_format: str
) -> dict[str, Any]:
    """Boxes and points that leave the image are removed, and so are their entries in any other
    list of their length, such as class_labels.
    """
    image = given["image"]
    if not isinstance(image, np.ndarray):
        raise PBAError("image= takes a NumPy array, with its channels last. Give others unnamed.")
    sides = np.array(image.shape[1::-1] * 2, float)
    sample = {"image": image}
    if given.get("mask") is not None:
        sample["mask"] = given["mask"]
    if given.get("masks") is not None and len(given["masks"]):
        sample["masks"] = np.stack(list(given["masks"]), -1)
    rows = {key: _coordinates(given, key) for key in _COORDINATES if given.get(key) is not None}
    if "bboxes" in rows:
        sample["boxes"] = _as_corners(rows["bboxes"], box_format, sides)
    if "keypoints" in rows:
        sample["keypoints"] = np.column_stack([rows["keypoints"], np.ones(len(rows["keypoints"]))])
    moved = _moved(augment, sample)

    result = {**given, "image": moved["image"]}
    if "mask" in sample:
        result["mask"] = moved["mask"]
    if "masks" in sample:
        planes = np.moveaxis(moved["masks"], -1, 0).copy()
        result["masks"] = planes if isinstance(given["masks"], np.ndarray) else list(planes)
    kept = {}
    if "bboxes" in rows:
        kept["bboxes"] = moved["boxes"].any(1)
        values = _in_format(moved["boxes"], box_format, sides)
        result["bboxes"] = _rebuilt(given["bboxes"], values, kept["bboxes"])
    if "keypoints" in rows:
        kept["keypoints"] = moved["keypoints"][:, 2] > 0
        result["keypoints"] = _rebuilt(
            given["keypoints"], moved["keypoints"][:, :2], kept["keypoints"]
        )
    for key in given.keys() - {"image", "mask", "masks", *_COORDINATES}:
        result[key] = _labels_left(key, given[key], kept, image)
    return result


def _moved(augment: Callable[..., Any], sample: dict[str, Any]) -> dict[str, Any]:
    """By keywords where they suffice, which is the faster call."""
    if "masks" in sample or "keypoints" in sample:
        return augment(sample)
    moved = augment(sample["image"], masks=sample.get("mask"), boxes=sample.get("boxes"))
    return dict(zip(sample, moved if len(sample) > 1 else [moved], strict=True))


def _coordinates(given: dict[str, Any], key: str) -> np.ndarray:
    count = _COORDINATES[key]
    try:
        if isinstance(given[key], np.ndarray) and given[key].ndim == 2:
            return given[key][:, :count].astype(float).reshape(len(given[key]), count)
        return np.array([row[:count] for row in given[key]], float).reshape(len(given[key]), count)
    except (TypeError, ValueError, IndexError):
        raise PBAError(f"Each of {key}= must start with {count} numbers.") from None


def _as_corners(boxes: np.ndarray, box_format: str, sides: np.ndarray) -> np.ndarray:
    if box_format in ("albumentations", "yolo"):
        boxes = boxes * sides
    elif len(boxes) and boxes.max() <= 1 and (boxes % 1).any():
        raise PBAError(
            "The bboxes are all from 0 to 1. Give Augment their bbox_format, such as yolo."
        )
    places, lengths = boxes[:, :2], boxes[:, 2:]
    if box_format == "yolo":
        return np.hstack([places - lengths / 2, places + lengths / 2])
    if box_format == "coco":
        return np.hstack([places, places + lengths])
    if (lengths < places).any():
        raise PBAError("Some bboxes end before they begin. Give Augment their bbox_format.")
    return boxes


def _in_format(corners: np.ndarray, box_format: str, sides: np.ndarray) -> np.ndarray:
    low, high = corners[:, :2], corners[:, 2:]
    if box_format == "coco":
        return np.hstack([low, high - low])
    if box_format == "yolo":
        return np.hstack([(low + high) / 2, high - low]) / sides
    return corners / sides if box_format == "albumentations" else corners


def _rebuilt(given: Any, values: np.ndarray, is_kept: np.ndarray) -> Any:
    """With each row's other columns, as an array if it was one."""
    count = values.shape[1]
    if isinstance(given, np.ndarray) and given.ndim == 2:
        return np.hstack([values.astype(np.float32), given[:, count:].astype(np.float32)])[is_kept]
    rows = zip(values.tolist(), given, is_kept, strict=True)
    return [[*new, *old[count:]] for new, old, keeps in rows if keeps]


def _labels_left(key: str, value: Any, kept: dict[str, np.ndarray], image: np.ndarray) -> Any:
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
