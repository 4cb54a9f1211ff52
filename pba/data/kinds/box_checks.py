"""From the boxes that files give to boxes in upright pixels, checked against their images."""

import os
from dataclasses import dataclass, field

import numpy as np

from pba.core.errors import PBAError
from pba.core.questions import Question
from pba.core.settings import DataConfig
from pba.core.wording import counted, listing
from pba.data.kinds.kind import unknown_classes
from pba.formats.box_table import BoxTable
from pba.formats.index import SPLITS, TRAIN, Index, Skipped
from pba.images.boxes import CLASS, ROLE, Role
from pba.tasks.detection.box_classes import MOST_BOXES

# For each EXIF orientation, what sets stored pixels upright: swap the axes, then flip x, flip y.
_UPRIGHT = np.array(
    [
        (0, 0, 0),
        (0, 0, 0),
        (0, 1, 0),
        (0, 1, 1),
        (0, 0, 1),
        (1, 0, 0),
        (1, 1, 0),
        (1, 1, 1),
        (1, 0, 1),
    ],
    bool,
)
_LARGEST_SHARE = 1.5
# With so many boxes so far outside their images, the numbers mean something else.
_LEAST_INSIDE = 0.75
_MOST_MISFITS = 1 / 3
_FEWEST_TO_JUDGE = 6
_MOST_REPEATS = 100  # a converter that appends repeats a box a few times; more is a damaged file


@dataclass
class CheckedBoxes:
    boxes: np.ndarray
    owners: np.ndarray
    known: np.ndarray  # whether each image can be used
    names: list[str] = field(default_factory=list)
    ids: tuple[int, ...] = ()
    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    skipped: list[Skipped] = field(default_factory=list)

    def keep(self, chosen: np.ndarray) -> None:
        self.boxes = self.boxes[chosen]
        self.owners = self.owners[chosen]


def checked_boxes(
    index: Index, table: BoxTable, facts: np.ndarray, config: DataConfig
) -> CheckedBoxes:
    sizes = facts["size"]
    found = CheckedBoxes(table.rows(), table.owners(), sizes[:, 0] > 0)
    found.keep(found.known[found.owners])
    if table.in_shares:
        found.boxes[:, :4] *= np.tile(sizes[found.owners, ::-1], 2)
    else:
        _refuse_shares(found, table)
        _follow_stated_sizes(found, index, table, facts, config)
    _drop_empty(found, index, table, sizes)
    _drop_repeats(found, table)
    _number_classes(found, index, table, config)
    return found


def _refuse_shares(found: CheckedBoxes, table: BoxTable) -> None:
    """Raises if all boxes of an image lie within its first pixel."""
    corners = found.boxes[:, :4]
    has_area = (corners[:, 2:] > corners[:, :2]).all(1)
    is_tiny = has_area & (corners.max(1) <= _LARGEST_SHARE) & (corners % 1 != 0).any(1)
    in_shares = np.setdiff1d(found.owners[is_tiny], found.owners[has_area & ~is_tiny])
    if len(in_shares):
        raise PBAError(
            f"{table.label_files.name(in_shares[0])} has boxes from 0 to 1, but in this format "
            "they are in pixels. Multiply them by the image's width and height."
        )


def _follow_stated_sizes(
    found: CheckedBoxes, index: Index, table: BoxTable, facts: np.ndarray, config: DataConfig
) -> None:
    """Turns or scales the boxes of files that state another size than their image has."""
    sizes = facts["size"]
    stated = table.stated_sizes()
    differs = found.known & (stated > 1).all(1) & (stated != sizes).any(1)
    is_swapped = differs & (stated[:, ::-1] == sizes).all(1)
    turns = _UPRIGHT[facts["orientation"]]

    is_stored = is_swapped & turns[:, 0]
    chosen = is_stored[found.owners]
    owners = found.owners[chosen]
    points = found.boxes[chosen, :4].reshape(-1, 2, 2)[..., ::-1]
    points = np.where(turns[owners, None, 1:], sizes[owners, None, ::-1] - points, points)
    found.boxes[chosen, :4] = np.sort(points, 1).reshape(-1, 4)

    for row in np.flatnonzero(is_swapped & ~is_stored).tolist():
        reason = (
            f"{table.label_files.name(row)} has its width and height swapped, as if it had been "
            "rotated since, and it has no EXIF orientation that says which way"
        )
        found.skipped.append(Skipped(index.source.name(row), reason))
        found.known[row] = False
    found.keep(found.known[found.owners])

    is_resized = differs & ~is_swapped
    if is_resized.any():
        chosen = is_resized[found.owners]
        owners = found.owners[chosen]
        found.boxes[chosen, :4] *= np.tile((sizes[owners] / stated[owners])[:, ::-1], 2)
        # Scaled to the image's width, a stated size is off by the rounding of a pixel at most.
        scales = sizes[is_resized] / stated[is_resized]
        is_bent = np.abs(scales[:, 1] / scales[:, 0] - 1) * sizes[is_resized].min(1) > 1.5
        row = int(np.flatnonzero(is_resized)[is_bent.argmax()])
        finding = (
            f"The labels of {counted(int(is_resized.sum()), 'image')} give another size: "
            f"{index.source.name(row)} has {sizes[row, 1]} x {sizes[row, 0]} pixels, and not "
            f"{stated[row, 1]:g} x {stated[row, 0]:g}."
        )
        if is_bent.any():
            question = Question(finding, "If they were cropped, mend the labels.", "resized")
            found.warnings.append(question.ask(config.assume))
        else:
            found.warnings.append(f"{finding} Their boxes are scaled to fit.")


def _drop_empty(found: CheckedBoxes, index: Index, table: BoxTable, sizes: np.ndarray) -> None:
    corners = found.boxes[:, :4]
    np.nan_to_num(corners, copy=False, posinf=0, neginf=0)
    whole = _areas(corners)
    is_inverted = (corners[:, 2:] < corners[:, :2]).any(1)
    corners.clip(0, np.tile(sizes[found.owners, ::-1], 2), out=corners)
    inside = _areas(corners)

    is_misfit = is_inverted | (inside < _LEAST_INSIDE * whole)
    if is_misfit.sum() >= _FEWEST_TO_JUDGE and is_misfit.mean() > _MOST_MISFITS:
        raise PBAError(
            f"{is_misfit.sum():,} of {len(is_misfit):,} boxes are inside out or reach far beyond "
            f"their image, such as one in {table.label_files.name(found.owners[is_misfit][0])}. "
            "Their numbers seem to be in another order or unit. COCO has x, y, width and height "
            "in pixels, VOC has corners in pixels, and YOLO has the centre, width and height from "
            "0 to 1. For a table, give --box-format."
        )
    is_empty = inside <= 0
    if is_empty.any():
        rows = np.unique(found.owners[is_empty]).tolist()
        places = [
            f"{os.path.basename(index.source.name(row))} (in {table.label_files.name(row)})"
            for row in rows
        ]
        found.warnings.append(
            f"Boxes with no area or outside their image are left out ({is_empty.sum():,} in all), "
            f"of {listing(places)}."
        )
    found.keep(~is_empty)


def _drop_repeats(found: CheckedBoxes, table: BoxTable) -> None:
    """Of two equal boxes of one class, a detector could find only one."""
    rows = np.column_stack([found.owners, found.boxes.view(np.int32)])
    whole_rows = np.ascontiguousarray(rows).view(f"V{rows.itemsize * rows.shape[1]}").ravel()
    _, firsts, counts = np.unique(whole_rows, return_index=True, return_counts=True)
    per_image = np.bincount(found.owners[firsts])
    if per_image.max(initial=0) > MOST_BOXES:
        raise PBAError(
            f"{table.label_files.name(int(per_image.argmax()))} gives one image more than "
            f"{MOST_BOXES:,} boxes, which is the limit. Cut it into tiles."
        )
    if len(firsts) == len(rows):
        return
    file = table.label_files.name(found.owners[firsts[counts.argmax()]])
    if counts.max() > _MOST_REPEATS:
        raise PBAError(f"{file} repeats one box {counts.max():,} times. Write it anew.")
    found.notes.append(
        f"Repeated boxes count once ({len(rows) - len(firsts):,} in all), as in {file}."
    )
    found.keep(np.sort(firsts))


def _areas(corners: np.ndarray) -> np.ndarray:
    return (corners[:, 2:] - corners[:, :2]).clip(min=0).prod(1, dtype=float)


def _number_classes(found: CheckedBoxes, index: Index, table: BoxTable, config: DataConfig) -> None:
    """The classes are those of the training images, in the order of their numbers or names."""
    given = table.names
    places = found.boxes[:, CLASS].astype(int)
    splits = index.splits[found.owners]
    is_object = found.boxes[:, ROLE] != Role.CROWD
    trained = [given[place] for place in np.unique(places[is_object & (splits == TRAIN)])]
    found.names = sorted(trained, key=lambda name: (table.ids.get(name, 0), name))
    found.ids = tuple(range(1, 1 + len(trained)))
    if all(name in table.ids for name in trained):
        found.ids = tuple(table.ids[name] for name in found.names)

    numbers = {name: number for number, name in enumerate(found.names)}
    classes = np.array([numbers.get(name, -1) for name in given], int)[places]
    for split, split_name in enumerate(SPLITS):
        in_split = is_object & (splits == split)
        lacking = places[in_split & (classes < 0)]
        names = [given[place] for place in np.unique(lacking)]
        share = len(lacking) / max(1, in_split.sum())
        found.warnings += unknown_classes(split_name, names, found.names, share, config)
    found.boxes[:, CLASS] = classes
    found.keep(classes >= 0)
