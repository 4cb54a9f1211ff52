"""pba predict"""

import csv
import re
import sys
from collections.abc import Iterator
from itertools import islice

from torch import Tensor

from pba.commands.inputs import list_images
from pba.console import printable, warn
from pba.data.threads import read_ahead
from pba.errors import PBAError
from pba.training.classifier import load_model
from pba.training.hardware import resolve_device

_BATCH = 32


def predict(run: str, inputs: list[str], device: str) -> None:
    model = load_model(run, resolve_device(device))
    sources = [list_images(given) for given in inputs]
    paths = (files.name(row) for files in sources for row in range(len(files)))
    failures: list[PBAError] = []

    def load(path: str) -> tuple[str, Tensor] | PBAError:
        try:
            return path, model.preprocess(path)
        except PBAError as error:
            return error

    def readable() -> Iterator[tuple[str, Tensor]]:
        for result in read_ahead(load, paths, None):
            if isinstance(result, PBAError):
                failures.append(result)
            else:
                yield result

    writer = csv.writer(sys.stdout, lineterminator="\n")
    writer.writerow(["path", "label", "probability"])
    images = readable()
    while batch := list(islice(images, _BATCH)):
        best = model.probabilities([image for _, image in batch]).max(1)
        for (path, _), probability, label in zip(batch, *best, strict=True):
            writer.writerow([_as_text(path), _as_text(model.classes[label]), f"{probability:.4f}"])
    for failure in failures[:-1]:
        warn(str(failure))
    if failures:
        raise failures[-1]


def _as_text(cell: str) -> str:
    """A leading apostrophe keeps a spreadsheet from running a name as a formula."""
    is_formula = cell.startswith(("=", "+", "-", "@")) and not re.fullmatch(r"[+-][\d.]*", cell)
    return printable("'" + cell if is_formula else cell)
