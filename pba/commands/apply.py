"""pba apply"""

import io
import os
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from pba.augment.module import Augment
from pba.console import progress, say, warn
from pba.data.index import list_images
from pba.data.index.sources import Source
from pba.data.pixels.reading import load
from pba.data.pixels.resize import Resize
from pba.errors import PBAError
from pba.images import to_pil
from pba.policy.schedule import Schedule
from pba.runs.folder import refuse_inside
from pba.threads import attempts, read_ahead
from pba.training.resources import resolve_device

_FORMATS = {".jpg": "JPEG", ".jpeg": "JPEG", ".png": "PNG", ".webp": "WEBP", ".bmp": "BMP"}
_BATCH_PIXELS = 1 << 22
_FILL_IMAGES = 100


def apply(
    images: str, schedule: str, schedule_epochs: int | None, out: str | Path, copies: int,
    epoch: int | None, seed: int, device: str,
) -> None:  # fmt: skip
    """Without `epoch`, each copy takes the policy of a random epoch."""
    whole, out = Schedule.load(schedule, schedule_epochs), Path(out).expanduser()
    files, device = list_images(images), resolve_device(device)
    refuse_inside(out, Path(images).expanduser())
    policy = whole if epoch is None else whole.at(epoch)
    augment = Augment(policy, seed, _mean_colour(files), flatten=True)
    written = kept = 0
    with progress("Augmenting", len(files)) as update:
        for batch in _batches(files, copies):
            results = augment([image.to(device) for _, _, image in batch])
            targets = [out / _copy_name(files, row, copy) for row, copy, _ in batch]
            fresh = sum(read_ahead(_write_new, zip(targets, results, strict=True), None))
            written, kept = written + fresh, kept + len(batch) - fresh
            update(batch[-1][0] + 1)
    say(f"Wrote {written:,} images to {out}.")
    if kept:
        warn(f"{kept:,} files already existed and were left as they are.")


def _mean_colour(files: Source) -> list[float]:
    rows = np.linspace(0, len(files) - 1, min(len(files), _FILL_IMAGES)).astype(int)
    tiny, failures = Resize("stretch", (8, 8)), list[PBAError]()
    small = dict(attempts(lambda row: load(files, row, tiny), rows, failures.append))
    if not small:
        raise failures[0]
    return list(np.mean(list(small.values()), (0, 2, 3)))


def _batches(files: Source, copies: int) -> Iterator[list[tuple[int, int, Tensor]]]:
    """(row, copy, image), a bounded number of pixels at a time."""
    batch: list[tuple[int, int, Tensor]] = []
    pixels = 0
    whole = partial(load, files, resize=Resize())
    for row, image in attempts(whole, range(len(files)), lambda error: warn(str(error)), chunk=1):
        for copy in range(1, copies + 1):
            batch.append((row, copy, torch.from_numpy(image)))
            if (pixels := pixels + image[0].size) > _BATCH_PIXELS:
                yield batch
                batch, pixels = [], 0
    if batch:
        yield batch


def _copy_name(files: Source, row: int, copy: int) -> Path:
    path, root = Path(os.path.abspath(files.name(row))), os.path.abspath(files.root)
    # A manifest may point anywhere, but copies stay below --out.
    path = path.relative_to(root if path.is_relative_to(root) else path.anchor)
    extra = "" if path.suffix.lower() in _FORMATS else ".png"
    return path.with_name(f"{path.stem}_aug{copy}{path.suffix}{extra}")


def _write_new(item: tuple[Path, Tensor]) -> bool:
    path, image = item
    if os.path.lexists(path):
        return False
    encoded = io.BytesIO()
    to_pil(image, layout="CHW").save(encoded, _FORMATS[path.suffix.lower()], quality=95)
    path.parent.mkdir(parents=True, exist_ok=True)
    try:
        with path.open("xb") as file:
            file.write(encoded.getbuffer())
    except FileExistsError:
        return False
    except OSError:
        path.unlink(missing_ok=True)  # or the next run would keep a torn file
        raise
    return True
