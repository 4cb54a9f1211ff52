"""pba show"""

import io
import shutil
import textwrap
from contextlib import suppress
from pathlib import Path

from PIL import Image
from PIL.PngImagePlugin import PngInfo

from pba.config.settings import DataConfig
from pba.console import printable, say
from pba.errors import PBAError
from pba.files import write_atomically
from pba.policy.schedule import Schedule
from pba.report.describe import describe_stages
from pba.report.page import example_rows
from pba.report.plots import schedule_maps
from pba.report.sheets import sheet
from pba.runs.folder import refuse_inside

_SOFTWARE = "pba show"


def show(name: str, data: str | None, out: str | None, schedule_epochs: int | None) -> None:
    schedule = Schedule.load(name, schedule_epochs)
    target = Path(out or "results").expanduser()
    if target.suffix.lower() != ".png":
        target /= f"{Path(name).resolve().stem}.png"
    pictures = {target: schedule_maps(schedule)}
    if data:
        refuse_inside(target, Path(data))
        pictures[target.with_stem(f"{target.stem}-examples")] = _examples(schedule, data)
    for path, picture in pictures.items():
        _save(picture, path)
        say(f"Wrote {path}")

    if len(schedule.stages) > 1 or schedule.epochs > 1:
        print(f"{schedule.epochs} epochs in {len(schedule.stages)} stages")
    if schedule.source:
        print(printable("Source: " + ", ".join(f"{k} {v}" for k, v in schedule.source.items())))
    width = max(60, shutil.get_terminal_size().columns)
    for epochs, policy in describe_stages(schedule):
        print(textwrap.fill(f"{epochs:16}{policy}", width, subsequent_indent=" " * 16))


def _examples(schedule: Schedule, data: str) -> Image.Image:
    from pba.data.catalog import build_catalog  # these bring in torch
    from pba.data.pixels.resize import Resize
    from pba.report.previews import Previews

    catalog = build_catalog(DataConfig(data=data))
    if not catalog.spans["train"]:
        raise PBAError(f"No image in {data} can be read. `pba check` says why.")
    titles, rows = zip(
        *example_rows(schedule, Previews(catalog, Resize(white=catalog.white)).under), strict=True
    )
    return sheet(rows, titles=titles)


def _save(picture: Image.Image, path: Path) -> None:
    if path.exists() and not _is_ours(path):
        raise PBAError(f"{path} exists, and `pba show` did not write it. Give another --out.")
    info, png = PngInfo(), io.BytesIO()
    info.add_text("Software", _SOFTWARE)
    picture.save(png, "PNG", pnginfo=info)
    write_atomically(path, png.getvalue())


def _is_ours(path: Path) -> bool:
    with suppress(OSError), Image.open(path) as existing:
        return existing.info.get("Software") == _SOFTWARE
    return False
