"""A quick way to find out whether a JPEG will decode, for the check that reads every file."""

import io
import re
from typing import IO

_LARGEST = 32 << 20
_START = b"\xff\xd8"
_END = b"\xff\xd9"
_SEQUENTIAL_FRAMES = (0xC0, 0xC1)
_SCAN = 0xDA
# In the compressed data, 0xFF is followed by 0x00 or a restart number unless it begins a marker.
_MARKER = re.compile(rb"\xff[^\x00\xd0-\xd7]")


def abridged(file: IO[bytes]) -> IO[bytes]:
    """A stand-in for `file` that decodes, to the same size, exactly if `file` does.

    The decoder never fails inside a sequential scan that runs unbroken to the end marker, and fills
    in whatever that scan lacks. So the scan can be left out. Any other file stands for itself.
    """
    data = file.read(2)
    if data == _START and file.seek(0, io.SEEK_END) <= _LARGEST:
        file.seek(0)
        data = file.read()
        offset = 2
        is_sequential = False
        while offset + 4 <= len(data) and data[offset] == 0xFF:
            kind = data[offset + 1]
            offset += 2 + int.from_bytes(data[offset + 2 : offset + 4])
            if kind in _SEQUENTIAL_FRAMES:
                is_sequential = True
            if kind == _SCAN:
                marker = _MARKER.search(data, offset)
                if is_sequential and marker and marker[0] == _END:
                    return io.BytesIO(data[:offset] + _END)
                break
    file.seek(0)
    return file
