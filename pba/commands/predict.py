"""pba predict"""

from collections.abc import Iterator
from dataclasses import fields
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

from PIL import Image

from pba.core.choices import TASKS
from pba.core.errors import PBAError
from pba.core.log import warn
from pba.core.threads import attempts
from pba.data.inputs import list_images
from pba.data.pixels.reading import load_picture
from pba.data.pixels.resize import Resize
from pba.formats.sources import Files
from pba.images.conversion import to_pil
from pba.tasks.choice import built_in_task
from pba.tasks.composed import ComposedTask
from pba.tasks.parts.predicting import Document, Predicted, Predicting, Row
from pba.training.predictor import Predictor, load_model
from pba.training.resources import resolve_device

_BATCH = 32


def predict(
    run: str,
    own_model: str | None,
    inputs: list[str],
    device: str,
    path_column: str | None,
    flags: dict[str, Any],
) -> Iterator[Row | Document]:
    """Yields the answers. `flags` are the task's. An unreadable file raises after all others."""
    model = load_model(run, resolve_device(device).alone.name, model=own_model)
    predicting = _predicting(model.task, flags)
    failures: list[PBAError] = []
    images = _predicted(model, inputs, path_column, failures)
    yield from predicting.results(images, [Path(given).expanduser() for given in inputs])
    for failure in failures[:-1]:
        warn(str(failure))
    if failures:
        raise failures[-1]


def _predicting(task: ComposedTask, flags: dict[str, Any]) -> Predicting:
    plain = task.predicting()
    plain.check_can_predict()
    for flag in flags:
        if not _takes(type(plain), flag):
            tasks = " and ".join(_tasks_that_take(flag))
            hint = " Its CSV is printed; add > FILE.csv to keep it." if flag == "out" else ""
            raise PBAError(f"--{flag} is for {tasks}, and this model is for {task.NAME}.{hint}")
    return task.predicting(**flags)


def _takes(predicting: type[Predicting], flag: str) -> bool:
    return any(field.name == flag for field in fields(predicting))


def _tasks_that_take(flag: str) -> list[str]:
    tasks = filter(None, map(built_in_task, TASKS))
    return [task.NAME for task in tasks if _takes(task.PREDICTING, flag)]


def _predicted(
    model: Predictor, inputs: list[str], path_column: str | None, failures: list[PBAError]
) -> Iterator[Predicted]:
    """Runs the model on each file. One that cannot be read is added to `failures`."""
    sources = [list_images(given, path_column) for given in inputs]
    files = ((source.name(row), source.root) for source in sources for row in range(len(source)))
    count = 1 if model.patch_size else _BATCH
    images = attempts(lambda file: model.prepare(file[0]), files, failures.append, min(count, 8))
    while batch := list(islice(images, count)):
        outputs = model.each_output([pixels for _, (pixels, _) in batch])
        for ((path, root), (_, extent)), output in zip(batch, outputs, strict=True):
            yield Predicted(path, root, output, extent, partial(_whole_image, model, path))


def _whole_image(model: Predictor, path: str) -> Image.Image:
    pixels = load_picture(Files("", [path]), 0, Resize(levels=model.resize.levels))
    return to_pil(pixels, layout="CHW")
