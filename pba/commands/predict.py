"""pba predict"""

import csv
import sys
from itertools import islice
from pathlib import Path

from pba.data.index import list_images
from pba.errors import PBAError
from pba.runs.folder import refuse_inside
from pba.storage.outputs import as_csv_text, mirrored, save_png
from pba.system.console import warn
from pba.system.threads import attempts
from pba.training.predictor import load_model
from pba.training.resources import resolve_device

_BATCH = 32


def predict(
    run: str, inputs: list[str], device: str, out: str | None = None,
    path_column: str | None = None, top: int = 1,
) -> None:  # fmt: skip
    model = load_model(run, resolve_device(device).alone.name)
    model.task.check_can_predict()
    task = model.task.with_top(top)
    folder = Path(out or "results/masks").expanduser()
    if task.WRITES_PICTURES:
        for given in inputs:
            refuse_inside(folder, Path(given).expanduser())
    elif out:
        raise PBAError(
            "--out is for masks. This model's CSV is printed; add > FILE.csv to keep it."
        )
    sources = [list_images(given, path_column) for given in inputs]
    files = ((source.name(row), source.root) for source in sources for row in range(len(source)))
    failures: list[PBAError] = []
    masks: set[Path] = set()
    writer = csv.writer(sys.stdout, lineterminator="\n")
    has_header = False
    images = attempts(lambda file: model.prepare(file[0]), files, failures.append)
    while batch := list(islice(images, _BATCH)):
        outputs = model.each_output([pixels for _, (pixels, _) in batch])
        for (file, (_, extent)), output in zip(batch, outputs, strict=True):
            if task.WRITES_PICTURES:
                path = _unused(folder / mirrored(*file), masks)
                save_png(task.picture(output, extent), path, "pba predict")
                cells = {"mask": [str(path)]}
            else:
                cells = task.csv_columns(output[None])
            if not has_header:
                writer.writerow(map(as_csv_text, ["path", *cells]))
                has_header = True
            values = [cell for (cell,) in cells.values()]
            writer.writerow(map(as_csv_text, [file[0], *values]))
    for failure in failures[:-1]:
        warn(str(failure))
    if failures:
        raise failures[-1]


def _unused(image: Path, taken: set[Path]) -> Path:
    """a.jpg and a.tif, or the a.jpg of two folders, must not share a.png."""
    path = image.with_suffix(".png")
    number = 1
    while path in taken:
        number += 1
        path = image.with_name(f"{image.stem}-{number}.png")
    taken.add(path)
    return path
