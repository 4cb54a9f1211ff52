"""Finds the images and their targets among the arguments of a call, and puts the results back.

The rule, in order:

1. The images are those of a `Batch`, or else the first argument. If that is a nested sample, they
   are the first value marked as an image by its key or type, or else the first that could be one.
2. A list with one entry for each image gives each entry to its image.
3. A value is a target if its tv_tensor type says so, or else its keyword or a key above it.
4. Labels of a `Batch` that have the images' size are masks.
5. Any other value that looks like a target is refused (lookalikes.py), also in a list of images.
6. All else passes through.
"""

from collections.abc import Callable, Iterator, Mapping
from typing import Any

import torch
from PIL import Image

from pba.augment.call.lookalikes import refuse_lookalike, refuse_target_among_images
from pba.augment.call.targets import Target
from pba.augment.call.values import (
    could_be_images,
    is_image_by_type,
    is_list_of_numbers,
    kind_by_type,
    shape_of,
    size_of,
)
from pba.core.errors import PBAError
from pba.core.wording import brief
from pba.images.nesting import IMAGE_KEYS, TARGET_KEYS, children, rebuilt, tv_kind
from pba.images.padding import Batch

Path = tuple[Any, ...]  # the indices and keys that lead from a call's arguments to a value
Builder = Callable[[], Any]  # gives a value back, with its images and targets as they now are

_FIRST_ARGUMENT = (0,)
_SECOND_ARGUMENT = (1,)
_BATCH_IMAGES = (0, 0)
_BATCH_SIZES_AND_MASK = ((0, 2), (0, 3))


class Sample:
    """`parts` are a call's positional arguments, then its keywords as a dict.

    Under `lenient`, labels of a `Batch` that merely look like boxes or points pass through.
    """

    def __init__(self, parts: tuple[Any, ...], lenient: bool) -> None:
        self.targets: list[Target] = []
        self._has_batch = isinstance(parts[0], Batch)
        self._lenient = lenient
        self._keywords_at = len(parts) - 1
        self._images_at, self.images = _find_images(parts)
        is_list = isinstance(self.images, list | tuple)
        if is_list:
            refuse_target_among_images(self.images)
        if is_list or getattr(self.images, "ndim", 0) >= 4:
            self._count = len(self.images)
            owner = None
        else:
            self._count = 1
            owner = 0
        self._build = self._visit(parts, (), None, owner)

    def with_images(self, images: Any) -> tuple[Any, ...]:
        """The parts again, holding `images` and whatever has become of the targets."""
        self.images = images
        return self._build()

    def _visit(self, node: Any, path: Path, kind: str | None, owner: int | None) -> Builder:
        """`kind` comes from the keys above. `owner` is the number of the node's image, if one."""
        if path == self._images_at:
            return lambda: self.images
        if node is None or (self._has_batch and path in _BATCH_SIZES_AND_MASK):
            return lambda: node
        kind = TARGET_KEYS.get(_nearest_key(path), kind)
        entries = children(node)
        if entries is None:
            return self._visit_value(node, path, kind, owner, is_numbers=False)

        # Rule 2.
        is_per_image = owner is None and len(path) > 0 and self._is_one_for_each_image(node)
        is_numbers = is_list_of_numbers(node) or (not entries and kind in ("boxes", "keypoints"))
        if is_numbers and not (kind and is_per_image):
            return self._visit_value(node, path, kind, owner, is_numbers=True)
        if kind and owner is None and isinstance(node, list | tuple) and not is_per_image:
            raise PBAError(f"{kind}= has {len(node)} entries for {self._count} images.")
        builders = []
        for key, child in entries:
            child_owner = key if is_per_image else owner
            builders.append(self._visit(child, (*path, key), kind, child_owner))
        return lambda: rebuilt(node, [build() for build in builders])

    def _is_one_for_each_image(self, node: Any) -> bool:
        if type(node) not in (list, tuple) or len(node) != self._count:
            return False
        is_of_one_kind = len({tv_kind(child) for child in node}) <= 1
        return is_of_one_kind and not _surely_holds_images(node[:1])

    def _visit_value(
        self, value: Any, path: Path, kind: str | None, owner: int | None, is_numbers: bool
    ) -> Builder:
        """Rules 3 to 6, for a leaf or a list of numbers."""
        kind = kind_by_type(value) or kind
        if kind is None:
            kind = self._kind_of_unnamed(value, path, owner)
        if kind is None:
            return lambda: value
        is_keyword = path[0] == self._keywords_at
        if not (is_numbers or shape_of(value) or is_keyword):
            return lambda: value  # under a key such as "mask" there may as well be a file's name
        target = Target(kind, value, owner)
        self.targets.append(target)
        return lambda: target.value

    def _kind_of_unnamed(self, value: Any, path: Path, owner: int | None) -> str | None:
        """Rules 4 and 5."""
        shape = shape_of(value)
        batch_axes = 1 if owner is None else 0
        is_plane = len(shape) - batch_axes >= 2
        has_image_size = is_plane and self._image_size(owner) in (shape[-2:], shape[-3:-1])
        is_batch_label = self._has_batch and path[0] == 0
        if is_batch_label:
            if has_image_size and shape[-2:] == self._image_size(owner):
                return "masks"
            if self._lenient or not is_plane:
                return None
        is_second_plane = is_plane and path == _SECOND_ARGUMENT
        refuse_lookalike(value, _nearest_key(path), has_image_size, is_second_plane)
        return None

    def _image_size(self, owner: int | None) -> tuple[int, ...]:
        if not isinstance(self.images, list | tuple):
            return size_of(self.images)
        if not self.images:
            return ()
        return size_of(self.images[0 if owner is None else owner])


def is_list_of_samples(node: Any) -> bool:
    if type(node) not in (list, tuple) or not node:
        return False
    return all(map(_is_sample, node))


def looks_like_sizes(value: Any) -> bool:
    """Whole (height, width) pairs, as they may stand second in a call."""
    shape = shape_of(value)
    if len(shape) != 2 or shape[1] != 2 or tv_kind(value) or isinstance(value, Image.Image):
        return False
    return not torch.as_tensor(value).is_floating_point()


def _find_images(parts: tuple[Any, ...]) -> tuple[Path, Any]:
    """Rule 1."""
    first = parts[0]
    if isinstance(first, Batch):
        return _BATCH_IMAGES, first.images
    if could_be_images(first):
        return _FIRST_ARGUMENT, first
    candidates = list(_image_candidates(parts, ()))
    for path, value in candidates:
        if _is_marked_as_image(path, value):
            return path, value
    if candidates:
        return candidates[0]

    kind = kind_by_type(first)
    if kind:
        raise PBAError(f"Augment needs an image first. Pass this beside it, as {kind}=.")
    what = f"a dict of {list(first)}" if isinstance(first, Mapping) else brief(first)
    raise PBAError(
        f"Augment takes tensors, PIL images, NumPy arrays or a list of them, not {what}."
    )


def _image_candidates(node: Any, path: Path) -> Iterator[tuple[Path, Any]]:
    """An empty list counts only as the first argument."""
    if _nearest_key(path) in TARGET_KEYS:
        return
    if path and could_be_images(node) and (path == _FIRST_ARGUMENT or children(node) != []):
        yield path, node
    else:
        for key, child in children(node) or ():
            yield from _image_candidates(child, (*path, key))


def _is_marked_as_image(path: Path, value: Any) -> bool:
    return _nearest_key(path) in IMAGE_KEYS or is_image_by_type(value)


def _is_sample(node: Any) -> bool:
    if not children(node) or could_be_images(node):
        return False
    return _surely_holds_images(node)


def _surely_holds_images(node: Any) -> bool:
    """A plain tensor that is not first could as well be a mask."""
    for path, value in _image_candidates(node, _FIRST_ARGUMENT):
        is_first_entry = path == (*_FIRST_ARGUMENT, 0) and isinstance(node, tuple | list)
        if is_first_entry or _is_marked_as_image(path, value):
            return True
    return False


def _nearest_key(path: Path) -> str:
    """The last name on the way to a value, or "" if there is none."""
    for step in reversed(path):
        if isinstance(step, str):
            return step.lower()
    return ""
