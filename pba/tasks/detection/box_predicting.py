"""A detector's outputs as people take them away: in the image's own pixels."""

import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import KW_ONLY, dataclass
from itertools import count
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from pba.core.errors import PBAError
from pba.formats.coco import image_ids
from pba.images.boxes import CLASS, convert_boxes
from pba.images.drawing import Outline, class_colour, outlined
from pba.tasks.detection.box_classes import BoxClasses
from pba.tasks.detection.suppression import SCORE, within
from pba.tasks.parts.predicting import Document, Extent, PictureFolder, Predicted, Predicting, Row

USUAL_THRESHOLD = 0.25
_COLUMNS = ("label", "score", "xmin", "ymin", "xmax", "ymax")


class _Found(NamedTuple):
    corners: list[float]
    number: int  # of its class
    score: float


@dataclass(frozen=True)
class BoxPredicting(Predicting):
    labels: BoxClasses
    _: KW_ONLY
    threshold: float = USUAL_THRESHOLD  # the least score of a box
    format: str = "csv"  # or coco
    out: str | None = None  # the folder for images with their boxes drawn

    OUTPUT = (
        "(batch, detections, 6): x1, y1, x2, y2 in the input's pixels, the place in "
        "classes, and the score, from the highest down. Rows with a score of 0 are empty"
    )
    STITCHING = (
        "move each tile's boxes by its corner. Two of one class from neighbouring tiles are one "
        "object if their IoU, within the part that both tiles show, is above 0.5. Take each of "
        "its sides from a box that does not end at a seam there, and the higher score"
    )
    COVERS_IMAGE = True

    def prediction(self, output: Tensor, extent: Extent) -> dict[str, Tensor]:
        """A dict like those of torchvision's detectors, but its labels are places in `classes`."""
        resized = torch.tensor(extent.resized[::-1] * 2)
        original = torch.tensor(extent.original[::-1] * 2)
        found = within(output, resized * torch.tensor([0, 0, 1, 1]))
        found = found[(found[:, SCORE] > 0) & (found[:, SCORE] >= self.threshold)]
        return {
            "boxes": found[:, :4] * original / resized,
            "labels": found[:, CLASS].long(),
            "scores": found[:, SCORE],
        }

    def results(
        self, images: Iterable[Predicted], inputs: Sequence[Path]
    ) -> Iterator[Row | Document]:
        if self.out:
            images = self._drawing(images, PictureFolder(self.out, inputs))
        if self.format == "coco":
            yield self._as_coco(images, _given_ids(inputs))
            return
        for image in images:
            yield from self._rows(image)

    def export_gap(self, wanted: Any, found: Any) -> float:
        """The usual gap, since detections of all but equal score may suppress each other."""
        if torch.is_tensor(found):
            found = [found]
        ours = wanted[:, :, None]
        theirs = torch.as_tensor(found[0])[:, None]
        scale = wanted.abs().amax((0, 1)).clamp(min=1e-9)
        nearest = ((ours - theirs).abs() / scale).amax(3).amin(2)
        return float(nearest.nan_to_num(1).median())

    def _found(self, image: Predicted) -> list[_Found]:
        columns = self.prediction(image.output, image.extent).values()
        return list(map(_Found, *(column.tolist() for column in columns)))

    def _rows(self, image: Predicted) -> list[Row]:
        """An image in which nothing was found has one row of empty cells."""
        rows = []
        for corners, number, score in self._found(image):
            cells = [self.labels.names[number], f"{score:.6f}"]
            cells += [f"{value:.3f}" for value in corners]
            rows.append(Row(image.path, dict(zip(_COLUMNS, cells, strict=True))))
        return rows or [Row(image.path, dict.fromkeys(_COLUMNS, ""))]

    def _drawing(self, images: Iterable[Predicted], folder: PictureFolder) -> Iterator[Predicted]:
        """Passes each image on, once it has been saved with its boxes."""
        for image in images:
            outlines = [
                Outline(corners, class_colour(number), f"{self.labels.names[number]} {score:.0%}")
                for corners, number, score in self._found(image)
            ]
            folder.save(outlined(image.load(), outlines), image)
            yield image

    def _as_coco(self, images: Iterable[Predicted], ids: dict[str, Any]) -> Document:
        taken = set(ids.values())
        free_ids = (number for number in count(1) if number not in taken)
        entries: list[dict[str, Any]] = []
        annotations: list[dict[str, Any]] = []
        for image in images:
            path = os.path.abspath(image.path)
            image_id = ids[path] if path in ids else next(free_ids)
            height, width = image.extent.original
            entries.append(
                {"id": image_id, "file_name": image.path, "width": width, "height": height}
            )
            for corners, number, score in self._found(image):
                box = convert_boxes(np.array(corners), "xyxy", "xywh").tolist()
                box = [round(value, 3) for value in box]
                annotation = {
                    "id": len(annotations) + 1,
                    "image_id": image_id,
                    "category_id": self.labels.category_ids[number],
                    "bbox": box,
                    "area": round(box[2] * box[3], 3),
                    "iscrowd": 0,
                    "score": round(score, 6),
                }
                annotations.append(annotation)
        named = zip(self.labels.category_ids, self.labels.names, strict=True)
        categories = [{"id": number, "name": name} for number, name in named]
        return {"info": {}, "images": entries, "annotations": annotations, "categories": categories}


def _given_ids(inputs: Sequence[Path]) -> dict[str, Any]:
    """The ids that COCO files give the images, since pycocotools pairs by those."""
    ids = {path: number for given in inputs for path, number in image_ids(given).items()}
    if len(set(ids.values())) < len(ids):
        raise PBAError(
            "The COCO files of these images give several of them one id. Give one such file as "
            "IMAGES."
        )
    return ids
