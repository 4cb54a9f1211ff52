"""A class for each pixel. Masks stream and are cached like images; the targets hold digests."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

from pba.augment.engine.backends import apply_plan
from pba.augment.engine.backends.interface import Inputs
from pba.augment.interop.pipelines import Pipeline, Sample
from pba.augment.module import Augment
from pba.core.errors import PBAError
from pba.core.settings import DataConfig
from pba.data.kinds.kind import LabelKind, Labelled, Sizing, Store, Targets, is_used
from pba.data.kinds.label_transform import LabelTransform
from pba.data.kinds.mask_checks import unfit_masks, with_turns
from pba.data.pixels.cache import Cache
from pba.data.pixels.mask_scan import scan_masks
from pba.data.pixels.mask_values import class_pixels, deduce_code
from pba.data.pixels.masks import MaskCode, load_mask, runs
from pba.data.pixels.reading import threads_for
from pba.data.pixels.resize import Resize
from pba.data.pixels.store import Pixels
from pba.formats.index import SPLITS, TEST, TRAIN, VAL, Index
from pba.formats.sources import Files, Source, joined
from pba.images.drawing import Colour, class_colour, class_colours
from pba.tasks.choice import built_in_task
from pba.tasks.composed import ComposedTask
from pba.tasks.parts.label_space import LabelSpace
from pba.tasks.segmentation import UNLABELLED, MaskClasses, Segmentation

_COMMON = 0.25  # of an image; random patches find a class that covers so much
_ANCHORS = 32  # for each class of an image
_LEAST_SHRINKING = 1.5
_MASKS_READ = 48  # to find so many with objects:
_MASKS_JUDGED = 8
_LEAST_KEPT = 0.6  # the mean IoU of the shrunken objects with their originals


@dataclass(frozen=True)
class _MaskStore:
    """Masks are stored as images of one channel, and handed out without that axis."""

    pixels: Pixels

    @property
    def nbytes(self) -> int:
        return self.pixels.nbytes

    def as_one_array(self) -> np.ndarray | None:
        everything = self.pixels.as_one_array()
        return None if everything is None else everything[:, 0]

    def batches(self, groups: Iterable[np.ndarray], multiple: int) -> Iterator[np.ndarray]:
        return (batch[:, 0] for batch in self.pixels.batches(groups, multiple))

    def patches(self, indices: np.ndarray, corners: np.ndarray, side: int) -> np.ndarray:
        return self.pixels.patches(indices, corners, side)[:, 0]

    def anchors(self, index: int) -> np.ndarray:
        mask = self.pixels.image(index)[0]
        classes, of_runs, lengths = runs(mask)
        starts = lengths.cumsum() - lengths
        rows = [np.empty((0, 3), int)]
        for place, number in enumerate(classes.tolist()):
            own = np.flatnonzero(of_runs == place)
            if number != UNLABELLED and lengths[own].sum() < _COMMON * mask.size:
                chosen = own[np.linspace(0, len(own) - 1, _ANCHORS).astype(int)]
                ys, xs = np.divmod(starts[chosen] + lengths[chosen] // 2, mask.shape[1])
                rows.append(np.column_stack([np.full(_ANCHORS, number), ys, xs]))
        return np.concatenate(rows)


class _MaskTransform(LabelTransform):
    def by_engine(self, inputs: Inputs, labels: Tensor) -> tuple[Tensor, Tensor]:
        # As a signed byte, -1 is the 255 of unlabelled pixels.
        signed = labels[:, None].view(torch.int8)
        images, masks = apply_plan(inputs._replace(masks=signed, mask_fill=-1))
        assert masks is not None
        return images, masks[:, 0].view(torch.uint8)

    def by_augment(
        self, augment: Augment, images: list[Tensor], shapes: list[Any]
    ) -> tuple[list[Tensor], list[Any]]:
        return augment(images, masks=shapes)

    def by_pipeline(self, pipeline: Pipeline, image: Tensor, label: Tensor) -> Tensor:
        own = label[: image.shape[1], : image.shape[2]]
        image, mask, _ = pipeline(Sample(image, own.clone()))
        assert mask is not None
        own[:] = mask
        return image


@dataclass(frozen=True)
class Masks(LabelKind):
    source: Source
    code: MaskCode

    SIZING = Sizing(detail=2)
    LOSES_DETAIL = True

    @classmethod
    def task_of(cls, config: DataConfig, index: Index) -> type[ComposedTask] | None:
        given = built_in_task(config.task)
        if index.masks is None:
            if given and given.WANTED.masks:
                raise PBAError(
                    "--task is segmentation, but no masks were found. Put them in masks/ beside "
                    "images/, as NAME_mask.png beside NAME.jpg, or in a CSV with the columns path "
                    "and mask."
                )
            return None
        if given and not given.WANTED.masks:
            raise PBAError(f"--task is {config.task}, but the labels of this data are masks.")
        return given or Segmentation

    @classmethod
    def read(
        cls, task: type[ComposedTask], config: DataConfig, index: Index, facts: np.ndarray
    ) -> Targets:
        assert index.masks is not None
        threads = threads_for(index.masks, config.workers, facts["size"])
        scan = scan_masks(index.masks, index.splits, threads, Cache(config.cache_gb))
        code, note, warnings, questions = deduce_code(scan, config.unlabelled, config.mask_values)
        code, notes = with_turns(code, index.source, facts, index.masks, scan, config.assume)
        unfit = unfit_masks(index.source, facts, index.masks, scan, code)
        skipped = [*scan.skipped, *unfit.values()]
        known = scan.facts["size"][:, 0] > 0
        known[list(unfit)] = False
        damaged = ~known
        for split in (VAL, TEST):
            in_split = known & (index.splits == split)
            if in_split.any() and code.classes and not class_pixels(scan, code, split).any():
                known &= ~in_split
                warnings.append(f"The masks of {SPLITS[split]} label no pixel, and are left out.")
            name = SPLITS[split]
            if name in questions and is_used(name, config) and facts["size"][in_split].any():
                warnings.append(questions[name].ask(config.assume))
        pixels = class_pixels(scan, code, TRAIN)
        commonest = float(pixels.max(initial=0) / max(1, pixels.sum()))
        labels = MaskClasses(
            code.names(), code.classes, code.is_colour, code.ignored, code.palette, commonest
        )
        return Targets(
            task(labels),
            scan.facts["digest"],
            known,
            cls(index.masks, code),
            notes=[note, *notes],
            warnings=warnings,
            skipped=skipped,
            damaged=damaged,
        )

    def lost_at(self, rows: np.ndarray, sizes: np.ndarray, size: tuple[int, int]) -> str:
        if np.median((sizes / size).max(1)) < _LEAST_SHRINKING:
            return ""
        chosen = np.random.default_rng(0).permutation(rows)[:_MASKS_READ].tolist()
        masks = (self._loaded(row, Resize()).numpy() for row in chosen)
        with_objects = islice((mask for mask in masks if mask.min() < mask.max()), _MASKS_JUDGED)
        counts = sum((_confusion(mask, size) for mask in with_objects), np.zeros((256, 256)))
        counts = counts[:UNLABELLED]
        true = counts.sum(1)
        objects = np.setdiff1d(true.nonzero(), true.argmax())
        if not len(objects):
            return ""
        both = counts[objects, objects]
        kept = np.mean(both / (true[objects] + counts.sum(0)[objects] - both))
        if kept >= _LEAST_KEPT:
            return ""
        return f"Shrunk to {size[0]}x{size[1]}, the masks' objects would keep an IoU of {kept:.0%}"

    @property
    def transform(self) -> LabelTransform:
        return _MaskTransform()

    def store(self, images: Labelled, resize: Resize, cache: Cache, threads: int | None) -> Store:
        return _MaskStore(Pixels(self.source, *images, resize, cache, threads, self.code))

    def blank(self, targets: np.ndarray, count: int, size: tuple[int, int]) -> np.ndarray:
        return np.zeros((count, *size), np.uint8)

    def file(self, row: int) -> str | None:
        return self.source.name(row) if isinstance(self.source, Files) else None

    def shape(self, row: int, resize: Resize, size: tuple[int, int]) -> Tensor:
        mask = self._loaded(row, resize)
        if resize.canvas:
            return mask[: size[0], : size[1]]
        if mask.shape != size:
            raise PBAError(f"{self.source.name(row)} is not of its image's size, and is left out.")
        return mask

    def shape_in(self, label: Tensor, size: tuple[int, int]) -> Tensor:
        return label[: size[0], : size[1]]

    def at_own_size(self, row: int, resize: Resize, size: np.ndarray) -> Tensor:
        corner, _ = resize.placement(tuple(size))
        top, left = corner.round().astype(int).tolist()  # of what a crop leaves out
        return self._loaded(row, Resize())[top : size[0] - top, left : size[1] - left]

    def for_dataset(self, labels: LabelSpace, target: np.ndarray, row: int, resize: Resize) -> Any:
        from torchvision.tv_tensors import Mask  # slow to import

        return Mask(self._loaded(row, resize))

    def drawn(self, image: Tensor, shape: Any) -> Tensor:
        """Each class tints its pixels, but for the first, which is mostly the background."""
        tint = torch.tensor(class_colours())[shape.long()].permute(2, 0, 1)
        tinted = (0.55 * image + 0.45 * tint).to(torch.uint8)
        return torch.where((shape == 0) | (shape == UNLABELLED), image, tinted)

    def legend(self) -> list[tuple[str, Colour]]:
        return [(name, class_colour(n)) for n, name in enumerate(self.code.names()) if n]

    def concatenated(self, other: Self) -> Self:
        is_soft = self.code.is_soft or other.code.is_soft
        code = replace(self.code, is_soft=is_soft, turns=self.code.turns | other.code.turns)
        return replace(self, source=joined(self.source, other.source), code=code)

    def translated(self, labels: LabelSpace) -> Self:
        if not isinstance(labels, MaskClasses):  # the model of a user's task stores no values
            return self
        code = replace(
            self.code,
            classes=tuple(labels.values),
            is_colour=labels.is_colour,
            ignored=tuple(labels.ignored),
            palette=tuple(labels.palette),
        )
        return replace(self, code=code)

    def _loaded(self, row: int, resize: Resize) -> Tensor:
        return torch.from_numpy(load_mask(self.code, self.source, row, resize)[0])


def _confusion(mask: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """(256, 256): the pixels of each class, by the class that they have after shrinking."""
    small = Resize("stretch", size).nearest(mask)
    back = Resize("stretch", (mask.shape[0], mask.shape[1])).nearest(small)
    pairs, of_runs, lengths = runs(mask.astype(np.uint16) << 8 | back)
    return np.bincount(pairs[of_runs], lengths, 256 * 256).reshape(256, 256)
