"""Files for the user, written whole and never over one of theirs."""

import csv
import io
import os
import re
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from PIL import Image
from PIL.PngImagePlugin import PngInfo

from pba.core.errors import PBAError
from pba.core.files import write_atomically
from pba.core.wording import printable


def save_png(picture: Image.Image, path: Path, command: str) -> None:
    """It replaces only a picture that the same command wrote."""
    if os.path.lexists(path) and _software(path) != command:
        raise PBAError(f"{path} exists, and `{command}` did not write it. Give another --out.")
    info = PngInfo()
    info.add_text("Software", command)
    png = io.BytesIO()
    picture.save(png, "PNG", pnginfo=info)
    write_atomically(path, png.getvalue())


def _software(path: Path) -> str | None:
    with suppress(OSError), Image.open(path) as existing:
        return existing.info.get("Software")
    return None


def mirrored(path: str, root: str) -> Path:
    """A file's place below --out. A manifest may point anywhere, but this stays relative."""
    whole = Path(os.path.abspath(path))
    root = os.path.abspath(root)
    return whole.relative_to(root if whole.is_relative_to(root) else whole.anchor)


def as_csv_text(cell: str) -> str:
    """A leading apostrophe keeps a spreadsheet from running a name as a formula."""
    is_number = re.fullmatch(r"[+-][\d.]*(e[+-]?\d+)?", cell)
    if cell.startswith(("=", "+", "-", "@")) and not is_number:
        cell = "'" + cell
    return re.sub("[\0-\x1f\x7f-\x9f\ud800-\udfff]", lambda found: printable(found[0]), cell)


def as_csv(rows: Iterable[Iterable[str]]) -> str:
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(map(as_csv_text, row) for row in rows)
    return text.getvalue()
