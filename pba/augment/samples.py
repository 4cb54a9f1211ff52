"""Finds the images and their targets among the arguments of a call, and puts the results back."""

import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from numbers import Number
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from pba.augment.targets import Target
from pba.errors import PBAError
from pba.errors.wording import brief
from pba.images.conversion import tensor_of_array
from pba.images.nesting import IMAGE_KEYS, TARGET_KEYS, children, rebuilt, tv_kind
from pba.images.padding import Batch

Path = tuple[Any, ...]

_GEOMETRIC_KEYS = {"boxes": "box", "keypoints": "point|kpt|landmark|polygon", "masks": "mask"}
_BY_COLUMNS = {4: "boxes", 2: "keypoints"}
_BESIDE = "the value beside the image"
_MOST_MASK_VALUES = 32


class Sample:
    """`parts` are a call's positional arguments, then its keywords as a dict.

    Under `lenient`, labels of a `Batch` that merely look like boxes or points pass through.
    """

    def __init__(self, parts: tuple[Any, ...], lenient: bool) -> None:
        self.targets: list[Target] = []
        self._in_batch = isinstance(parts[0], Batch)
        self._lenient = lenient
        self._keywords_at = len(parts) - 1
        self._images_at, self.images = _find_images(parts)
        listed = isinstance(self.images, list | tuple)
        if listed:
            _refuse_image_and_target(self.images)
        self._is_plural = listed or getattr(self.images, "ndim", 0) >= 4
        self._count = len(self.images) if self._is_plural else 1
        self._build = self._walk(parts, (), None, None if self._is_plural else 0)

    def with_images(self, images: Any) -> tuple[Any, ...]:
        """The parts again, holding `images` and whatever has become of the targets."""
        self.images = images
        return self._build()

    def _walk(
        self, node: Any, path: Path, kind: str | None, owner: int | None
    ) -> Callable[[], Any]:
        if path == self._images_at:
            return lambda: self.images
        if node is None or (self._in_batch and path in ((0, 2), (0, 3))):  # sizes and mask
            return lambda: node
        kind = TARGET_KEYS.get(_key(path), kind)
        inner = children(node)
        each_its_own = owner is None and len(path) > 0 and self._is_one_for_each_image(node)
        is_values = _is_numbers(node) or (inner == [] and kind in ("boxes", "keypoints"))
        if inner is None or (is_values and not (kind and each_its_own)):
            kind = _named_by_type(node) or kind or self._guess(node, path, owner)
            # Under a key such as "mask" there may as well be a file's name.
            if not kind or not (is_values or _shape_of(node) or path[0] == self._keywords_at):
                return lambda: node
            self.targets.append(target := Target(kind, node, owner))
            return lambda: target.value
        if kind and owner is None and isinstance(node, list | tuple) and not each_its_own:
            raise PBAError(f"{kind}= has {len(node)} entries for {self._count} images.")
        builders = [
            self._walk(child, (*path, key), kind, key if each_its_own else owner)
            for key, child in inner
        ]
        return lambda: rebuilt(node, [build() for build in builders])

    def _is_one_for_each_image(self, node: Any) -> bool:
        if type(node) not in (list, tuple) or len(node) != self._count:
            return False
        return len({tv_kind(child) for child in node}) <= 1 and not _holds_images(node[:1])

    def _guess(self, leaf: Any, path: Path, owner: int | None) -> str | None:
        """Only pad_collate's dense labels are known to be masks. Other lookalikes are refused."""
        shape = _shape_of(leaf)
        key = _key(path)
        axes = len(shape) - (owner is None)
        is_dense = axes >= 2 and self._size(owner) in (shape[-2:], shape[-3:-1])
        if self._in_batch and path[0] == 0:
            if is_dense and shape[-2:] == self._size(owner):
                return "masks"
            if self._lenient or axes < 2:
                return None
        if is_dense or isinstance(leaf, Image.Image) or tv_kind(leaf) == "Image":
            meant = "masks"
        elif key:
            named = (kind for kind, words in _GEOMETRIC_KEYS.items() if re.search(words, key))
            meant = next(named, "") if len(shape) >= 2 or shape == (4,) else ""
        elif len(shape) >= 2:
            otherwise = "masks" if path == (1,) and axes >= 2 else ""
            meant = _BY_COLUMNS.get(shape[-1], otherwise)
        else:
            meant = ""
        if meant:
            raise _ambiguous(f"{key!r}" if key else _BESIDE, shape, meant)
        return None

    def _size(self, owner: int | None) -> tuple[int, ...]:
        if isinstance(self.images, list | tuple):
            return _size_of(self.images[owner or 0]) if self.images else ()
        return _size_of(self.images)


def is_list_of_samples(node: Any) -> bool:
    if type(node) not in (list, tuple) or not node:
        return False
    return all(children(each) and not _is_images(each) and _holds_images(each) for each in node)


def looks_like_sizes(value: Any) -> bool:
    """Whole (height, width) pairs, as they may stand second in a call."""
    shape = _shape_of(value)
    if len(shape) != 2 or shape[1] != 2 or tv_kind(value) or isinstance(value, Image.Image):
        return False
    return not torch.as_tensor(value).is_floating_point()


def _ambiguous(what: str, shape: tuple[int, ...], kind: str) -> PBAError:
    return PBAError(
        f"Augment cannot tell whether {what}, of shape {shape}, must move with the image. "
        f"If so, pass it as {kind}=, under the key {kind!r} or as a tv_tensor; if not, keep it out."
    )


def _key(path: Path) -> str:
    """The nearest name on the way here."""
    return next((step.lower() for step in reversed(path) if isinstance(step, str)), "")


def _named_by_type(leaf: Any) -> str | None:
    return {"Mask": "masks", "BoundingBoxes": "boxes", "KeyPoints": "keypoints"}.get(tv_kind(leaf))


def _is_image(node: Any) -> bool:
    if isinstance(node, Tensor | np.ndarray):
        return node.ndim >= 2 and not _named_by_type(node)
    return isinstance(node, Image.Image)


def _is_images(node: Any) -> bool:
    return all(map(_is_image, node)) if isinstance(node, list | tuple) else _is_image(node)


def _is_numbers(node: Any) -> bool:
    while isinstance(node, list | tuple) and node:
        if isinstance(node[0], Number):
            return all(isinstance(each, Number) for each in node)
        if not all(isinstance(each, list | tuple) for each in node):
            return False
        node = node[0]
    return False


def _shape_of(leaf: Any) -> tuple[int, ...]:
    if isinstance(leaf, Image.Image):
        return leaf.height, leaf.width
    if isinstance(leaf, Tensor | np.ndarray) or _is_numbers(leaf):
        with suppress(ValueError):  # ragged
            return tuple(np.shape(leaf))
    return ()


def _size_of(image: Any) -> tuple[int, ...]:
    shape = _shape_of(image)
    return shape[-3:-1] if isinstance(image, np.ndarray) and image.ndim > 2 else shape[-2:]


def _candidates(node: Any, path: Path) -> Iterator[tuple[Path, Any]]:
    if _key(path) in TARGET_KEYS:
        return
    if path and _is_images(node) and (path == (0,) or children(node) != []):
        yield path, node
    else:
        for key, child in children(node) or ():
            yield from _candidates(child, (*path, key))


def _is_marked(path: Path, node: Any) -> bool:
    return _key(path) in IMAGE_KEYS or tv_kind(node) == "Image" or isinstance(node, Image.Image)


def _holds_images(node: Any) -> bool:
    """Beyond doubt: a plain tensor that is not first could as well be a mask."""
    return any(
        _is_marked(path, found) or (path == (0, 0) and isinstance(node, tuple | list))
        for path, found in _candidates(node, (0,))
    )


def _find_images(parts: tuple[Any, ...]) -> tuple[Path, Any]:
    if isinstance(parts[0], Batch):
        return (0, 0), parts[0].images
    if _is_images(parts[0]):
        return (0,), parts[0]
    found = list(_candidates(parts, ()))
    if found:
        return next((each for each in found if _is_marked(*each)), found[0])
    kind = _named_by_type(parts[0])
    if kind:
        raise PBAError(f"Augment needs an image first. Pass this beside it, as {kind}=.")
    what = f"a dict of {list(parts[0])}" if isinstance(parts[0], Mapping) else brief(parts[0])
    raise PBAError(
        f"Augment takes tensors, PIL images, NumPy arrays or a list of them, not {what}."
    )


def _refuse_image_and_target(images: list[Any] | tuple[Any, ...]) -> None:
    """Plain values in a list are separate images, unless they are evidently (image, target)."""

    def form(image: Any) -> tuple[Any, ...]:
        return _shape_of(image), image.mode if isinstance(image, Image.Image) else image.dtype

    for other in images[1:] if len(images) <= 3 else ():
        shape = _shape_of(other)
        if form(other) == form(images[0]):
            continue
        if _size_of(other) == _size_of(images[0]) and _looks_like_a_mask(other):
            raise _ambiguous(_BESIDE, shape, "masks")
        is_alike = isinstance(other, Image.Image) or other.dtype in (torch.uint8, np.uint8)
        is_alike |= len(_shape_of(images[0])) == 2 and type(other) is type(images[0])
        if len(shape) == 2 and shape[1] in _BY_COLUMNS and not is_alike:
            raise _ambiguous(_BESIDE, shape, _BY_COLUMNS[shape[1]])


def _looks_like_a_mask(value: Any) -> bool:
    """Of a wide integer type, which no image has, or of few values in anything but RGB."""
    plain = value if isinstance(value, Tensor) else tensor_of_array(np.asarray(value))
    if plain.dtype in (torch.int32, torch.int64):
        return True
    area = int(np.prod(_size_of(value)))
    return plain.numel() != 3 * area and len(plain.unique()) <= min(_MOST_MASK_VALUES, area // 8)
