"""Fills the templates. A page is one file that needs no network."""

import base64
import io
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup
from PIL import Image

from pba.core.files import write_atomically
from pba.core.wording import shown_error
from pba.evolution.scores import score_name
from pba.report.paths import without_folders
from pba.report.sheets import thumbnail

if TYPE_CHECKING:
    from pba.report.site_samples import Site
    from pba.report.site_words import SiteSection


class Frame(NamedTuple):
    """What every report has."""

    path: Path
    command: str
    title: str
    settings: Mapping[str, Any]
    warnings: Sequence[str]
    is_share: bool  # errors are shown in percent
    metric: str
    root: str  # of the data, from which on files are named
    sites: Sequence["Site"] = ()
    study: "SiteSection | None" = None

    def shown(self, error: float) -> str:
        return shown_error(error, self.is_share)


def write_page(template: str, frame: Frame, **parts: Any) -> None:
    def without_paths(value: Any) -> Any:
        if isinstance(value, Markup) or not isinstance(value, str | list | os.PathLike):
            return value
        return without_folders(str(value), frame.root)

    jinja = Environment(
        loader=PackageLoader("pba.report", ""),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        finalize=without_paths,
    )
    jinja.filters.update(
        uri=_data_uri,
        small=lambda image: thumbnail(image, (192, 96)),
        within=thumbnail,
        tiny=lambda image: thumbnail(image, (96, 64)),
        error=frame.shown,
        score_name=score_name,
        percent=lambda share: f"{round(100 * share)}%",
    )
    write_atomically(frame.path, jinja.get_template(template).render(**frame._asdict(), **parts))


def is_page_of(command: str, path: Path) -> bool:
    with path.open("rb") as file:
        return f'<meta name="generator" content="pba {command}">'.encode() in file.read(500)


def _data_uri(image: Image.Image) -> Markup:
    png = io.BytesIO()
    image.convert("RGB").save(png, "PNG", compress_level=3)
    return Markup("data:image/png;base64," + base64.b64encode(png.getvalue()).decode())
