"""The images of an index at their own size, each with the mask or the boxes that move with it."""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from pba.core.errors import PBAError
from pba.core.settings import DataConfig
from pba.data.catalog import scan_images
from pba.data.kinds.box_labels import Boxes
from pba.data.kinds.cell_labels import Cells
from pba.data.kinds.kind import LabelKind
from pba.data.kinds.mask_labels import Masks
from pba.data.pixels.cache import Cache
from pba.data.pixels.mask_scan import scan_masks
from pba.data.pixels.mask_values import deduce_code
from pba.data.pixels.reading import load
from pba.data.pixels.resize import Resize
from pba.formats.box_table import Box
from pba.formats.index import TRAIN, Index
from pba.images.boxes import Role
from pba.tasks.detection import Detection
from pba.tasks.segmentation import spelled


class Originals:
    """No task is chosen, so the classes of all splits count."""

    def __init__(self, index: Index, config: DataConfig) -> None:
        self._files = index.source
        self._unusable: dict[str, str] = {}
        self.kind: LabelKind = Cells()
        self.notes: list[str] = []
        self.warnings: list[str] = []
        index = replace(index, splits=np.full_like(index.splits, TRAIN))
        if index.boxes:
            facts, _ = scan_images(config.updated(cache_gb=0), index)
            found = Boxes.read(Detection, config, index, facts)
            self.kind = found.kind
            self.warnings = found.warnings
            self._unusable = dict(found.skipped)
        elif index.masks:
            scan = scan_masks(index.masks, index.splits, None, Cache(0))
            code, note, self.warnings = deduce_code(scan, config.unlabelled, config.mask_values)
            self.kind = Masks(index.masks, code)
            self.notes = [note]

    def read(self, row: int) -> tuple[Tensor, Tensor | None]:
        """An image, and its mask or boxes."""
        name = self._files.name(row)
        if name in self._unusable:
            raise PBAError(f"Skipped {name}: {self._unusable[name]}.")
        image = torch.from_numpy(load(self._files, row, Resize()))
        _, height, width = image.shape
        return image, self.kind.shape(row, Resize(), (height, width))

    def boxes(self, shape: Tensor | None) -> list[Box]:
        """A moved shape as named boxes, if the labels are boxes."""
        if shape is None or not isinstance(self.kind, Boxes):
            return []
        boxes = []
        for *corners, number, role in shape.tolist():
            if role != Role.NOTHING:
                boxes.append(Box(corners, self.kind.names[int(number)], Role(role)))
        return boxes

    def mask(self, shape: Tensor | None) -> np.ndarray | None:
        """A moved shape in the values of the user's masks, if the labels are masks."""
        if shape is None or not isinstance(self.kind, Masks):
            return None
        code = self.kind.code
        return spelled(shape.cpu().numpy(), code.classes, code.is_colour, code.ignored)
