"""Calls in albumentations' manner: a dict of arrays in, and the same dict out."""

import re
from collections.abc import Callable, Sequence
from itertools import chain, compress
from numbers import Real
from typing import Any

import numpy as np

from pba.augment.call import ambiguity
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
_TARGETS = ("mask", "masks", "bboxes", "keypoints")
_MOST_OVERHANG = 2  # no share of a side is larger
_USUAL_LABELS = re.compile(r"(.+_)?(labels?|classes|categories|(class|category)_(ids?|names?))")
_OF_THE_IMAGE = re.compile("size|shape|scale|pad|mean|std")
_OWNER_BY_NAME = {"keypoints": re.compile("point|kpt|joint|landmark"), "bboxes": re.compile("box")}


def check_box_format(name: str) -> str:
    if name not in tuple(_BOX_FORMATS):
        raise PBAError(f"There is no bbox_format {name!r}. {suggest(name, _BOX_FORMATS)}")
    return name


def call_as_albumentations(
    augment: Callable[..., Any],
    given: dict[str, Any],
    box_format: str,
    label_fields: Sequence[str] | None,
) -> dict[str, Any]:
    """Boxes and points that leave the image are removed, with their entries in `label_fields`.

    `augment(image, targets, is_clip)` returns the image and then the targets.
    """
    is_clip = "image" not in given
    key = "images" if is_clip else "image"
    image = _frames(given[key]) if is_clip else given[key]
    if not isinstance(image, np.ndarray) or image.ndim > 3 + is_clip:
        raise PBAError(
            "image= takes one NumPy array with its channels last, and images= the frames of a "
            "clip. Give a batch or a tensor unnamed."
        )
    columns, is_in_shares = _BOX_FORMATS[box_format]
    unit = None
    if is_in_shares:
        height, width = image.shape[is_clip:][:2]
        unit = np.array((width, height) * 2)
    named: dict[str, Any] = {}
    if given.get("masks") is not None:
        named["masks"] = [given.get("mask"), *given["masks"]]
    elif given.get("mask") is not None:
        named["masks"] = given["mask"]
    if given.get("bboxes") is not None:
        boxes = _leading_numbers(given, "bboxes", 4)
        _check_boxes(boxes, columns, is_in_shares)
        named["boxes"] = _converted(boxes if unit is None else boxes * unit, columns, "xyxy")
    if given.get("keypoints") is not None:
        points = _leading_numbers(given, "keypoints", 2)
        _refuse_angles(given["keypoints"])
        named["keypoints"] = np.column_stack([points, np.ones(len(points))])
    owners = {}
    for name in given:
        if name != key and name not in _TARGETS:
            owners[name] = _owner(name, given, label_fields)

    image, *targets = augment(image, named, is_clip) if named else [augment(image, {}, is_clip)]
    moved = dict(zip(named, targets, strict=True))
    result = {**given, key: image}
    if is_clip:
        frames = image.reshape(len(image), *np.shape(given[key][0]))
        result[key] = frames if isinstance(given[key], np.ndarray) else list(frames)
    kept = {}
    if given.get("masks") is not None:
        mask, *masks = moved["masks"]
        if isinstance(given["masks"], np.ndarray):
            masks = np.array(masks, given["masks"].dtype).reshape(given["masks"].shape)
        result["masks"] = masks
        if "mask" in given:
            result["mask"] = mask
    elif "masks" in moved:
        result["mask"] = moved["masks"]
    if "boxes" in moved:
        kept["bboxes"] = [x2 > 0 for _, _, x2, _ in moved["boxes"].tolist()]  # else it was dropped
        boxes = _converted(moved["boxes"], "xyxy", columns)
        boxes = boxes if unit is None else boxes / unit
        result["bboxes"] = _kept_rows(given["bboxes"], boxes, kept["bboxes"])
    if "keypoints" in moved:
        points = moved["keypoints"]
        kept["keypoints"] = (points[:, 2] > 0).tolist()
        result["keypoints"] = _kept_rows(given["keypoints"], points[:, :2], kept["keypoints"])
    for name, owner in owners.items():
        if owner:
            result[name] = _kept(given[name], kept[owner])
    return result


def _converted(boxes: np.ndarray, old: str, new: str) -> np.ndarray:
    return boxes if old == new else convert_boxes(boxes, old, new)


def _frames(given: Any) -> np.ndarray | None:
    """The frames as one array with an axis of channels, if they are arrays of one shape."""
    is_sequence = isinstance(given, list | tuple | np.ndarray)
    if not is_sequence or not all(isinstance(frame, np.ndarray) for frame in given):
        return None
    if len({frame.shape for frame in given}) != 1:
        return None
    return np.stack([np.atleast_3d(frame) for frame in given])


def _leading_numbers(given: dict[str, Any], key: str, count: int) -> np.ndarray:
    rows = given[key]
    try:
        if isinstance(rows, np.ndarray) and rows.shape[1:] == (count,):
            return rows.astype(float, order="C")
        return np.array([row[:count] for row in rows], float).reshape(len(rows), count)
    except (TypeError, ValueError, IndexError):
        raise PBAError(f"Each of {key}= must start with {count} numbers.") from None


def _check_boxes(boxes: np.ndarray, columns: str, is_in_shares: bool) -> None:
    if not len(boxes):
        return
    rows = boxes.tolist()  # on a few boxes, each of NumPy's reductions takes longer than this
    highest = max(chain(*rows))
    if is_in_shares and highest > _MOST_OVERHANG:
        raise PBAError(
            f"In this bbox_format, bboxes run from 0 to 1, but these reach {highest:g}. For "
            "pixels, give pascal_voc or coco."
        )
    if not is_in_shares and highest <= 1 and (boxes % 1).any():
        raise PBAError(
            "The bboxes are all from 0 to 1. Give Augment their bbox_format, such as yolo."
        )
    if columns != "xyxy":
        return
    for x1, y1, x2, y2 in rows:
        if x2 < x1 or y2 < y1:
            raise PBAError("Some bboxes end before they begin. Give Augment their bbox_format.")


def _refuse_angles(points: Any) -> None:
    for point in points:
        if any(isinstance(each, Real) and each not in (0, 1, 2) for each in point[2:]):
            raise PBAError(
                "keypoints= takes x, y and maybe a visibility of 0 to 2. An angle or a scale after "
                "them would not be moved. Give labels in a list of label_fields."
            )


def _kept_rows(given: Any, values: np.ndarray, is_kept: list[bool]) -> Any:
    """The rows that are kept, with new leading `values`, as an array if they were one."""
    count = values.shape[1]
    if isinstance(given, np.ndarray) and given.ndim == 2:
        dtype = np.float32 if given.dtype.kind in "biuf" else object
        if given.shape[1] > count:
            values = np.hstack([values, given[:, count:].astype(dtype)])
        values = values.astype(dtype)
        return values if all(is_kept) else _kept(values, is_kept)
    rows = zip(values.tolist(), given, is_kept, strict=True)
    return [[*new, *old[count:]] for new, old, keeps in rows if keeps]


def _owner(name: str, given: dict[str, Any], label_fields: Sequence[str] | None) -> str | None:
    """Which of bboxes and keypoints a keyword labels, if any. It refuses what might be tied."""
    value = given[name]
    is_label = name in label_fields if label_fields is not None else _USUAL_LABELS.fullmatch(name)
    has_only_boxes = given.get("bboxes") is not None and given.get("keypoints") is None
    if is_label and has_only_boxes and type(value) is list and len(value) == len(given["bboxes"]):
        return "bboxes"  # the commonest case, in short
    counts = {key: len(given[key]) for key in _OWNER_BY_NAME if given.get(key) is not None}
    is_list = isinstance(value, list | tuple) or getattr(value, "ndim", 0) > 0
    if not (is_label and is_list and counts):
        ambiguity.refuse_keyword(name, value)
        may_be_labels = is_list and label_fields is None and not _OF_THE_IMAGE.search(name)
        if may_be_labels and len(value) in set(counts.values()) - {0}:
            raise PBAError(
                f"{name}= is as long as the boxes or points. If it labels them, give Augment "
                f"label_fields=[{name!r}]. What label_fields leaves out comes back whole."
            )
        return None
    named = [key for key in counts if _OWNER_BY_NAME[key].search(name)]
    owners = [key for key in named or counts if counts[key] == len(value)]
    if len(owners) > 1 and len(value):
        raise PBAError(
            f"{name}= could label the bboxes or the keypoints. Put box or point in its name."
        )
    if not owners:
        raise PBAError(
            f"{name}= has {len(value)} entries for {' and '.join(map(str, counts.values()))} "
            f"{' and '.join(counts)}. If it does not label them, leave it out of label_fields."
        )
    return owners[0]


def _kept(entries: Any, is_kept: list[bool]) -> Any:
    if isinstance(entries, list | tuple):
        return list(compress(entries, is_kept))
    return entries[np.array(is_kept, bool)]
