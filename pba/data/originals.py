"""The images of an index at their own size, each with the mask or the boxes that move with it."""

from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from pba.core.errors import PBAError
from pba.core.questions import Unanswered
from pba.core.settings import DataConfig
from pba.data.catalog import scan_images
from pba.data.groups import marks_of
from pba.data.image_kind import ask_about_stacks, levels_of
from pba.data.kinds.box_labels import Boxes
from pba.data.kinds.cell_labels import Cells
from pba.data.kinds.kind import LabelKind
from pba.data.kinds.mask_checks import with_turns
from pba.data.kinds.mask_labels import Masks
from pba.data.pixels.bands import Bands
from pba.data.pixels.cache import Cache
from pba.data.pixels.encoding import Form, can_hold
from pba.data.pixels.levels import Levels
from pba.data.pixels.mask_scan import scan_masks
from pba.data.pixels.mask_values import deduce_code
from pba.data.pixels.reading import decoded, reading
from pba.data.pixels.resize import Resize
from pba.data.splits import Images, split_by_source
from pba.formats.box_table import Box
from pba.formats.copies import COPY_FORMATS
from pba.formats.index import TEST, TRAIN, VAL, Index
from pba.images.boxes import Role
from pba.tasks.detection import Detection
from pba.tasks.segmentation import spelled


class Original(NamedTuple):
    image: Tensor  # uint8 RGB; or scaled bands, which are not clipped and keep their holes
    shape: Tensor | None  # its mask or boxes
    form: Form | None  # of those bands


class Originals:
    """No task is chosen, so the classes of all splits count."""

    def __init__(self, index: Index, config: DataConfig) -> None:
        self._files = index.source
        self._unusable: dict[str, str] = {}
        self.kind: LabelKind = Cells()
        self.notes: list[str] = []
        self.warnings: list[str] = []
        facts, _ = scan_images(config.updated(cache_gb=0), index)
        lost = ask_about_stacks(config, facts, self._files.name)
        strata = np.full(len(facts), -1)
        if index.boxes:
            found = Boxes.read(Detection, config, index.without_splits(), facts)
            self.kind = found.kind
            self.notes = found.notes
            self.warnings = found.warnings
            self._unusable = {path: reason for path, reason, _ in found.skipped}
            strata = found.task.labels.strata(found.targets)
        elif index.masks:
            scan = scan_masks(index.masks, index.without_splits().splits, None, Cache(0))
            code, note, self.warnings, _ = deduce_code(scan, config.unlabelled, config.mask_values)
            code, notes = with_turns(code, self._files, facts, index.masks, scan, config.assume)
            self.kind = Masks(index.masks, code)
            self.notes = [note, *notes]
        self.warnings += lost
        self.splits = self._splits(index, config, facts, strata)
        self.resize = Resize(levels=self._levels(config, facts))
        is_as_stored = not config.bands if self.resize.bands else facts["white"] == 0
        self._is_plain = (facts["orientation"] == 1) & is_as_stored

    def _levels(self, config: DataConfig, facts: np.ndarray) -> Levels | Bands:
        readable = np.flatnonzero(facts["size"][:, 0] > 0)
        if not len(readable):
            return Levels()
        is_held_out = self.splits[readable] != TRAIN
        rows = readable[is_held_out.argsort(stable=True)]
        return levels_of(config, self._files, rows, facts[rows], int((~is_held_out).sum()))

    def _splits(
        self, index: Index, config: DataConfig, facts: np.ndarray, strata: np.ndarray
    ) -> np.ndarray:
        """The user's splits, less what shares a source, and a val if the format needs one."""
        rows = np.flatnonzero(facts["size"][:, 0] > 0)
        splits = index.splits.copy()
        images = Images(
            given=splits[rows],
            digests=facts["digest"][rows],
            marks=marks_of(index, facts, rows),
            strata=lambda chosen: strata[rows[chosen]],
            name=lambda number: self._files.name(rows[number]),
        )
        has_val = VAL in images.given
        sizes = {"val_size": None if has_val else 0, "test_size": None if TEST in splits else 0}
        if not len(rows):
            return splits
        found = split_by_source(images, config.updated(**sizes))
        if not has_val and index.writer and index.writer.needs_val:
            with suppress(Unanswered):  # too few sources, and so the copies get no split
                found = split_by_source(images, config.updated(**sizes | {"val_size": None}))
            count = int((found.splits == VAL).sum())
            if count:
                self.notes.append(f"The format needs a val split, so {count:,} images became one.")
        self.warnings += found.warnings
        splits[rows] = found.splits
        return splits

    def rows(self, *splits: int) -> list[int]:
        return np.flatnonzero(np.isin(self.splits, splits)).tolist()

    def is_stored_as_read(self, row: int) -> bool:
        """Whether the file is upright, and has the depth and the format of the copies."""
        return bool(self._is_plain[row]) and not self.added_suffix(row)

    def added_suffix(self, row: int) -> str:
        """That of the copies' format, unless they can keep the file's own."""
        suffix = Path(self._files.name(row)).suffix.lower()
        if self.resize.bands:
            return "" if can_hold(suffix, self.resize.bands) else ".tif"
        return "" if suffix in COPY_FORMATS else ".png"

    def read(self, row: int) -> Original:
        name = self._files.name(row)
        if name in self._unusable:
            raise PBAError(f"Skipped {name}: {self._unusable[name]}.")
        bands = self.resize.bands
        with reading(self._files, row, is_resumable=False):
            found = decoded(self._files, row, self.resize)
            image = (
                bands.to_shares(bands.values(found, float)) if bands else self.resize.apply(found)
            )
        form = Form.of(found.as_raster(), bands) if bands else None
        return Original(torch.from_numpy(image), self.kind.shape(row, Resize(), found.size), form)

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
