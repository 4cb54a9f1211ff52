"""pba show"""

import shutil
import textwrap
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from PIL import Image

from pba.cli.terminal import say
from pba.core.outputs import save_png
from pba.core.wording import counted, printable
from pba.policy.schedule import Schedule
from pba.report.describe import describe_stages
from pba.report.page import example_rows
from pba.report.plots import schedule_maps
from pba.report.sheets import sheet, with_legend
from pba.runs.folder import refuse_inside


def show(
    name: str,
    data: str | None,
    out: str | None,
    schedule_epochs: int | None,
    operation: Sequence[str] | None = None,
) -> None:
    schedule = Schedule.load(name, schedule_epochs)
    target = Path(out or "results").expanduser()
    if target.suffix.lower() != ".png":
        target /= f"{Path(name).resolve().stem}.png"
    pictures = {target: schedule_maps(schedule)}
    if data:
        refuse_inside(target, Path(data).expanduser())
        pictures[target.with_stem(f"{target.stem}-examples")] = _examples(
            schedule, data, operation or ()
        )
    for path, picture in pictures.items():
        save_png(picture, path, "pba show")
        say(f"Wrote {path}")

    if len(schedule.stages) > 1 or schedule.epochs > 1:
        print(f"{counted(schedule.epochs, 'epoch')} in {counted(len(schedule.stages), 'stage')}")
    if schedule.source:
        print(printable("Source: " + ", ".join(f"{k} {v}" for k, v in schedule.source.items())))
    width = max(60, shutil.get_terminal_size().columns)
    for epochs, policy in describe_stages(schedule):
        print(textwrap.fill(f"{epochs:16}{policy}", width, subsequent_indent=" " * 16))


def _examples(schedule: Schedule, data: str, operations: Sequence[str]) -> Image.Image:
    from pba.report.previews import Previews  # it brings in torch

    previews = replace(Previews.of_data(data), operations=operations)
    titles, pictures = zip(*example_rows(schedule, previews.under), strict=True)
    return with_legend(sheet(pictures, titles=titles), previews.kind.legend())
