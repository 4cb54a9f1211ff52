"""The public map-style dataset."""

import os
import warnings

import numpy as np
import torch
from torch.utils.data import Dataset

from pba.config.settings import DataConfig, RunConfig
from pba.data.catalog import build_catalog
from pba.data.index import open_index
from pba.data.index.entries import SPLITS, TRAIN, split_named
from pba.data.pixels.reading import load
from pba.data.pixels.resize import Resize
from pba.errors import PBAError, suggest
from pba.tasks.classification import Classification

# Up to this many files, skipping the damaged ones is worth reading them all once.
_VERIFY_UP_TO = 2_000


class ImageDataset(Dataset[tuple[torch.Tensor, int]]):
    """(uint8 RGB image as CHW, class number) from a folder or CSV, decoded when asked for.

    Args:
        root: what the commands take as DATA. Images without labels get the label -1.
        split: train, val or test, as the commands make them; None is every image.
        image_size: a side, (height, width) or "32x128"; None keeps each image's own size.
        resize: how an image reaches that size: crop, pad, stretch, or none to only bound it.
        verify: read every file first and skip the damaged, with a warning. Otherwise a damaged
            file raises when it is asked for. The default verifies up to 2,000 files; a split
            that has to be made always does.
    """

    def __init__(
        self,
        root: str | os.PathLike[str],
        split: str | None = None,
        image_size: int | str | tuple[int, int] | None = None,
        *,
        resize: str = "crop",
        verify: bool | None = None,
    ) -> None:
        config = RunConfig(data=root, image_size=image_size, resize=resize)
        wanted = None if split is None else split_named(split)
        if split is not None and wanted is None:
            raise PBAError(f"There is no split {split!r}. {suggest(split, SPLITS)}")
        index = open_index(config.data)
        self._source, white = index.source, 0.0
        if wanted is None:
            index.splits[:] = TRAIN  # so that a class which only val or test has stays in
        elif len(np.unique(index.splits)) < len(SPLITS):
            verify = True
        if verify is None:
            verify = len(index.source) <= _VERIFY_UP_TO
        if verify:
            held_out = 0 if wanted is None else None
            catalog = build_catalog(DataConfig(val_size=held_out, test_size=held_out), index)
            for path, reason in catalog.skipped:
                warnings.warn(f"Skipped {path}: {reason}.", stacklevel=2)
            indices = np.arange(len(catalog.rows))
            indices = indices if wanted is None else indices[catalog.spans[SPLITS[wanted]]]
            indices = indices[np.argsort(catalog.rows[indices])]
            self.classes, white = catalog.task.names, catalog.white
            self._rows, self.targets = catalog.rows[indices], catalog.targets[indices]
        else:
            task = Classification.of_training(index.classes, index.labels[index.splits == TRAIN])
            targets, kept = task.targets(index.classes, index.labels)
            self._rows = np.flatnonzero(kept if wanted is None else kept & (index.splits == wanted))
            self.classes, self.targets = task.names, targets[self._rows]
        self._resize = Resize(str(config.resize) if config.size else "none", config.size, white)

    def __len__(self) -> int:
        return len(self._rows)

    def __getitem__(self, index: int) -> tuple[torch.Tensor, int]:
        pixels = load(self._source, int(self._rows[index]), self._resize)
        return torch.from_numpy(pixels), int(self.targets[index])

    def path(self, index: int) -> str:
        return self._source.name(int(self._rows[index]))
