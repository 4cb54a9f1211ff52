"""pba show"""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from PIL import Image

from pba.core.outputs import refuse_inside, save_png
from pba.policy.schedule import Schedule
from pba.report.page import example_rows
from pba.report.plots import schedule_maps
from pba.report.sheets import sheet, with_legend


def show(
    name: str,
    data: str | None,
    out: str | None,
    schedule_epochs: int | None,
    operation: Sequence[str] | None = None,
) -> tuple[Schedule, list[Path]]:
    """Draws the schedule. Returns it, and the pictures that were written."""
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
    return schedule, list(pictures)


def _examples(schedule: Schedule, data: str, operations: Sequence[str]) -> Image.Image:
    from pba.report.previews import Previews  # it brings in torch

    previews = replace(Previews.of_data(data), operations=operations)
    titles, pictures = zip(*example_rows(schedule, previews.under), strict=True)
    return with_legend(sheet(pictures, titles=titles), previews.kind.legend())
