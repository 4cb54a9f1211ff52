"""pba apply"""

import csv
import io
import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image
from torch import Tensor

from pba.augment.module import Augment
from pba.config import values
from pba.data.copying import Originals
from pba.data.kinds.kind import LabelKind
from pba.data.pixels.reading import load
from pba.data.pixels.resize import Resize
from pba.errors import PBAError
from pba.images.conversion import to_pil
from pba.policy.forbid import forbidden_names, schedule_without
from pba.policy.schedule import Schedule
from pba.runs.folder import refuse_inside
from pba.storage.files import write_atomically
from pba.storage.outputs import as_csv_text, mirrored
from pba.system.console import counted, progress, say, warn
from pba.system.threads import attempts, read_ahead
from pba.tasks.segmentation import UNLABELLED
from pba.training.resources import resolve_device

_FORMATS = {".jpg": "JPEG", ".jpeg": "JPEG", ".png": "PNG", ".webp": "WEBP", ".bmp": "BMP"}
_BATCH_PIXELS = 1 << 22
_FILL_IMAGES = 100
_TABLE = "labels.csv"


class _Copy(NamedTuple):
    row: int
    number: int
    image: Tensor
    shape: Tensor | None  # of its label


def apply(
    images: str, schedule: str, schedule_epochs: int | None, out: str | Path, copies: int,
    epoch: int | None, seed: int, device: str, forbid: Sequence[str] = (),
    path_column: str | None = None, unlabelled: str | None = None,
) -> None:  # fmt: skip
    """Without `epoch`, each copy takes the policy of a random epoch."""
    forbidden = forbidden_names(values.names(list(forbid)))
    whole = schedule_without(Schedule.load(schedule, schedule_epochs), forbidden)
    out = Path(out).expanduser()
    device = resolve_device(device).alone.name
    refuse_inside(out, Path(images).expanduser())
    originals = Originals(images, path_column, unlabelled)
    policy = whole if epoch is None else whole.at(epoch)
    augment = Augment(policy, seed, _mean_colour(originals), flatten=True, mask_fill=UNLABELLED)
    written = 0
    kept = 0
    text = io.StringIO()
    table = csv.writer(text, lineterminator="\n")
    table.writerow(map(as_csv_text, ["path", *originals.kind.FILE_COLUMNS, *originals.columns]))
    with progress("Augmenting", len(originals.files)) as update:
        for batch in _batches(originals, copies):
            pictures = []
            for copy in _augmented(batch, originals.kind, augment, device):
                files = _files(originals, copy)
                pictures += [(out / name, picture) for name, picture in files.items()]
                cells = [*(name.as_posix() for name in files), *originals.cells(copy.row)]
                table.writerow(map(as_csv_text, cells))
            fresh = sum(read_ahead(_write_new, pictures, None))
            written += fresh
            kept += len(pictures) - fresh
            update(batch[-1].row + 1)
    say(f"Wrote {written:,} {originals.kind.COPIES} to {out}.")
    if kept:
        warn(f"Kept {counted(kept, 'file')} that already existed.")
    if originals.columns:
        _write_table(out / _TABLE, text.getvalue())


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
    images, shapes = kind.augmented(augment, images, [copy.shape for copy in batch])
    for copy, image, shape in zip(batch, images, shapes, strict=True):
        yield copy._replace(image=image, shape=shape)


def _files(originals: Originals, copy: _Copy) -> dict[Path, Image.Image]:
    """The copy, and any files of its label."""
    root = originals.files.root
    path = mirrored(originals.files.name(copy.row), root)
    extra = "" if path.suffix.lower() in _FORMATS else ".png"
    name = path.with_name(f"{path.stem}_aug{copy.number}{path.suffix}{extra}")
    labels = originals.kind.written(copy.shape, copy.row, name, root)
    return {name: to_pil(copy.image, layout="CHW"), **labels}


def _write_new(item: tuple[Path, Image.Image]) -> bool:
    path, picture = item
    if os.path.lexists(path):
        return False
    encoded = io.BytesIO()
    picture.save(encoded, _FORMATS[path.suffix.lower()], quality=95)
    write_atomically(path, encoded.getvalue(), is_durable=False)
    return True


def _write_table(path: Path, text: str) -> None:
    """Beside any other table that is there, which may be the user's."""
    stem = path.stem
    number = 1
    while os.path.lexists(path) and path.read_bytes() != text.encode(errors="backslashreplace"):
        number += 1
        path = path.with_stem(f"{stem}-{number}")
    write_atomically(path, text)
    say(f"Their labels are in {path}.")
