"""The one parser of calls. It finds the images and their targets, and puts the results back.

The contract, in order:

1. The images are those of a `Batch`, or else the first argument. If that is a nested sample, they
   are the first value marked as an image by its key or type, or else the first that could be one.
2. Whole (height, width) pairs in second place are the sizes of a padded batch.
3. A list with one entry for each image gives each entry to its image.
4. A value is a target if its tv_tensor type says so, or else its keyword or a key above it.
   So is a label of a `Batch` that has the images' size: it is a mask.
5. Any other value that could be tied to the image is refused (ambiguity.py), also in a list of
   images.
6. All else passes through. The result is the arguments, then the targets given by keyword, each
   nested and typed as it came.
"""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from pba.augment.call import ambiguity, image_forms
from pba.augment.call.inspection import (
    TARGET_KEYS,
    could_be_images,
    is_list_of_numbers,
    is_marked_as_image,
    kind_by_type,
    kind_of_label,
    looks_like_sizes,
    shape_of,
    size_of,
)
from pba.augment.call.target_forms import TargetForm
from pba.augment.engine.image_lists import Step, apply_to_list
from pba.core.errors import PBAError
from pba.core.wording import brief
from pba.images.nesting import children, rebuilt, tv_kind
from pba.images.padding import Batch

Path = tuple[Any, ...]  # the indices and keys that lead from a call's arguments to a value

_FIRST_ARGUMENT = (0,)
_SECOND_ARGUMENT = (1,)
_BATCH_IMAGES = (0, Batch._fields.index("images"))
_BATCH_LABELS = (0, Batch._fields.index("labels"))


class Leaf(NamedTuple):
    """A value among the arguments that is no container, or is a list of numbers."""

    path: Path
    value: Any
    kind: str | None  # masks, boxes or keypoints
    owner: int | None  # the number of its image, or None if it belongs to the whole batch


class Call:
    """`named` holds the targets given by keyword.

    Under `lenient`, labels of a `Batch` that merely look like boxes or points pass through.
    """

    def __init__(
        self,
        arguments: tuple[Any, ...],
        named: Mapping[str, Any],
        sizes: Any = None,
        lenient: bool = False,
        is_clip: bool = False,
    ) -> None:
        if len(arguments) > 1 and sizes is None and looks_like_sizes(arguments[1], arguments[0]):
            sizes = arguments[1]
            arguments = (arguments[0], None, *arguments[2:])
        if len(arguments) == 2 and arguments[1] is None:
            arguments = arguments[:1]
        self._root = (*arguments, named)
        self._lenient = lenient
        self._images_at, self._images = _find_images(self._root)
        self._has_batch = isinstance(arguments[0], Batch)
        self._sizes = arguments[0].sizes if self._has_batch else sizes

        self._is_list = isinstance(self._images, list | tuple)
        if self._is_list:
            ambiguity.refuse_target_among_images(self._images)
        # The frames of a clip count as one image, which has all the targets.
        self.is_clip = is_clip or tv_kind(self._images) == "Video"
        is_many = self._is_list or (getattr(self._images, "ndim", 0) >= 4 and not self.is_clip)
        self._count = len(self._images) if is_many else 1
        self._leaves: list[Leaf] = []
        for place, argument in enumerate(self._root):
            self._visit(argument, (place,), None, None if is_many else 0)
        self._targets = [leaf for leaf in self._leaves if leaf.kind]
        if len(arguments) == 2 and not self._targets and not is_many:
            ambiguity.refuse_bare_box(arguments[1], self._image_size(0))

    def apply(self, step: Step) -> Any:
        """Run `step` on the images and targets as plain tensors, and return the call's result."""
        if self._is_list:
            if self._sizes is not None:
                raise PBAError("sizes belongs to a padded batch; a list's images have their own.")
            singles = [image_forms.as_single(image) for image in self._images]
            forms = self.target_forms()
            results, moved = apply_to_list(step, singles, [form.target for form in forms])
            batches = [result[None] for result in results]
            images = rebuilt(self._images, list(map(image_forms.as_given, batches, self._images)))
        else:
            batch = image_forms.as_batch(self._images)
            sizes = image_forms.checked_sizes(self._sizes, batch)
            forms = self.target_forms()
            batch, moved = step(batch, sizes, [form.target for form in forms])
            images = image_forms.as_given(batch, self._images)
        return self.result(images, list(map(TargetForm.as_given, forms, moved)))

    def unchanged(self) -> Any:
        return self.result(self._images, [leaf.value for leaf in self._targets])

    def target_forms(self) -> list[TargetForm]:
        forms = []
        for _, value, kind, owner in self._targets:
            assert kind
            if self._is_list and owner is None:
                raise PBAError(f"Beside a list of images, {kind}= must be a list as long.")
            size = self._image_size(owner)
            forms.append(TargetForm(kind, value, owner, self._count, size, self._sizes is not None))
        return forms

    def result(self, images: Any, targets: Sequence[Any]) -> Any:
        """What the call returns, with these in the places of its images and its targets."""
        values = {leaf.path: leaf.value for leaf in self._leaves}
        values.update(zip((leaf.path for leaf in self._targets), targets, strict=True))
        values[self._images_at] = images
        *arguments, named = _replaced(self._root, (), values)
        results = (*arguments, *named.values())
        return results if len(results) > 1 else results[0]

    def _visit(self, node: Any, path: Path, kind: str | None, owner: int | None) -> None:
        """Collect the leaves below `node`. `kind` comes from the keys above it."""
        is_batch_part = self._has_batch and path[0] == 0 and len(path) == 2
        if node is None or path == self._images_at or (is_batch_part and path != _BATCH_LABELS):
            return
        kind = TARGET_KEYS.get(_nearest_key(path), kind)
        entries = children(node)
        is_per_image = owner is None and self._is_one_for_each_image(node)
        is_numbers = is_list_of_numbers(node) or (entries == [] and kind in ("boxes", "keypoints"))
        if entries is None or (is_numbers and not (kind and is_per_image)):
            leaf = Leaf(path, node, kind_by_type(node) or kind, owner)
            self._leaves.append(leaf._replace(kind=self._kind_of(leaf, is_numbers)))
            return
        if kind and owner is None and isinstance(node, list | tuple) and not is_per_image:
            raise PBAError(f"{kind}= has {len(node)} entries for {self._count} images.")
        for key, child in entries:
            self._visit(child, (*path, key), kind, key if is_per_image else owner)

    def _is_one_for_each_image(self, node: Any) -> bool:
        if type(node) not in (list, tuple) or len(node) != self._count:
            return False
        is_of_one_kind = len({tv_kind(child) for child in node}) <= 1
        return is_of_one_kind and not _surely_holds_images(node[:1])

    def _kind_of(self, leaf: Leaf, is_numbers: bool) -> str | None:
        """Rules 4 to 6."""
        shape = shape_of(leaf.value)
        if leaf.kind:
            # Under a key such as "mask" there may as well be a file's name.
            is_keyword = leaf.path[0] == len(self._root) - 1
            if is_numbers or shape or is_keyword:
                return leaf.kind
        size = self._image_size(leaf.owner)
        is_plane = len(shape) >= (3 if leaf.owner is None else 2)
        if self._has_batch and leaf.path[0] == 0:
            if is_plane and kind_of_label(None, leaf.value, size):
                return "masks"
            if self._lenient or not is_plane:
                return None
        ambiguity.refuse_unnamed_target(
            leaf.value,
            [step.lower() for step in leaf.path if isinstance(step, str)],
            size if is_plane else None,
            is_second=leaf.path == _SECOND_ARGUMENT,
        )
        return None

    def _image_size(self, owner: int | None) -> tuple[int, ...]:
        if not self._is_list:
            return size_of(self._images)
        return size_of(self._images[owner or 0]) if self._images else ()


def is_list_of_samples(node: Any) -> bool:
    """Whether each entry is a call of its own, with its image inside it."""
    if type(node) not in (list, tuple) or not node:
        return False
    return all(
        children(entry) and not could_be_images(entry) and _surely_holds_images(entry)
        for entry in node
    )


def _replaced(node: Any, path: Path, values: Mapping[Path, Any]) -> Any:
    if path in values:
        return values[path]
    entries = children(node)
    if entries is None:
        return node
    return rebuilt(node, [_replaced(child, (*path, key), values) for key, child in entries])


def _find_images(root: tuple[Any, ...]) -> tuple[Path, Any]:
    """Rule 1."""
    first = root[0]
    if isinstance(first, Batch):
        return _BATCH_IMAGES, first.images
    if could_be_images(first):
        return _FIRST_ARGUMENT, first
    candidates = list(_image_candidates(root, ()))
    for path, value in candidates:
        if is_marked_as_image(_nearest_key(path), value):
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
    if _nearest_key(path) in TARGET_KEYS or children(node) == []:
        return
    if path and could_be_images(node):
        yield path, node
    else:
        for key, child in children(node) or ():
            yield from _image_candidates(child, (*path, key))


def _surely_holds_images(node: Any) -> bool:
    """Whether an image is marked in `node`, or comes first. Any other could as well be a mask."""
    for path, value in _image_candidates(node, _FIRST_ARGUMENT):
        is_first_entry = path == (*_FIRST_ARGUMENT, 0) and isinstance(node, tuple | list)
        if is_first_entry or is_marked_as_image(_nearest_key(path), value):
            return True
    return False


def _nearest_key(path: Path) -> str:
    """The last name on the way to a value, or "" if there is none."""
    for step in reversed(path):
        if isinstance(step, str):
            return step.lower()
    return ""
