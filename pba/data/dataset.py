"""The public map-style dataset."""

import os
import warnings
from typing import Any

import numpy as np
import torch
from torch.utils.data import Dataset

from pba.core.errors import PBAError
from pba.core.settings import RunConfig, check_reading_settings
from pba.core.wording import suggest
from pba.data.catalog import build_catalog
from pba.data.image_kind import levels_of_some
from pba.data.inputs import open_index
from pba.data.kinds.cell_labels import Cells
from pba.data.kinds.kind import LabelKind
from pba.data.pixels.encoding import load_as_stored
from pba.data.pixels.resize import Resize
from pba.data.targets import kind_and_task
from pba.formats.doubts import Topic
from pba.formats.index import SPLITS, TRAIN
from pba.formats.split_names import split_named

# Up to this many files, skipping the damaged ones is worth reading them all once.
_VERIFY_UP_TO = 2_000
_JUDGED = 32  # files, which otherwise tell what bands the set has


class ImageDataset(Dataset[tuple[torch.Tensor, Any]]):
    """(image as CHW, target) from a folder or CSV, decoded when asked for.

    8-bit grey and RGB come as uint8 RGB. Other images keep their bands, their type and their units.
    The target is a class number, a float tensor of tags or numbers, a text, a `tv_tensors.Mask`
    of class numbers in which 255 is unlabelled, or a dict of "boxes" (XYXY) and their "labels".

    Args:
        root: what the commands take as DATA. Images without labels get the label -1.
        split: train, val or test, as the commands make them; None is every image.
        image_size: a side, (height, width) or "32x128"; None keeps each image's own size.
        resize: how an image reaches that size: crop, pad, stretch, or none to only bound it. The
            default is crop for classes, and stretch for labels that a crop could cut off.
        verify: read every file first and skip the damaged, with a warning. Otherwise a damaged
            file raises when it is asked for. The default verifies up to 2,000 files. Val, test
            and a split that has to be made always do.
        task: as --task, where the data could mean two things.
        reading: settings such as `label_column` or `masks`, as the flags of those names.
    """

    def __init__(
        self,
        root: str | os.PathLike[str],
        split: str | None = None,
        image_size: int | str | tuple[int, int] | None = None,
        *,
        resize: str | None = None,
        verify: bool | None = None,
        task: str | None = None,
        **reading: Any,
    ) -> None:
        check_reading_settings(reading, "ImageDataset")
        config = RunConfig(data=root, image_size=image_size, resize=resize, task=task, **reading)
        wanted = None if split is None else split_named(split)
        if split is not None and wanted is None:
            raise PBAError(f"There is no split {split!r}. {suggest(split, SPLITS)}")
        index = open_index(config, passing_over=[Topic.UNREAD_LABELS])
        self._source = index.source
        self._kind: LabelKind = Cells()
        self.warnings = index.warnings  # as `pba check` gives them
        if wanted is None:
            index = index.without_splits()  # so that a class which only val or test has stays in
        elif wanted != TRAIN or len(np.unique(index.splits)) < len(SPLITS):
            verify = True  # sources are known by their pixels
        if verify is None:
            verify = len(index.source) <= _VERIFY_UP_TO
        _, reader = kind_and_task(config, index)
        # Other labels must be checked against their images, or fitted to the training split.
        if verify or config.strict or not reader.WANTED.classes:
            held_out = 0 if wanted is None else None
            config = config.updated(val_size=held_out, test_size=held_out)
            catalog = build_catalog(config, index)
            catalog.check_failures(config.strict)
            for path, reason, _ in catalog.skipped:
                warnings.warn(f"Skipped {path}: {reason}.", stacklevel=2)
            self.warnings = catalog.warnings
            indices = np.arange(len(catalog.rows))
            if wanted is not None:
                indices = indices[catalog.spans[SPLITS[wanted]]]
            indices = indices[np.argsort(catalog.rows[indices])]
            self._labels = catalog.task.labels
            self._kind = catalog.kind
            levels = catalog.levels
            self._rows = catalog.rows[indices]
            self.targets = catalog.targets[indices]
        else:
            self._labels, targets, kept, _ = reader.LABELS.read(index.labels, index.splits == TRAIN)
            if wanted is not None:
                kept = kept & (index.splits == wanted)
            self._rows = np.flatnonzero(kept)
            self.targets = targets[self._rows]
            levels = levels_of_some(config, index.source, _JUDGED)
        self.classes = self._labels.names
        mode = config.resize or reader.LEARNING.DEFAULTS.resize
        self._resize = Resize(mode if config.size else "none", config.size, levels)

    def __len__(self) -> int:
        return len(self._rows)

    def __getitem__(self, index: int) -> tuple[torch.Tensor, Any]:
        row = int(self._rows[index])
        image = torch.from_numpy(load_as_stored(self._source, row, self._resize))
        return image, self._kind.for_dataset(self._labels, self.targets[index], row, self._resize)

    def path(self, index: int) -> str:
        return self._source.name(int(self._rows[index]))
