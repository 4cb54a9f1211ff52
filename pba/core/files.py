"""Reading the text files that users bring, and writing files that a kill cannot tear."""

import hashlib
import json
import math
import os
from pathlib import Path
from typing import Any

from pba.core.errors import PBAError
from pba.core.wording import brief

MEGABYTE = 1 << 20
MAX_NESTING = 32


def read_bytes(path: Path, kind: str, limit: int) -> bytes:
    """Refuses a file of more than `limit` bytes. `kind` names it in errors."""
    try:
        with path.open("rb") as file:
            if path.stat().st_size <= limit:
                raw = file.read(limit + 1)
                if len(raw) <= limit:  # a pipe has no size until it is read
                    return raw
    except OSError as error:
        raise PBAError(f"Cannot read the {kind} {path}: {error.strerror}.") from None
    raise PBAError(f"{path} is too large for a {kind}: the limit is {limit // MEGABYTE:,} MB.")


def read_utf8(path: Path, kind: str, limit: int) -> str:
    """Read a file that we wrote. An editor may have added a byte order mark since."""
    try:
        return read_bytes(path, kind, limit).decode("utf-8-sig")
    except UnicodeDecodeError:
        raise _not_text(path, kind) from None


def read_text(path: Path, kind: str, limit: int) -> str:
    """Read a text file as any editor may have saved it. `kind` names it in errors."""
    text = _decoded(read_bytes(path, kind, limit))
    if text is None or "\0" in text:
        raise _not_text(path, kind)
    return text.replace("\r\n", "\n").replace("\r", "\n")


def _decoded(raw: bytes) -> str | None:
    from charset_normalizer import from_bytes

    # Only cp1252 has to look like text: `best()` takes some short UTF-8 files for it.
    readings = from_bytes(raw, cp_isolation=["utf_8", "utf_16", "cp1252"], threshold=math.inf)
    for reading in readings:
        if reading.encoding != "cp1252":
            return str(reading)
    for reading in readings:
        if reading.chaos < 0.2:
            return str(reading)
    return None


def _not_text(path: Path, kind: str) -> PBAError:
    return PBAError(f"{path} is not a text file that can be read. Save the {kind} as UTF-8.")


def parse_json(text: str, path: Path) -> Any:
    def without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        record: dict[str, Any] = {}
        for key, value in pairs:
            if key in record:
                raise PBAError(f"{path} gives the key {brief(key)} twice. Remove one.")
            record[key] = value
        return record

    too_deep = f"{path} is nested more than {MAX_NESTING} levels deep. Check the path."
    try:
        document = json.loads(text, object_pairs_hook=without_repeats)
    except ValueError as error:
        raise PBAError(f"{path} is not valid JSON: {error}. Mend or restore the file.") from None
    except RecursionError:
        raise PBAError(too_deep) from None
    if _nested_too_deeply(document):
        raise PBAError(too_deep)
    return document


def _nested_too_deeply(document: Any) -> bool:
    level = [document]
    for _ in range(MAX_NESTING):
        children: list[Any] = []
        for node in level:
            if isinstance(node, dict):
                children.extend(node.values())
            elif isinstance(node, list):
                children.extend(node)
        level = children
    return bool(level)


def check_version(document: Any, kind: str, version: int, path: Path) -> None:
    """Refuse a file of another format, or of a version newer than `version`."""
    if not isinstance(document, dict) or document.get("format") != kind:
        raise PBAError(f'{path} is not a {kind} file: it lacks "format": "{kind}".')
    found = document.get("version")
    if isinstance(found, bool) or not isinstance(found, int | float) or not found >= 1:
        raise PBAError(f'{path} needs a "version" number, such as {version}; found {brief(found)}.')
    if found > version:
        raise PBAError(
            f"{path} is {kind} version {found}, and this pba reads up to version {version}. "
            "Upgrade pba-augment."
        )


def cache_folder() -> Path:
    home = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    return Path(os.environ.get("PBA_CACHE_DIR") or home / "pba").expanduser().absolute()


def short_digest(content: bytes) -> int:
    return int.from_bytes(hashlib.sha256(content).digest()[:8])


def write_atomically(path: Path, content: str | bytes, is_durable: bool = True) -> None:
    """A kill leaves the old file or the whole new one. If `is_durable`, so does a power cut."""
    data = content.encode(errors="backslashreplace") if isinstance(content, str) else content
    partial = path.with_name(f".{path.name}.{os.getpid()}.partial")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with partial.open("wb") as file:
            file.write(data)
            file.flush()
            if is_durable:
                os.fsync(file.fileno())
        partial.replace(path)
    except OSError as error:
        error.filename = str(path)
        raise
    finally:
        if partial.exists():
            partial.unlink()
