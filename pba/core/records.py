"""Typed records, and the versioned JSON that run folders keep them in."""

import json
from pathlib import Path
from typing import ClassVar, Self

from pydantic import BaseModel, ValidationError

from pba.core.errors import PBAError
from pba.core.files import MEGABYTE, check_version, parse_json, read_utf8, write_atomically

VERSION = 1
_MAX_BYTES = 256 * MEGABYTE


class Record(BaseModel):
    FORMAT: ClassVar[str]  # of those that are stored

    @classmethod
    def parse(cls, text: str, path: Path) -> Self:
        document = parse_json(text, path)
        check_version(document, cls.FORMAT, VERSION, path)
        try:
            return cls.model_validate(document)
        except ValidationError as error:
            first = error.errors()[0]
            where = ".".join(map(str, first["loc"]))
            raise PBAError(f"{path} is damaged ({where}: {first['msg']}). Restore it.") from None

    @classmethod
    def read(cls, path: Path) -> Self:
        text = read_utf8(path, f"{cls.FORMAT} file", _MAX_BYTES)
        return cls.parse(text, path)

    def text(self, indent: int | None = None) -> str:
        document = {"format": self.FORMAT, "version": VERSION, **self.model_dump()}
        return json.dumps(document, indent=indent, allow_nan=False)

    def write(self, path: Path) -> None:
        write_atomically(path, self.text(indent=2) + "\n")
