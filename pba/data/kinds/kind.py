"""What the rest of the product may ask of a kind of label."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar, NamedTuple, Protocol, Self

import numpy as np
from PIL import Image
from torch import Tensor

from pba.augment.engine.backends.interface import Inputs
from pba.augment.foreign import Pipeline
from pba.augment.module import Augment
from pba.core.settings import DataConfig
from pba.data.pixels.cache import Cache
from pba.data.pixels.resize import Resize
from pba.formats.index import Index, Skipped
from pba.images.drawing import Colour
from pba.tasks.full import FullTask
from pba.tasks.reading import Reading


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
        """If they are all at hand, and of one shape."""

    def batches(self, groups: Iterable[np.ndarray], multiple: int) -> Iterator[np.ndarray]:
        """One array for each group of indices, whose images are padded to a `multiple`."""


@dataclass
class Targets:
    """What reading an index's labels gave."""

    reading: Reading
    kind: "LabelKind"
    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    skipped: list[Skipped] = field(default_factory=list)
    unreadable: int = 0


class LabelKind(ABC):
    """A *shape* is the part of one image's label that lies in the image's plane, such as a mask.
    Kinds that have none give and take None for it.
    """

    HAS_SHAPES: ClassVar[bool]
    HAS_MOSAICS: ClassVar[bool] = False  # which `mixed` makes
    DETAIL: ClassVar[int]  # how many times as large as for a class its images must be
    FILE_COLUMNS: ClassVar[tuple[str, ...]] = ()  # in a table of copies, for the files of `written`

    # From the index.

    @classmethod
    @abstractmethod
    def task_of(cls, config: DataConfig, index: Index) -> type[FullTask] | None:
        """The built-in task that reads the index's labels, if they are of this kind."""

    @classmethod
    @abstractmethod
    def read(
        cls, task: type[FullTask], config: DataConfig, index: Index, facts: np.ndarray
    ) -> Targets:
        """`facts` are those of a scan of the images."""

    # In batches, for training.

    @abstractmethod
    def store(
        self, images: Labelled, resize: Resize, cache: Cache, threads: int | None
    ) -> Store: ...

    @abstractmethod
    def blank(self, targets: np.ndarray, count: int, size: tuple[int, int]) -> np.ndarray:
        """Any valid batch that is as large as the largest, for a CUDA graph to be recorded with."""

    @abstractmethod
    def moved(self, inputs: Inputs, labels: Tensor) -> tuple[Tensor, Tensor]:
        """The batch's augmented images, and its labels to match."""

    def mixed(self, images: Tensor, labels: Tensor, plan: np.ndarray) -> tuple[Tensor, Tensor]:
        """One `moved` training batch with the mosaics that its plan asks for, if this kind can."""
        return images, labels

    # One image at a time.

    @abstractmethod
    def file(self, row: int) -> str | None:
        """The label's own file, if it has one."""

    @abstractmethod
    def shape(self, row: int, resize: Resize, size: tuple[int, int]) -> Tensor | None:
        """For an image that `resize` has brought to `size`, without its padding."""

    @abstractmethod
    def sample(self, task: FullTask, target: np.ndarray, row: int, resize: Resize) -> Any:
        """As ImageDataset gives it."""

    @abstractmethod
    def augmented(
        self, augment: Augment, images: list[Tensor], shapes: list[Any]
    ) -> tuple[list[Tensor], list[Any]]: ...

    @abstractmethod
    def piped(self, pipeline: Pipeline, image: Tensor, label: Tensor) -> Tensor:
        """The image after a user's pipeline. Its `label`, a row of a batch's, moves in place."""

    @abstractmethod
    def drawn(self, image: Tensor, shape: Any) -> Tensor: ...

    def legend(self) -> list[tuple[str, Colour]]:
        """What the colours of `drawn` mean."""
        return []

    def written(self, shape: Any, row: int, copy: Path, root: str) -> dict[Path, Image.Image]:
        """The files that label the `copy` of an image below `root`, by their relative paths."""
        return {}

    def followed_by(self, other: Self) -> Self:
        """For the images of both, once `other` is `as_read_by` this one's task."""
        return self

    def as_read_by(self, task: FullTask) -> Self:
        """For scoring a model of `task`, which was trained on other data."""
        return self
