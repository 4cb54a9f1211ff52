"""The public map-style dataset."""

import os
import warnings

import numpy as np
import torch
from torch.utils.data import Dataset

from pba.config.settings import DataConfig, RunConfig
from pba.data.catalog import build_catalog
from pba.data.index import NO_LABEL, SPLITS, TRAIN, split_named
from pba.data.open import open_index
from pba.data.resize import Fit
from pba.errors import PBAError, suggest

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
            places = np.arange(len(catalog.rows))
            places = places if wanted is None else places[catalog.spans[SPLITS[wanted]]]
            places = places[np.argsort(catalog.rows[places])]
            self.classes, white = catalog.classes, catalog.white
            self._rows, self.targets = catalog.rows[places], catalog.labels[places]
        else:
            trained = np.unique(index.labels[index.splits == TRAIN])
            kept = np.isin(index.labels, trained)
            self._rows = np.flatnonzero(kept if wanted is None else kept & (index.splits == wanted))
            self.classes = [index.classes[label] for label in trained if label != NO_LABEL]
            self.targets = np.searchsorted(trained, index.labels[self._rows]).astype(np.int32)
        if not self.classes:
            self.targets = np.full_like(self.targets, NO_LABEL)
        self._fit = Fit(str(config.resize) if config.size else "none", config.size, white)

    def __len__(self) -> int:
        return len(self._rows)

    def __getitem__(self, index: int) -> tuple[torch.Tensor, int]:
        pixels = self._source.load(int(self._rows[index]), self._fit)
        return torch.from_numpy(pixels), int(self.targets[index])

    def path(self, index: int) -> str:
        return self._source.name(int(self._rows[index]))
