"""A kind of label: how it is read, stored, handed out and drawn."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any, ClassVar, NamedTuple, Protocol, Self

import numpy as np
from torch import Tensor

from pba.core.questions import unknown_labels
from pba.core.settings import DataConfig
from pba.core.wording import listing
from pba.data.kinds.label_transform import LabelTransform
from pba.data.pixels.cache import Cache
from pba.data.pixels.resize import Resize
from pba.formats.index import Index, Skipped
from pba.images.drawing import Colour
from pba.tasks.composed import ComposedTask
from pba.tasks.parts.label_space import LabelSpace


class Labelled(NamedTuple):
    """Some images of a source, with a row for each in every array."""

    rows: np.ndarray
    targets: np.ndarray
    sizes: np.ndarray


class Store(Protocol):
    """The pixels or the labels of a catalog's images, ready to be batched."""

    @property
    def nbytes(self) -> int: ...

    def as_one_array(self) -> np.ndarray | None:
        """The whole store as an array, if it is at hand and of one shape."""

    def batches(self, groups: Iterable[np.ndarray], multiple: int) -> Iterator[np.ndarray]:
        """One array for each group of indices, whose images are padded to a `multiple`."""


class PatchStore(Store, Protocol):
    """Of labels that patches can be cut from."""

    def patches(self, indices: np.ndarray, corners: np.ndarray, side: int) -> np.ndarray:
        """A batch of the labels of a patch of each of these images, at its top and left."""

    def anchors(self, index: int) -> np.ndarray:
        """Rows of a class, y and x: places on the objects that a random patch could miss."""


@dataclass
class Targets:
    """What reading an index's labels gave."""

    task: ComposedTask
    targets: np.ndarray  # a row for each image
    known: np.ndarray  # whether each image has a target
    kind: "LabelKind"
    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    skipped: list[Skipped] = field(default_factory=list)
    damaged: np.ndarray | bool = False  # whether each image's label file cannot be used


def is_used(split: str, config: DataConfig) -> bool:
    return getattr(config, f"{split}_size") != 0


def unknown_classes(
    split: str, names: list[str], known: list[str], share: float, config: DataConfig
) -> Iterator[str]:
    """Notes, or asks about, the classes that make up this `share` of a split and not of train."""
    if names and is_used(split, config):
        finding = f"{split} has classes that train lacks: {listing(list(map(repr, names)))}."
        yield unknown_labels(finding, names, known, share, config.assume)


class Sizing(NamedTuple):
    """What a kind of label asks of the image size that is planned for it."""

    detail: int = 1  # how many times as large as for a class the images must be
    square_below: float = 0  # images whose median elongation is less become square
    quantile: float = 0.5  # of the images' elongations, which is the size's otherwise


class LabelKind(ABC):
    """The labels of some data: cells, masks or boxes.

    A *shape* is the part of one image's label that lies in the image's plane, such as a mask.
    A kind that has none gives and takes None for it. `row` is an image's number in its source.
    """

    SIZING: ClassVar[Sizing]
    LOSES_DETAIL: ClassVar[bool] = False  # when it is resized, and so has `at_own_size`

    @classmethod
    @abstractmethod
    def task_of(cls, config: DataConfig, index: Index) -> type[ComposedTask] | None:
        """The built-in task that reads the index's labels, if they are of this kind."""

    @classmethod
    @abstractmethod
    def read(
        cls, task: type[ComposedTask], config: DataConfig, index: Index, facts: np.ndarray
    ) -> Targets:
        """Reads the index's labels. `facts` are those of a scan of the images."""

    def concatenated(self, other: Self) -> Self:
        """The labels of both, for two sources that have been joined."""
        return self

    def translated(self, labels: LabelSpace) -> Self:
        """The same labels, numbered as a model that was trained on other data numbers them."""
        return self

    def error_margin(self, images: int) -> float | None:
        """The points by which an error on so many images may be off, if their count tells."""
        return None

    def smallest_detail(self, rows: np.ndarray) -> float:
        """The usual length of what must stay visible, as a share of an image's longer side."""
        return 1

    def large_object(self, rows: np.ndarray) -> float:
        """The pixels that all but the longest objects fit into, if they must be seen whole."""
        return 0

    def lost_at(self, rows: np.ndarray, sizes: np.ndarray, size: tuple[int, int]) -> str:
        """In words, if shrinking these images from their `sizes` would erase their labels."""
        return ""

    # In batches, for training.

    @property
    @abstractmethod
    def transform(self) -> LabelTransform: ...

    @abstractmethod
    def store(
        self, images: Labelled, resize: Resize, cache: Cache, threads: int | None
    ) -> Store: ...

    @abstractmethod
    def blank(self, targets: np.ndarray, count: int, size: tuple[int, int]) -> np.ndarray:
        """Any valid batch that is as large as the largest, for a CUDA graph to be recorded with."""

    # One image at a time.

    def file(self, row: int) -> str | None:
        """The label's own file, if it has one."""
        return None

    @abstractmethod
    def for_dataset(self, labels: LabelSpace, target: np.ndarray, row: int, resize: Resize) -> Any:
        """The label as ImageDataset gives it."""

    def shape(self, row: int, resize: Resize, size: tuple[int, int]) -> Tensor | None:
        """The shape on an image that `resize` has brought to `size`, without its padding."""
        return None

    def shape_in(self, label: Tensor, size: tuple[int, int]) -> Tensor | None:
        """The same, from one image's label in a batch."""
        return None

    def at_own_size(self, row: int, resize: Resize, size: np.ndarray) -> Tensor:
        """What `resize` keeps of the shape on an image of this `size`, in full detail."""
        raise NotImplementedError

    def drawn(self, image: Tensor, shape: Any) -> Tensor:
        """The image with the shape laid over it."""
        return image

    def legend(self) -> list[tuple[str, Colour]]:
        """What the colours of `drawn` mean."""
        return []
