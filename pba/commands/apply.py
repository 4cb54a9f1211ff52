"""pba apply"""

import io
import os
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from PIL import Image
from torch import Tensor

from pba.augment.module import Augment
from pba.cli.terminal import say
from pba.core import values
from pba.core.errors import PBAError
from pba.core.files import write_atomically
from pba.core.log import progress, warn
from pba.core.outputs import mirrored
from pba.core.settings import DataConfig
from pba.core.threads import attempts, read_ahead
from pba.core.wording import counted, listing
from pba.data.copying import originals_of
from pba.data.copying.originals import Originals
from pba.data.kinds.kind import LabelKind
from pba.data.pixels.reading import load
from pba.data.pixels.resize import Resize
from pba.images.boxes import MIN_VISIBILITY
from pba.images.conversion import to_pil
from pba.policy.forbid import forbidden_names, schedule_without
from pba.policy.schedule import Schedule
from pba.runs.folder import refuse_inside
from pba.tasks.segmentation import UNLABELLED
from pba.training.resources import resolve_device

_FORMATS = {".jpg": "JPEG", ".jpeg": "JPEG", ".png": "PNG", ".webp": "WEBP", ".bmp": "BMP"}
_BATCH_PIXELS = 1 << 22
_FILL_IMAGES = 100


class _Copy(NamedTuple):
    row: int
    number: int
    image: Tensor
    shape: Tensor | None  # of its label


def apply(
    images: str, schedule: str, schedule_epochs: int | None, out: str | Path, copies: int,
    epoch: int | None, seed: int, device: str, forbid: Sequence[str] = (),
    keep_columns: bool = False, operation: Sequence[str] | None = None, **reading: Any,
) -> None:  # fmt: skip
    """Without `epoch`, each copy takes the policy of a random epoch."""
    loaded = Schedule.load(schedule, schedule_epochs)
    whole = schedule_without(loaded, forbidden_names(values.names(list(forbid)), loaded.operations))
    followed = _without_mosaics(whole if epoch is None else Schedule.constant(whole.at(epoch)))
    out = Path(out).expanduser()
    device = resolve_device(device).alone.name
    refuse_inside(out, Path(images).expanduser())
    originals = originals_of(DataConfig(data=images, **reading))
    moves_pixels = any(policy.moves_pixels for _, policy in followed.stages)
    if originals.unmovable and moves_pixels and not keep_columns:
        raise PBAError(
            f"The columns {listing(list(map(repr, originals.unmovable)))} seem to mark places in "
            "the images, and would be wrong once those are moved. Give a schedule that moves no "
            "pixel, such as colour; or --label-column, if one holds masks; or --keep-columns, to "
            "copy them as they are. In Python, `Augment` moves keypoints."
        )
    fill = _mean_colour(originals)
    augment = Augment(
        followed,
        seed,
        fill,
        flatten=True,
        mask_fill=UNLABELLED,
        min_visibility=MIN_VISIBILITY,
        operations=operation or (),
    )
    write_new = partial(_write_picture, must_be_same=originals.needs_fresh_copies)
    written = 0
    kept = 0
    with progress("Augmenting", len(originals.files)) as update:
        for batch in _batches(originals, copies):
            pictures = []
            for copy in _augmented(batch, originals.kind, augment, device):
                files = _files(originals, copy)
                pictures += [(out / name, picture) for name, picture in files.items()]
            fresh = sum(read_ahead(write_new, pictures, None))
            written += fresh
            kept += len(pictures) - fresh
            update(batch[-1].row + 1)
    say(f"Wrote {written:,} {originals.noun} to {out}.")
    if kept:
        warn(f"Kept {counted(kept, 'file')} that already existed.")
    paths = [_write_labels(out / name, text, originals) for name, text in originals.label_files()]
    if paths:
        more = f" and {counted(len(paths) - 1, 'other file')}" if len(paths) > 1 else ""
        say(f"Their labels are in {paths[-1]}{more}.")


def _without_mosaics(schedule: Schedule) -> Schedule:
    if not any(policy.mosaic for _, policy in schedule.stages):
        return schedule
    warn("The schedule's mosaics are left out, since each copy shows one image.")
    return schedule_without(schedule, ("mosaic",))


def _mean_colour(originals: Originals) -> list[float]:
    files = originals.files
    rows = np.linspace(0, len(files) - 1, min(len(files), _FILL_IMAGES)).astype(int)
    tiny = Resize("stretch", (8, 8))
    failures: list[PBAError] = []
    small = dict(attempts(lambda row: load(files, row, tiny), rows, failures.append))
    if not small:
        raise failures[0]
    return list(np.mean(list(small.values()), (0, 2, 3)))


def _batches(originals: Originals, copies: int) -> Iterator[list[_Copy]]:
    """A bounded number of pixels at a time."""
    batch: list[_Copy] = []
    pixels = 0
    rows = range(len(originals.files))
    for row, (image, shape) in attempts(originals.read, rows, lambda e: warn(str(e)), chunk=1):
        for number in range(1, copies + 1):
            batch.append(_Copy(row, number, image, shape))
            pixels += image[0].numel()
            if pixels > _BATCH_PIXELS:
                yield batch
                batch = []
                pixels = 0
    if batch:
        yield batch


def _augmented(
    batch: list[_Copy], kind: LabelKind, augment: Augment, device: str
) -> Iterator[_Copy]:
    images = [copy.image.to(device) for copy in batch]
    images, shapes = kind.transform.by_augment(augment, images, [copy.shape for copy in batch])
    for copy, image, shape in zip(batch, images, shapes, strict=True):
        yield copy._replace(image=image, shape=shape)


def _files(originals: Originals, copy: _Copy) -> dict[Path, Image.Image]:
    """The copy, and any files of its label."""
    root = originals.files.root
    path = mirrored(originals.files.name(copy.row), root)
    extra = "" if path.suffix.lower() in _FORMATS else ".png"
    name = path.with_name(f"{path.stem}_aug{copy.number}{path.suffix}{extra}")
    _, height, width = copy.image.shape
    labels = originals.label_copy(copy.row, name, (height, width), copy.shape)
    return {name: to_pil(copy.image, layout="CHW"), **labels}


def _write_picture(item: tuple[Path, Image.Image], must_be_same: bool) -> bool:
    """Whether it is new."""
    path, picture = item
    exists = os.path.lexists(path)
    if exists and not must_be_same:
        return False
    encoded = io.BytesIO()
    picture.save(encoded, _FORMATS[path.suffix.lower()], quality=95)
    if not exists:
        write_atomically(path, encoded.getvalue(), is_durable=False)
    elif path.read_bytes() != encoded.getvalue():
        raise _taken(path)
    return not exists


def _write_labels(path: Path, text: str, originals: Originals) -> Path:
    """A table goes beside any other that is there, which may be the user's."""
    stem = path.stem
    number = 1
    while os.path.lexists(path) and path.read_bytes() != text.encode(errors="backslashreplace"):
        if originals.needs_fresh_copies:
            raise _taken(path)
        number += 1
        path = path.with_stem(f"{stem}-{number}")
    write_atomically(path, text, is_durable=False)
    return path


def _taken(path: Path) -> PBAError:
    return PBAError(f"{path} exists, and does not fit these copies. Give another --out.")
