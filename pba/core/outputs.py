"""Files for the user, written whole and never over one of theirs."""

import csv
import io
import os
import re
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path

from PIL import Image
from PIL.PngImagePlugin import PngInfo

from pba.core.errors import PBAError
from pba.core.files import write_atomically
from pba.core.wording import printable


def refuse_inside(out: Path, data: Path) -> None:
    if data.is_dir() and out.resolve().is_relative_to(data.resolve()):
        raise PBAError(
            f"--out {out} lies inside {data}, which is never written to. Give one outside it."
        )


def refuse_to_overwrite(path: Path, command: str, is_ours: Callable[[Path], bool]) -> None:
    """A command replaces only a file that `is_ours` recognises as its own output."""
    if not os.path.lexists(path):
        return
    if not path.is_file() or not is_ours(path):
        raise PBAError(f"{path} exists, and `{command}` did not write it. Give another --out.")


def save_png(picture: Image.Image, path: Path, command: str) -> None:
    refuse_to_overwrite(path, command, lambda existing: _software(existing) == command)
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
