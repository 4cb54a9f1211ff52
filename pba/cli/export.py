"""pba export"""

import os
from pathlib import Path
from typing import Any

from pba.cli.terminal import on_terminal, say
from pba.commands import export as command
from pba.commands.port import port
from pba.tasks.task import Task


@on_terminal()
def export(
    run: Any,
    out: str | os.PathLike[str],
    *,
    task: Task | str | None = None,
    model: str | None = None,
    to: str | None = None,
) -> Path:
    """Write a run's model as .onnx or .pt2, once it has been checked against the original.

    It takes uint8 NCHW of any batch size. OUT.json tells its classes and how to resize for it.
    With `to`, `run` is a schedule, which is written for torchvision, albumentations or ultralytics.
    """
    path = Path(out).expanduser()
    if to:
        differences = port(run, path, to)
        say(f"Wrote {path}.")
        if differences:
            say("\n  ".join(["Where it differs from the schedule:", *differences]))
        return path
    notes, gap = command.export(run, path, task, model)
    outputs = "are the same as the model's"
    if gap:
        outputs = f"differ from the model's by at most {gap:.0e} of their size"
    say(f"Wrote {path}. On sample images its outputs {outputs}.")
    say(f"Its classes and preprocessing are in {notes}.")
    return path
