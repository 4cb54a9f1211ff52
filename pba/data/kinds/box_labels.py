"""A box and a class for each object. They are few, so all stay in memory, in upright pixels."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

from pba.augment.engine.backends import apply_plan
from pba.augment.engine.backends.interface import Inputs
from pba.augment.engine.coordinates import moved_boxes
from pba.augment.engine.plan import Column
from pba.augment.interop.pipelines import Pipeline, Sample
from pba.augment.module import Augment
from pba.augment.mosaics import with_mosaics
from pba.core.errors import PBAError
from pba.core.files import short_digest
from pba.core.settings import DataConfig
from pba.data.kinds.box_checks import checked_boxes
from pba.data.kinds.kind import LabelKind, Labelled, Sizing, Store, Targets
from pba.data.kinds.label_transform import LabelTransform
from pba.data.pixels.cache import Cache
from pba.data.pixels.resize import Resize
from pba.formats.index import Index
from pba.formats.sources import Source, joined
from pba.images.boxes import (
    BOX_WIDTH,
    CLASS,
    MIN_VISIBILITY,
    ROLE,
    Role,
    are_objects,
    as_dict,
    cut_to,
    intersection,
    with_corners,
)
from pba.images.conversion import to_pil, to_tensor
from pba.images.devices import upload
from pba.images.drawing import Colour, Outline, class_colour, outlined
from pba.policy.schedule import Schedule
from pba.tasks.choice import built_in_task
from pba.tasks.composed import ComposedTask
from pba.tasks.detection import Detection
from pba.tasks.detection.box_classes import BoxClasses, box_targets
from pba.tasks.parts.label_space import LabelSpace

_MOST_IN_A_MOSAIC = 256  # unless one image has more


@dataclass(frozen=True)
class _BoxStore:
    """Each image's frame and then its boxes, padded to the longest list of the batch."""

    kind: "Boxes"
    rows: np.ndarray
    resize: Resize
    nbytes: int = 0

    def as_one_array(self) -> None:
        return None

    def batches(self, groups: Iterable[np.ndarray], multiple: int) -> Iterator[np.ndarray]:
        return (self.kind.resized(self.rows[indices], self.resize).numpy() for indices in groups)

    def patches(self, indices: np.ndarray, corners: np.ndarray, side: int) -> np.ndarray:
        boxes = self.kind.resized(self.rows[indices], self.resize)
        starts = torch.from_numpy(corners).flip(1).repeat(1, 2)[:, None].float()
        frames = intersection(starts + torch.tensor([0, 0, side, side]), boxes[:, :1])
        shown = cut_to(boxes, frames)
        shown[:, :1] = frames
        boxes = with_corners(boxes, shown - starts)
        order = (boxes[..., ROLE] == Role.NOTHING).int().argsort(dim=1, stable=True)
        longest = int((boxes[..., ROLE] != Role.NOTHING).sum(1).max())
        return boxes.gather(1, order[:, :longest, None].expand(-1, -1, BOX_WIDTH)).numpy()

    def anchors(self, index: int) -> np.ndarray:
        boxes = self.kind.resized(self.rows[[index]], self.resize)[0]
        objects = boxes[are_objects(boxes)]
        centres = (objects[:, :2] + objects[:, 2:4]).flip(1) / 2
        return torch.column_stack([objects[:, CLASS], centres]).long().numpy()


@dataclass(frozen=True)
class _BoxTransform(LabelTransform):
    room: int  # the most rows that an image of a training batch has

    def by_engine(self, inputs: Inputs, labels: Tensor) -> tuple[Tensor, Tensor]:
        count, length, _ = labels.shape
        device = labels.device
        owners = torch.arange(count, device=device).repeat_interleave(length)
        sizes = upload(np.array(inputs.own_sizes().numpy()), device)
        corners = (
            labels[..., :4].flatten(0, 1).to(torch.float32 if labels.is_mps else torch.float64)
        )
        corners = moved_boxes(corners, owners, inputs.window.rows(count), sizes, MIN_VISIBILITY)
        moved = with_corners(labels, corners.view(count, length, 4))
        moved[:, 0] = labels[:, 0]
        # A reflected border would show objects that have no box.
        return apply_plan(inputs._replace(may_reflect=False)).images, moved

    def by_augment(
        self, augment: Augment, images: list[Tensor], shapes: list[Any]
    ) -> tuple[list[Tensor], list[Any]]:
        images, corners = augment(images, boxes=[shape[:, :4] for shape in shapes])
        return images, list(map(with_corners, shapes, corners))

    def by_pipeline(self, pipeline: Pipeline, image: Tensor, label: Tensor) -> Tensor:
        rows = label[1:]  # after the frame
        image, _, boxes = pipeline(Sample(image, boxes=rows[rows[:, ROLE] != Role.NOTHING]))
        assert boxes is not None
        boxes = boxes[: len(rows)]
        rows[:] = 0
        rows[: len(boxes)] = with_corners(boxes, intersection(boxes, label[0]))
        return image

    def mosaics(self, images: Tensor, labels: Tensor, plan: np.ndarray) -> tuple[Tensor, Tensor]:
        seeds = plan[:, Column.MOSAIC]
        if not seeds.any():
            return images, labels
        images, boxes = with_mosaics(images, labels, seeds)
        is_empty = (boxes[..., ROLE] == Role.NOTHING) | (boxes[..., ROLE] == Role.FRAME)
        order = is_empty.int().argsort(dim=1, stable=True)[:, : self.room]
        return images, boxes.gather(1, order[..., None].expand(-1, -1, BOX_WIDTH))

    def schedule_warnings(self, schedule: Schedule | None) -> Iterator[str]:
        return iter(())


@dataclass(frozen=True)
class Boxes(LabelKind):
    names: list[str]
    boxes: np.ndarray  # of all images, as images/boxes.py describes them
    starts: np.ndarray  # of each image's, and then the end
    sizes: np.ndarray
    label_files: Source

    SIZING = Sizing(detail=4)

    @classmethod
    def task_of(cls, config: DataConfig, index: Index) -> type[ComposedTask] | None:
        given = built_in_task(config.task)
        if index.boxes is not None:
            return given or Detection
        if given and given.WANTED.boxes:
            raise PBAError(
                "--task is detection, but no boxes were found. They can be in YOLO's text files, "
                "COCO's JSON, Pascal VOC's XML, or a CSV with the columns path, class, xmin, ymin, "
                "xmax and ymax."
            )
        return None

    @classmethod
    def read(
        cls, task: type[ComposedTask], config: DataConfig, index: Index, facts: np.ndarray
    ) -> Targets:
        assert index.boxes is not None
        found = checked_boxes(index, index.boxes, facts, config)
        boxes = found.boxes
        sizes = facts["size"]
        starts = np.searchsorted(found.owners, np.arange(len(sizes) + 1))
        digests = [short_digest(own.tobytes()) for own in np.split(boxes, starts[1:-1])]
        is_object = boxes[:, ROLE] != Role.CROWD
        classes = boxes[is_object, CLASS].astype(int)
        targets = box_targets(
            np.array(digests, np.uint64), found.owners[is_object], classes, len(found.names)
        )
        read = task(BoxClasses(found.names, found.ids))
        kind = cls(found.names, boxes, starts, sizes, index.boxes.label_files)
        return Targets(
            read,
            targets,
            found.known,
            kind,
            found.notes,
            found.warnings,
            found.skipped,
            ~found.known,
        )

    def smallest_detail(self, rows: np.ndarray) -> float:
        owners = np.arange(len(self.sizes)).repeat(np.diff(self.starts))
        chosen = np.isin(owners, rows)
        boxes = self.boxes[chosen]
        lengths = (boxes[:, 2:4] - boxes[:, :2]).max(1) / self.sizes[owners[chosen]].max(1)
        return float(np.median(lengths)) if len(lengths) else 1

    def large_object(self, rows: np.ndarray) -> float:
        owners = np.arange(len(self.sizes)).repeat(np.diff(self.starts))
        boxes = self.boxes[np.isin(owners, rows) & (self.boxes[:, ROLE] != Role.CROWD)]
        return float(np.quantile((boxes[:, 2:4] - boxes[:, :2]).max(1), 0.9)) if len(boxes) else 0

    def resized(self, rows: np.ndarray, resize: Resize) -> Tensor:
        """(images, 1 + the most boxes, 6). The first row of each is its frame."""
        counts = self.starts[rows + 1] - self.starts[rows]
        places = np.arange(counts.max())
        is_box = places < counts[:, None]
        boxes = np.zeros((*is_box.shape, BOX_WIDTH), np.float32)
        boxes[is_box] = self.boxes[(self.starts[rows, None] + places)[is_box]]

        corner, scale = (
            np.tile(part[:, None, ::-1], 2) for part in resize.placements(self.sizes[rows])
        )
        frames = np.zeros((len(rows), 1, BOX_WIDTH), np.float32)
        frames[:, 0, 2:4] = resize.sizes(self.sizes[rows])[:, ::-1]
        frames[..., ROLE] = Role.FRAME
        corners = torch.from_numpy((boxes[..., :4] - corner) * scale)
        windows = torch.from_numpy(frames)
        moved = with_corners(torch.from_numpy(boxes), cut_to(corners, windows))
        return torch.cat([windows, moved], 1)

    @cached_property
    def transform(self) -> _BoxTransform:
        longest = 1 + int(np.diff(self.starts).max())
        return _BoxTransform(room=max(longest, min(4 * longest, _MOST_IN_A_MOSAIC)))

    def store(self, images: Labelled, resize: Resize, cache: Cache, threads: int | None) -> Store:
        return _BoxStore(self, images.rows, resize)

    def blank(self, targets: np.ndarray, count: int, size: tuple[int, int]) -> np.ndarray:
        return np.zeros((count, self.transform.room, BOX_WIDTH), np.float32)

    def file(self, row: int) -> str | None:
        return self.label_files.name(row)

    def shape(self, row: int, resize: Resize, size: tuple[int, int]) -> Tensor:
        return self.resized(np.array([row]), resize)[0, 1:]

    def shape_in(self, label: Tensor, size: tuple[int, int]) -> Tensor:
        return label[1:]

    def for_dataset(self, labels: LabelSpace, target: np.ndarray, row: int, resize: Resize) -> Any:
        return as_dict(self.resized(np.array([row]), resize)[0])

    def drawn(self, image: Tensor, shape: Any) -> Tensor:
        objects = shape[are_objects(shape)].tolist()
        outlines = [Outline(box[:4], class_colour(int(box[CLASS]))) for box in objects]
        return to_tensor(outlined(to_pil(image, layout="CHW"), outlines))

    def legend(self) -> list[tuple[str, Colour]]:
        return [(name, class_colour(number)) for number, name in enumerate(self.names)]

    def concatenated(self, other: Self) -> Self:
        return replace(
            self,
            boxes=np.concatenate([self.boxes, other.boxes]),
            starts=np.append(self.starts, other.starts[1:] + len(self.boxes)),
            sizes=np.concatenate([self.sizes, other.sizes]),
            label_files=joined(self.label_files, other.label_files),
        )

    def translated(self, labels: LabelSpace) -> Self:
        """A box of a class that the model lacks becomes zeros."""
        places = labels.numbers_of(self.names)[self.boxes[:, CLASS].astype(int)]
        boxes = self.boxes.copy()
        boxes[:, CLASS] = places
        boxes[places < 0] = 0
        return replace(self, names=labels.names, boxes=boxes)
