"""A detector's outputs as people take them away: in the image's own pixels."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any, Self

import torch
from PIL import Image
from torch import Tensor

from pba.images.boxes import CLASS
from pba.images.drawing import Outline, class_colour, outlined
from pba.tasks.detection.suppression import MOST_DETECTIONS, SCORE, within
from pba.tasks.predicting import Extent, Predicted, Predicting

USUAL_THRESHOLD = 0.25
_COLUMNS = ("label", "score", "xmin", "ymin", "xmax", "ymax")
_COMPARED = 10  # of an image's detections


class PredictsBoxes(Predicting):
    names: list[str]
    category_ids: tuple[int, ...]
    threshold: float

    OUTPUT = (
        f"(batch, {MOST_DETECTIONS}, 6): x1, y1, x2, y2 in the input's pixels, the place in "
        "classes, and the score, from the highest down. Rows with a score of 0 are empty"
    )
    CAN_DRAW = True

    @classmethod
    def resize_to_predict(cls, trained_with: str) -> str:
        """An object may lie anywhere in the image."""
        return "stretch" if trained_with == "crop" else trained_with

    def with_threshold(self, threshold: float) -> Self:
        return replace(self, threshold=threshold)  # type: ignore[type-var]

    def prediction(self, output: Tensor, extent: Extent) -> dict[str, Tensor]:
        """As torchvision's detectors give it, but that the labels are places in `classes`."""
        resized = torch.tensor(extent.resized[::-1] * 2)
        original = torch.tensor(extent.original[::-1] * 2)
        found = within(output, resized * torch.tensor([0, 0, 1, 1]))
        found = found[(found[:, SCORE] > 0) & (found[:, SCORE] >= self.threshold)]
        return {
            "boxes": found[:, :4] * original / resized,
            "labels": found[:, CLASS].long(),
            "scores": found[:, SCORE],
        }

    def _listed(self, output: Tensor, extent: Extent) -> list[tuple[list[float], int, float]]:
        columns = [column.tolist() for column in self.prediction(output, extent).values()]
        return list(zip(*columns, strict=True))

    def csv_rows(self, output: Tensor, extent: Extent) -> list[dict[str, str]]:
        """An image in which nothing was found has one row of empty cells."""
        rows = []
        for box, number, score in self._listed(output, extent):
            cells = [self.names[number], f"{score:.6f}", *(f"{value:.3f}" for value in box)]
            rows.append(dict(zip(_COLUMNS, cells, strict=True)))
        return rows or [dict.fromkeys(_COLUMNS, "")]

    def as_coco(self, predictions: Iterable[Predicted]) -> dict[str, Any]:
        images: list[dict[str, Any]] = []
        annotations: list[dict[str, Any]] = []
        for image_id, (path, output, extent) in enumerate(predictions, 1):
            height, width = extent.original
            images.append({"id": image_id, "file_name": path, "width": width, "height": height})
            for (left, top, right, bottom), number, score in self._listed(output, extent):
                box = [round(value, 3) for value in (left, top, right - left, bottom - top)]
                annotation = {
                    "id": len(annotations) + 1,
                    "image_id": image_id,
                    "category_id": self.category_ids[number],
                    "bbox": box,
                    "area": round(box[2] * box[3], 3),
                    "iscrowd": 0,
                    "score": round(score, 6),
                }
                annotations.append(annotation)
        named = zip(self.category_ids, self.names, strict=True)
        categories = [{"id": number, "name": name} for number, name in named]
        return {"info": {}, "images": images, "annotations": annotations, "categories": categories}

    def drawn_on(self, original: Image.Image, output: Tensor, extent: Extent) -> Image.Image:
        outlines = [
            Outline(box, class_colour(number), f"{self.names[number]} {score:.0%}")
            for box, number, score in self._listed(output, extent)
        ]
        return outlined(original, outlines)

    def gap(self, wanted: Any, found: Any) -> float:
        """Detections of all but equal score may swap places, or suppress each other."""
        if torch.is_tensor(found):
            found = [found]
        ours = wanted[:, :_COMPARED, None]
        theirs = torch.as_tensor(found[0])[:, None]
        scale = wanted.abs().amax((0, 1)).clamp(min=1e-9)
        nearest = ((ours - theirs).abs() / scale).amax(3).amin(2)
        return float(nearest.nan_to_num(1).median())
