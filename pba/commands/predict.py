"""pba predict"""

import csv
import re
import sys
from itertools import islice

from pba.console import printable, warn
from pba.data.index import list_images
from pba.errors import PBAError
from pba.threads import attempts
from pba.training.predictor import load_model
from pba.training.resources import resolve_device

_BATCH = 32


def predict(run: str, inputs: list[str], device: str) -> None:
    model = load_model(run, resolve_device(device))
    sources = [list_images(given) for given in inputs]
    paths = (files.name(row) for files in sources for row in range(len(files)))
    failures: list[PBAError] = []
    writer = csv.writer(sys.stdout, lineterminator="\n")
    writer.writerow(["path", "label", "probability"])
    images = attempts(model.preprocess, paths, failures.append)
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
