"""pba predict"""

import csv
import io
import json
import sys
from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path

from pba.core.errors import PBAError
from pba.core.log import warn
from pba.core.outputs import as_csv_text, mirrored, save_png
from pba.core.threads import attempts
from pba.data.inputs import list_images
from pba.data.pixels.reading import decoded_file
from pba.data.pixels.resize import Resize
from pba.runs.folder import refuse_inside
from pba.tasks.predicting import Predicted
from pba.training.predictor import load_model
from pba.training.resources import resolve_device

_BATCH = 32


def predict(
    run: str, inputs: list[str], device: str, out: str | None = None,
    path_column: str | None = None, top: int = 1, form: str = "csv", threshold: float | None = None,
) -> None:  # fmt: skip
    model = load_model(run, resolve_device(device).alone.name)
    model.task.check_can_predict()
    task = model.task.with_top(top)
    if threshold is not None:
        task = task.with_threshold(threshold)
    folder = Path(out or "results/masks").expanduser()
    if task.WRITES_PICTURES or (out and task.CAN_DRAW):
        for given in inputs:
            refuse_inside(folder, Path(given).expanduser())
    elif out:
        raise PBAError(
            "--out is for masks and boxes. This model's CSV is printed; add > FILE.csv to keep it."
        )
    sources = [list_images(given, path_column) for given in inputs]
    files = ((source.name(row), source.root) for source in sources for row in range(len(source)))
    failures: list[PBAError] = []
    taken: set[Path] = set()

    def predictions() -> Iterator[tuple[Predicted, Path | None]]:
        """Each with the picture that was written for it, if any."""
        images = attempts(lambda file: model.prepare(file[0]), files, failures.append)
        while batch := list(islice(images, _BATCH)):
            outputs = model.each_output([pixels for _, (pixels, _) in batch])
            for ((name, root), (_, extent)), output in zip(batch, outputs, strict=True):
                path = None
                if task.WRITES_PICTURES:
                    path = _unused(folder / mirrored(name, root), taken)
                    save_png(task.picture(output, extent), path, "pba predict")
                elif out:
                    original = decoded_file(name, Resize(white=model.resize.white)).image
                    drawn = task.drawn_on(original, output, extent)
                    save_png(drawn, _unused(folder / mirrored(name, root), taken), "pba predict")
                yield Predicted(name, output, extent), path

    def rows() -> Iterator[list[tuple[str, str]]]:
        for (name, output, extent), path in predictions():
            for cells in [{"mask": str(path)}] if path else task.csv_rows(output, extent):
                yield [("path", name), *cells.items()]

    if form == "coco":
        print(json.dumps(task.as_coco(predicted for predicted, _ in predictions())))
    else:
        _print_csv(rows())
    for failure in failures[:-1]:
        warn(str(failure))
    if failures:
        raise failures[-1]


def _print_csv(rows: Iterable[list[tuple[str, str]]]) -> None:
    """Each cell comes with the name of its column."""
    if isinstance(sys.stdout, io.TextIOWrapper):  # on Windows, a file would get the code page
        sys.stdout.reconfigure(encoding="utf-8")
    writer = csv.writer(sys.stdout, lineterminator="\n")
    for number, row in enumerate(rows):
        if not number:
            writer.writerow(as_csv_text(column) for column, _ in row)
        writer.writerow(as_csv_text(cell) for _, cell in row)


def _unused(image: Path, taken: set[Path]) -> Path:
    """a.jpg and a.tif, or the a.jpg of two folders, must not share a.png."""
    path = image.with_suffix(".png")
    number = 1
    while path in taken:
        number += 1
        path = image.with_name(f"{image.stem}-{number}.png")
    taken.add(path)
    return path
