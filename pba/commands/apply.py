"""Writes augmented copies of images, with their labels in the format that they were read from."""

import io
import os
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from PIL import Image
from torch import Tensor

from pba.augment.module import Augment
from pba.core.errors import PBAError
from pba.core.files import write_atomically
from pba.core.log import note, progress, warn
from pba.core.outputs import refuse_inside
from pba.core.settings import DataConfig, RunConfig
from pba.core.threads import attempts, read_ahead
from pba.core.wording import listing
from pba.data.inputs import open_originals
from pba.data.originals import Originals
from pba.data.pixels.encoding import Form, encoded
from pba.data.pixels.reading import load
from pba.data.pixels.resize import Resize
from pba.formats.copies import COPY_FORMATS, copy_of
from pba.formats.index import SPLITS, TEST, TRAIN, VAL, Index
from pba.formats.matching import stem_of
from pba.formats.sources import Source
from pba.images.boxes import MIN_VISIBILITY
from pba.images.conversion import to_pil
from pba.policy.forbid import forbidden_names, schedule_without
from pba.policy.policy import NAMED_POLICIES
from pba.policy.schedule import Schedule
from pba.runs.data_checks import fitted_to_bands
from pba.tasks.segmentation import UNLABELLED
from pba.training.resources import resolve_device

_BATCH_BYTES = 3 << 22
_FILL_IMAGES = 100
_Content = Image.Image | Path | bytes  # of a file: to encode, to copy, or as it is


class Applied(NamedTuple):
    out: Path
    written: int  # images and masks
    kept: int  # that existed, with the same content
    unchanged: int  # validation and test images
    has_masks: bool
    label_files: list[Path]


class _Draw(NamedTuple):
    row: int
    number: int  # among the copies of its image
    image: Tensor
    shape: Tensor | None  # its mask or boxes
    form: Form | None


class _Augment(Augment):
    def _check_range(self, images: Tensor) -> None:
        """Scaled bands may have holes and hot pixels."""


def apply(
    images: str,
    schedule: str,
    schedule_epochs: int | None,
    out: str | Path,
    copies: int,
    epoch: int | None,
    seed: int,
    device: str,
    forbid: Sequence[str] = (),
    keep_columns: bool = False,
    operation: Sequence[str] | None = None,
    **reading: Any,
) -> Applied:
    """Without `epoch`, each copy takes the policy of a random epoch."""
    followed = _followed(Schedule.load(schedule, schedule_epochs), epoch, forbid)
    out = Path(out).expanduser()
    device = resolve_device(device).alone.name
    refuse_inside(out, Path(images).expanduser())
    config = DataConfig(data=images, **reading)
    index = open_originals(config)
    originals = Originals(index, config)
    index = replace(index, splits=originals.splits)
    trained = originals.rows(TRAIN)
    if not trained:
        raise PBAError(f"{images} has no training images, and only those are augmented.")
    _log_doubts(index, originals)
    if not keep_columns and any(policy.moves_pixels for _, policy in followed.stages):
        _refuse_place_columns(index)
    policy_name = schedule if schedule in NAMED_POLICIES else None
    augment = _Augment(
        fitted_to_bands(followed, originals.resize.levels.channels, policy_name),
        seed,
        _mean_colour(index.source, trained, originals.resize),
        flatten=True,
        mask_fill=UNLABELLED,
        min_visibility=MIN_VISIBILITY,
        operations=operation or (),
    )

    held_out = originals.rows(VAL, TEST)
    batches = chain(
        (
            _augmented(batch, originals, augment, device)
            for batch in _batches(originals, trained, copies)
        ),
        _batches(originals, held_out, 1),
    )
    trained_names = {stem_of(index.source.name(row)) for row in trained}
    made = []
    are_new: list[bool] = []
    with progress("Augmenting", len(trained) * copies + len(held_out)) as update:
        for batch in batches:
            pictures: list[tuple[Path, _Content]] = []
            for row, number, image, shape, form in batch:
                _, height, width = image.shape
                ending = _ending(index, row, number, trained_names)
                added = originals.added_suffix(row)
                copy = copy_of(index, row, ending, added, (height, width), originals.boxes(shape))
                made.append(copy)
                original = Path(index.source.name(row))
                if copy.split != TRAIN and originals.is_stored_as_read(row):
                    pictures.append((out / copy.path, original))
                elif form and originals.resize.bands:
                    suffix = copy.path.suffix.lower()
                    content = encoded(image.numpy(force=True), originals.resize.bands, form, suffix)
                    pictures.append((out / copy.path, content))
                else:
                    pictures.append((out / copy.path, to_pil(image, layout="CHW")))
                mask = originals.mask(shape)
                if mask is not None:
                    pictures.append((out / copy.label_file, Image.fromarray(mask)))
            are_new += read_ahead(_write_picture, pictures, None)
            update(len(made))
    texts = index.writer.write(index, made) if index.writer else ()
    label_files = [_write_labels(index.boxes is not None, out / name, text) for name, text in texts]
    unchanged = sum(copy.split != TRAIN for copy in made)
    has_masks = index.masks is not None
    return Applied(out, sum(are_new), are_new.count(False), unchanged, has_masks, label_files)


def _ending(index: Index, row: int, number: int, trained_names: set[str]) -> str:
    """A held-out image keeps its name, unless it would then pass for some copies' original."""
    split = index.splits[row]
    if split == TRAIN:
        return f"_aug{number}"
    return f"_{SPLITS[split]}" if stem_of(index.source.name(row)) in trained_names else ""


def _followed(loaded: Schedule, epoch: int | None, forbid: Sequence[str]) -> Schedule:
    forbidden = forbidden_names(RunConfig(forbid=forbid).forbid, loaded.operations)
    schedule = schedule_without(loaded, forbidden)
    if epoch is not None:
        schedule = Schedule.constant(schedule.at(epoch))
    if not any(policy.mosaic for _, policy in schedule.stages):
        return schedule
    warn("The schedule's mosaics are left out, since each copy shows one image.")
    return schedule_without(schedule, ("mosaic",))


def _log_doubts(index: Index, originals: Originals) -> None:
    for text in index.notes + originals.notes:
        note(text)
    for path, reason, _ in index.skipped:
        warn(f"Skipped {path}: {reason}.")
    for text in index.warnings + originals.warnings:
        warn(text)
    if index.writer and index.writer.left_behind:
        warn(f"The copies get the boxes, but not {index.writer.left_behind}.")


def _refuse_place_columns(index: Index) -> None:
    if index.writer and index.writer.place_columns:
        raise PBAError(
            f"The columns {listing(list(map(repr, index.writer.place_columns)))} seem to mark "
            "places in the images, and would be wrong once those are moved. Give a schedule that "
            "moves no pixel, such as colour; or --label-column, if one holds masks; or "
            "--keep-columns, to copy them as they are. In Python, `Augment` moves keypoints."
        )


def _mean_colour(files: Source, trained: list[int], resize: Resize) -> list[float]:
    places = np.linspace(0, len(trained) - 1, min(len(trained), _FILL_IMAGES)).astype(int)
    rows = [trained[place] for place in places]
    tiny = Resize("stretch", (8, 8), resize.levels)
    failures: list[PBAError] = []
    small = dict(attempts(lambda row: load(files, row, tiny), rows, failures.append))
    if not small:
        raise failures[0]
    return list(np.mean(list(small.values()), (0, 2, 3)) * (255 if resize.bands else 1))


def _batches(originals: Originals, rows: list[int], copies: int) -> Iterator[list[_Draw]]:
    """Every image as often as it is copied, a bounded number of pixels at a time."""
    batch: list[_Draw] = []
    size = 0
    readable = attempts(originals.read, rows, lambda error: warn(str(error)), chunk=1)
    for row, original in readable:
        for number in range(1, copies + 1):
            batch.append(_Draw(row, number, *original))
            size += original.image.nbytes
            if size > _BATCH_BYTES:
                yield batch
                batch = []
                size = 0
    if batch:
        yield batch


def _augmented(
    batch: list[_Draw], originals: Originals, augment: Augment, device: str
) -> Iterator[_Draw]:
    if originals.resize.bands and device == "mps":  # which lacks float64
        device = "cpu"
    images = [draw.image.to(device) for draw in batch]
    # A hot pixel would set its image's white. A copy that is only moved keeps it.
    if originals.resize.bands and any(each.changes_tones for _, each in augment.schedule.stages):
        images = [image.clamp(0, 1) for image in images]
    shapes = [draw.shape for draw in batch]
    images, shapes = originals.kind.transform.by_augment(augment, images, shapes)
    for draw, image, shape in zip(batch, images, shapes, strict=True):
        yield draw._replace(image=image, shape=shape)


def _write_picture(item: tuple[Path, _Content]) -> bool:
    """Writes a picture, or copies a file. Returns whether it is new."""
    path, picture = item
    if isinstance(picture, Image.Image):
        file = io.BytesIO()
        picture.save(file, COPY_FORMATS[path.suffix.lower()], quality=95)
        content = file.getvalue()
    else:
        content = picture.read_bytes() if isinstance(picture, Path) else picture
    exists = os.path.lexists(path)
    if not exists:
        write_atomically(path, content, is_durable=False)
    elif path.read_bytes() != content:
        raise _taken(path)
    return not exists


def _write_labels(must_be_same: bool, path: Path, text: str) -> Path:
    """A table goes beside any other that is there, which may be the user's."""
    stem = path.stem
    number = 1
    while os.path.lexists(path) and path.read_bytes() != text.encode(errors="backslashreplace"):
        if must_be_same:
            raise _taken(path)
        number += 1
        path = path.with_stem(f"{stem}-{number}")
    write_atomically(path, text, is_durable=False)
    return path


def _taken(path: Path) -> PBAError:
    return PBAError(f"{path} exists, and does not fit these copies. Give another --out.")
