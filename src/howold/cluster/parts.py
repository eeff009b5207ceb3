"""Splitting the inputs into parts that a rerun will know again."""

import hashlib
import json
import zlib
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from howold.cluster.places import Entry

_PICTURES_A_VIDEO = 50  # about as much work as half a minute of video


class Part(NamedTuple):
    name: str
    """Of its files and their stamps, so that a part with a new, changed or missing file is another part."""
    place: int
    """Which of the job's inputs it comes from."""
    packed: bytes
    """Compressed, since the driver holds every part."""
    has_video: bool

    def entries(self) -> list[Entry]:
        """With only what a worker needs."""
        return [Entry(file, problem=problem) for file, problem in json.loads(zlib.decompress(self.packed))]


def split(entries: Iterable[Entry], place: int, size: int) -> Iterator[Part]:
    """Parts of about `size` pictures. Names decide where they end, so that one more file does not shift them all."""
    gathered: list[Entry] = []
    work = 0
    for entry in entries:
        gathered.append(entry)
        work += _PICTURES_A_VIDEO if entry.is_video else 1
        may_end = int(_digest(ascii(entry.file).encode()), 16) % (size // 2 + 1) == 0
        if work >= 3 * size or (work >= size / 2 and may_end):
            yield _part(gathered, place)
            gathered, work = [], 0
    if gathered:
        yield _part(gathered, place)


def _part(entries: list[Entry], place: int) -> Part:
    name = _digest(json.dumps([place, entries]).encode())
    packed = zlib.compress(json.dumps([(entry.file, entry.problem) for entry in entries]).encode())
    return Part(name, place, packed, any(entry.is_video for entry in entries))


def _digest(content: bytes) -> str:
    return hashlib.blake2b(content, digest_size=10).hexdigest()
