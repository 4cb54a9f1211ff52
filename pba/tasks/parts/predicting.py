"""The part of a task that turns a trained network's outputs into what people take away."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, NamedTuple

import torch
from PIL import Image
from torch import Tensor

from pba.core.errors import PBAError
from pba.core.outputs import mirrored, refuse_inside, save_png
from pba.images.nesting import leaves
from pba.tasks.parts.label_space import LabelSpace


class Extent(NamedTuple):
    """An image's height and width: its own, and as the network saw it, without any padding."""

    original: tuple[int, int]
    resized: tuple[int, int]


class Predicted(NamedTuple):
    """An image file that the network has run on."""

    path: str
    root: str  # the folder that `path` was found in
    output: Tensor
    extent: Extent
    load: Callable[[], Image.Image]  # at its own size


class Row(NamedTuple):
    """One line of the CSV of `pba predict`."""

    path: str
    cells: dict[str, str]  # by column


Document = dict[str, Any]  # which is printed as JSON, in the place of all rows


@dataclass(frozen=True)
class Predicting:
    """Turns outputs into answers. A subclass's keyword-only fields are flags of `pba predict`."""

    labels: LabelSpace

    OUTPUT: ClassVar[str]  # what a loaded or exported model gives, in words
    STITCHING: ClassVar[str] = ""  # how the outputs for tiles become an image's, in words
    COVERS_IMAGE: ClassVar[bool] = False  # its answer needs the whole image, and not a crop

    def resize_mode(self, trained_with: str) -> str:
        return "stretch" if self.COVERS_IMAGE and trained_with == "crop" else trained_with

    def model_outputs(self, outputs: Tensor) -> Tensor:
        """A batch of the network's outputs, as a loaded or exported model gives them."""
        return outputs

    def probabilities(self, outputs: Tensor) -> Tensor:
        raise PBAError("Only a model for classes or tags has probabilities. Use `predict`.")

    def check_can_predict(self) -> None:
        """Raises if the outputs have no meaning that we know."""

    def prediction(self, output: Tensor, extent: Extent) -> Any:
        """One image's answer, as a loaded model's `predict` gives it."""
        raise NotImplementedError

    def cells(self, output: Tensor, extent: Extent) -> dict[str, str]:
        """One image's answer, as columns of a CSV."""
        return {self.labels.NOUNS[0]: str(self.prediction(output, extent))}

    def results(
        self, images: Iterable[Predicted], inputs: Sequence[Path]
    ) -> Iterator[Row | Document]:
        """What `pba predict` prints. `inputs` are the paths that the user gave."""
        for image in images:
            yield Row(image.path, self.cells(image.output, image.extent))

    def export_gap(self, wanted: Any, found: Any) -> float:
        """How far an exported model's outputs are from the model's, relative to their size."""
        return largest_gap(wanted, found)


def largest_gap(wanted: Any, found: Any) -> float:
    """The largest difference in any of the outputs, relative to that output's size."""
    gaps = []
    for ours, theirs in zip(leaves(wanted), leaves(found), strict=True):
        ours = torch.as_tensor(ours).double()
        difference = (torch.as_tensor(theirs) - ours).abs().max()
        gaps.append(float((difference / ours.abs().max().clamp(min=1e-9)).nan_to_num(1)))
    return max(gaps)


class PictureFolder:
    """The --out of `pba predict`. It gets one PNG for each image, in the same folder tree."""

    def __init__(self, out: str, inputs: Sequence[Path]) -> None:
        self._folder = Path(out).expanduser()
        self._taken: set[Path] = set()
        for given in inputs:
            refuse_inside(self._folder, given)

    def save(self, picture: Image.Image, image: Predicted) -> Path:
        wanted = self._folder / mirrored(image.path, image.root)
        path = wanted.with_suffix(".png")
        number = 1
        while path in self._taken:  # as by a.jpg and a.tif, or the a.jpg of two folders
            number += 1
            path = wanted.with_name(f"{wanted.stem}-{number}.png")
        self._taken.add(path)
        save_png(picture, path, "pba predict")
        return path
