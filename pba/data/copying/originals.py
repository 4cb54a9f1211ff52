"""What `pba apply` asks of its images, whatever their labels are."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from pathlib import Path

import torch
from PIL import Image
from torch import Tensor

from pba.data.kinds.kind import LabelKind
from pba.data.pixels.reading import load
from pba.data.pixels.resize import Resize
from pba.formats.sources import Source


class Originals(ABC):
    files: Source
    kind: LabelKind
    noun: str  # for the pictures that are written
    # What marks places in the images, and could not be moved with them.
    unmovable: list[str]
    # The label files describe this very draw, so copies from an earlier one cannot stay.
    needs_fresh_copies: bool

    def read(self, row: int) -> tuple[Tensor, Tensor | None]:
        """The image, and the shape of its label."""
        image = torch.from_numpy(load(self.files, row, Resize()))
        _, height, width = image.shape
        return image, self.kind.shape(row, Resize(), (height, width))

    @abstractmethod
    def label_copy(
        self, row: int, path: Path, size: tuple[int, int], shape: Tensor | None
    ) -> dict[Path, Image.Image]:
        """Takes note of a copy, and gives any pictures that label it. Paths are relative."""

    @abstractmethod
    def label_files(self) -> Iterator[tuple[Path, str]]:
        """The texts that label all copies so far."""
