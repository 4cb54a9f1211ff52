"""Typed records, and the versioned JSON that run folders keep them in."""

import json
from pathlib import Path
from typing import Any, ClassVar, Self, TypeVar

from pydantic import BaseModel, ValidationError
from safetensors import SafetensorError, safe_open

from pba.core.errors import PBAError
from pba.core.files import MEGABYTE, check_version, parse_json, read_utf8, write_atomically

_MAX_BYTES = 256 * MEGABYTE
_HEADER_KEY = "pba"


class Record(BaseModel):
    FORMAT: ClassVar[str]  # only a record that is stored has one
    VERSION: ClassVar[int] = 1

    @classmethod
    def read(cls, path: Path) -> Self:
        return cls.validated(cls.read_document(path), path)

    @classmethod
    def read_document(cls, path: Path) -> dict[str, Any]:
        """The file as plain JSON, of this format and of no newer version."""
        return cls._document(read_utf8(path, f"{cls.FORMAT} file", _MAX_BYTES), path)

    @classmethod
    def _document(cls, text: str, path: Path) -> dict[str, Any]:
        document = parse_json(text, path)
        check_version(document, cls.FORMAT, cls.VERSION, path)
        return document

    @classmethod
    def validated(cls, document: dict[str, Any], path: Path) -> Self:
        try:
            return cls.model_validate(document)
        except ValidationError as error:
            first = error.errors()[0]
            where = ".".join(map(str, first["loc"]))
            raise PBAError(f"{path} is damaged ({where}: {first['msg']}). Restore it.") from None

    def write(self, path: Path) -> None:
        write_atomically(path, self._text(indent=2) + "\n")

    def as_header(self) -> dict[str, str]:
        """The metadata of a safetensors file that carries this record."""
        return {_HEADER_KEY: self._text()}

    @classmethod
    def from_header(cls, header: dict[str, str] | None, path: Path) -> Self:
        text = (header or {}).get(_HEADER_KEY, "{}")
        return cls.validated(cls._document(text, path), path)

    def lowest_version(self) -> int:
        """That can hold this record."""
        return self.VERSION

    def _text(self, indent: int | None = None) -> str:
        document = {"format": self.FORMAT, "version": self.lowest_version(), **self.model_dump()}
        return json.dumps(document, indent=indent, allow_nan=False)


Header = TypeVar("Header", bound=Record)


def read_safetensors(
    path: Path, kind: type[Header], framework: str
) -> tuple[dict[str, Any], Header]:
    """The tensors, for the framework "pt" or "numpy", and the record in the file's header."""
    try:
        with safe_open(path, framework) as file:
            header = kind.from_header(file.metadata(), path)
            names = file.keys()
            # Copies, because Windows cannot replace a file that is still mapped.
            return {name: _copy(file.get_tensor(name)) for name in names}, header
    except (OSError, SafetensorError) as error:
        raise PBAError(f"Cannot read {path} ({error}). Restore it, or start a new run.") from None


def _copy(tensor: Any) -> Any:
    return tensor.clone() if hasattr(tensor, "clone") else tensor.copy()
