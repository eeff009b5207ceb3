"""Finding the recordings that were joined in one video file.

FFmpeg follows the streams that it finds at the start, and drops in silence those that a later recording brings.
"""

import io
import os
import re
from collections.abc import Iterator
from itertools import pairwise
from typing import IO, Any

_CHUNK, _PACKET = 2**22, 188
# A packet that starts the list of programmes (table 0), or the list of a programme's streams (table 2).
_TABLE = re.compile(rb"(?s)G[@-_].(?:[\x10-\x1f]|[0-?].\0\xff*)\0([\0\2][\xb0-\xb3]...[\xc1-\xff]\0\0)")
_VIDEO_TYPES = (0x01, 0x02, 0x10, 0x1B, 0x24, 0x33, 0x42, 0xD1, 0xD2, 0xEA)
# An MPEG-PS pack with video in it, and the id of that stream.
_VIDEO_PACK = re.compile(rb"(?s)\0\0\x01\xba.{8,17}?(?:\0\0\x01\xbb.{8,64}?)?\0\0\x01([\xe0-\xef])")
FILE_START = (
    rb"ftyp(?<=\0\0\0.ftyp)(?!hei|mif1|avif)[ -~]{4}|\x1aE\xdf\xa3.{1,40}(?:webm|matroska)|RIFF.{4}AVI "
    rb"|FLV\x01.\0\0\0\x09|0&\xb2u\x8ef\xcf\x11"
)
"""The first bytes of MP4, Matroska, AVI, FLV and WMV. Each is long enough not to turn up by chance."""


def recordings(file: IO[bytes]) -> Iterator[IO[bytes]]:
    """Splits an MPEG-TS wherever its programmes change, or the ids or codecs of their video streams."""
    cuts, latest_list = [0], 0
    known: dict[bytes, object] = {}
    for place, table in _tables(file):
        if table[0] == 0:
            latest_list, name, content = place, b"", [table[8:]]
        else:
            name, content = table[3:5], list(_video_streams(table))
        if known.setdefault(name, content) != content:
            cuts.append(latest_list if latest_list > cuts[-1] else place)
            known = (known if name else {}) | {name: content}
    cuts.append(file.seek(0, os.SEEK_END))
    return (io.BufferedReader(_Part(file, start, end)) for start, end in pairwise(cuts))


def has_unread_recording(file: IO[bytes], kind: str, end: int) -> bool:
    """Returns whether another recording follows `end`, in a file of FFmpeg's format `kind`."""
    if kind == "mpeg":
        return len({found[1] for _, found in _search(_VIDEO_PACK, file)}) > 1
    return any(_search(re.compile(FILE_START, re.DOTALL), file, end))


def _search(pattern: re.Pattern[bytes], file: IO[bytes], first: int = 0) -> Iterator[tuple[int, re.Match[bytes]]]:
    """Yields each match, with its place in the file."""
    for start in range(first, file.seek(0, os.SEEK_END), _CHUNK):
        file.seek(start)
        matches = pattern.finditer(file.read(_CHUNK + _PACKET))
        yield from ((start + found.start(), found) for found in matches if found.start() < _CHUNK)


def _tables(file: IO[bytes]) -> Iterator[tuple[int, bytes]]:
    """Yields each table with the place of its packet, and without its checksum."""
    for place, found in _search(_TABLE, file):
        table = found.string[found.start(1) : found.start() + _PACKET]
        yield place, table[: _length(table[1:3]) - 1]


def _video_streams(table: bytes) -> Iterator[bytes]:
    """Yields the codec and id of each video stream."""
    place = 12 + _length(table[10:12])
    while place + 5 <= len(table):
        if table[place] in _VIDEO_TYPES:
            yield table[place : place + 3]
        place += 5 + _length(table[place + 3 : place + 5])


def _length(field: bytes) -> int:
    return int.from_bytes(field) & 0xFFF


class _Part(io.RawIOBase):
    """A range of a file, as a file."""

    def __init__(self, file: IO[bytes], start: int, end: int) -> None:
        self._file, self._start, self._size, self._place = file, start, end - start, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._place = max((0, self._place, self._size)[whence] + offset, 0)
        return self._place

    def readinto(self, buffer: Any) -> int:
        view = memoryview(buffer)
        self._file.seek(self._start + self._place)
        data = self._file.read(min(len(view), max(self._size - self._place, 0)))
        view[: len(data)] = data
        self._place += len(data)
        return len(data)
