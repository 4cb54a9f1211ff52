"""pba apply"""

import io
import os
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from pba.augment.module import Augment
from pba.commands.inputs import list_images
from pba.commands.run_folder import refuse_inside
from pba.console import progress, say, warn
from pba.data.resize import Fit
from pba.data.sources import Files
from pba.data.threads import read_ahead
from pba.errors import PBAError
from pba.images import to_pil
from pba.policy.schedule import Schedule
from pba.training.hardware import resolve_device

_FORMATS = {".jpg": "JPEG", ".jpeg": "JPEG", ".png": "PNG", ".webp": "WEBP", ".bmp": "BMP"}
_BATCH_PIXELS = 1 << 22
_FILL_IMAGES = 100


def apply(
    images: str,
    schedule: Schedule,
    out: Path,
    copies: int,
    epoch: int | None,
    seed: int,
    device: str,
) -> None:
    """Without `epoch`, each copy takes the policy of a random epoch."""
    files, device = list_images(images), resolve_device(device)
    refuse_inside(out, Path(images).expanduser())
    policy = schedule if epoch is None else schedule.at(epoch)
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


def _try_load(files: Files, row: int, fit: Fit) -> np.ndarray | PBAError:
    try:
        return files.load(row, fit)
    except PBAError as error:
        return error


def _mean_colour(files: Files) -> list[float]:
    rows = np.linspace(0, len(files) - 1, min(len(files), _FILL_IMAGES)).astype(int)
    loaded = list(read_ahead(lambda row: _try_load(files, row, Fit("stretch", (8, 8))), rows, None))
    small = [image for image in loaded if isinstance(image, np.ndarray)]
    if not small:
        raise PBAError(str(loaded[0]))
    return list(np.mean(small, (0, 2, 3)))


def _batches(files: Files, copies: int) -> Iterator[list[tuple[int, int, Tensor]]]:
    """(row, copy, image), as many at a time as stay small when padded to one size."""
    batch: list[tuple[int, int, Tensor]] = []
    canvas = np.zeros(2, int)
    loaded = read_ahead(lambda row: _try_load(files, row, Fit()), range(len(files)), None, chunk=1)
    for row, image in enumerate(loaded):
        if isinstance(image, PBAError):
            warn(str(image))
            continue
        for copy in range(1, copies + 1):
            canvas = np.maximum(canvas, image.shape[1:])
            if batch and (len(batch) + 1) * canvas.prod() > _BATCH_PIXELS:
                yield batch
                batch, canvas = [], np.array(image.shape[1:])
            batch.append((row, copy, torch.from_numpy(image)))
    if batch:
        yield batch


def _copy_name(files: Files, row: int, copy: int) -> Path:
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
