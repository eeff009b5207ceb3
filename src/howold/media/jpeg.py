"""Opening a JPEG of any size, while Pillow's limit on pixels stays as the program set it.

Phones make photos of 200 megapixels, which Pillow refuses from their header. The caller checks the size itself.
"""

import re
import struct
from collections.abc import Iterator
from io import BytesIO
from typing import IO

from PIL import Image
from PIL.JpegImagePlugin import JpegImageFile

_SEGMENT = re.compile(rb"(?s)\xff([\xc0-\xcf\xda-\xfe])(..)")
_FRAME_MARKERS = frozenset(range(0xC0, 0xD0)) - {0xC4, 0xC8, 0xCC}


def segments(data: bytes, start: int = 0) -> Iterator[tuple[int, int, int]]:
    """Yields the marker of each segment before the pixels, with where its body starts and ends."""
    position = start + 2
    while (segment := _SEGMENT.search(data, position)) and segment[1] != b"\xda":
        position = segment.start(2) + max(int.from_bytes(segment[2]), 2)
        yield segment[1][0], segment.end(), position


def open_jpeg(stream: IO[bytes], name: str) -> JpegImageFile:
    """Unlike `Image.open` it does not read an MPO's index, which is not needed and often makes Pillow warn."""
    data = stream.read()
    stream.seek(0)
    at = next((body + 1 for marker, body, _ in segments(data) if marker in _FRAME_MARKERS), 0)
    height, width = struct.unpack_from(">HH", data, at)
    if not at or Image.MAX_IMAGE_PIXELS is None or width * height <= Image.MAX_IMAGE_PIXELS:
        return JpegImageFile(stream, name)
    return _LargeJpeg(stream, BytesIO(data[:at] + b"\0\1\0\1" + data[at + 4 :]), (width, height))


class _LargeJpeg(JpegImageFile):
    """A Pillow plugin that takes the metadata from a copy whose header says 1 x 1, and the pixels from the file."""

    def __init__(self, stream: IO[bytes], copy: IO[bytes], size: tuple[int, int]) -> None:
        super().__init__(copy)
        if self.size != (1, 1):
            raise SyntaxError("it states two sizes")
        self.fp, self._size = stream, size  # `_size` is how Pillow's guide tells a plugin to state its size
