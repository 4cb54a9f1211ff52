"""A PNG or JPEG without its metadata, for when that is all that keeps it from being read."""

import io
from collections.abc import Iterator
from typing import IO

_PNG = b"\x89PNG\r\n\x1a\n"
_PNG_PIXEL_CHUNKS = (b"IHDR", b"PLTE", b"tRNS", b"IDAT", b"IEND")
_JPEG = b"\xff\xd8"
_EXIF = 0xE1
_ADOBE = 0xEE
_COMMENT = 0xFE
_START_OF_SCAN = 0xDA


def without_metadata(file: IO[bytes]) -> Iterator[IO[bytes]]:
    """First with the EXIF block, which says which way is up, and then without that too."""
    file.seek(0)
    strip = {_PNG[:2]: _bare_png, _JPEG: _bare_jpeg}.get(file.read(2))
    file.seek(0)
    if strip is None:
        return
    content = file.read()
    tried = content
    for keeps_exif in (True, False):
        bare = b"".join(strip(content, keeps_exif))
        if bare != tried:
            tried = bare
            yield io.BytesIO(bare)


def _bare_png(content: bytes, keeps_exif: bool) -> Iterator[bytes]:
    start = len(_PNG)
    yield content[:start]
    while start < len(content):
        end = start + 12 + int.from_bytes(content[start : start + 4])
        kind = content[start + 4 : start + 8]
        if kind in _PNG_PIXEL_CHUNKS or (keeps_exif and kind == b"eXIf"):
            yield content[start:end]
        start = end


def _bare_jpeg(content: bytes, keeps_exif: bool) -> Iterator[bytes]:
    start = len(_JPEG)
    yield content[:start]
    while start + 4 < len(content) and content[start] == 0xFF:
        marker = content[start + 1]
        if marker == _START_OF_SCAN:
            break
        end = start + 2 + int.from_bytes(content[start + 2 : start + 4])
        is_metadata = (0xE0 <= marker <= 0xEF and marker != _ADOBE) or marker == _COMMENT
        if not is_metadata or (keeps_exif and marker == _EXIF):
            yield content[start:end]
        start = end
    yield content[start:]
