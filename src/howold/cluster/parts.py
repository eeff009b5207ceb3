"""Splitting the inputs into parts that a rerun will know again."""

import hashlib
import json
import pickle
import zlib
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from howold.cluster.storage import Entry

_PICTURES_A_VIDEO = 50  # about as much work as half a minute of video


class Part(NamedTuple):
    name: str
    """Of its files and their stamps, so that a part with a new, changed or missing file is another part."""
    location: int
    """Which of the job's inputs it comes from."""
    packed: bytes
    """Compressed, since the driver holds every part."""
    has_video: bool
    has_keys: bool

    def entries(self) -> list[Entry]:
        """Returns them without their stamps, which no worker needs."""
        return [Entry(*fields) for fields in pickle.loads(zlib.decompress(self.packed))]


def split(entries: Iterable[Entry], location: int, size: int) -> Iterator[Part]:
    """Yields parts of about `size` pictures, and ends one at each archive.

    Names decide where they end, so that one more file does not shift them all.
    """
    gathered: list[Entry] = []
    work = 0
    for entry in entries:
        gathered.append(entry)
        work += _PICTURES_A_VIDEO if entry.is_video else 1
        may_end = int(_digest(ascii(entry.file).encode()), 16) % (size // 2 + 1) == 0
        if entry.is_archive or work >= 3 * size or (work >= size / 2 and may_end):
            yield _part(gathered, location)
            gathered, work = [], 0
    if gathered:
        yield _part(gathered, location)


def _part(entries: list[Entry], location: int) -> Part:
    name = _digest(json.dumps([location, [entry._replace(source=None) for entry in entries]]).encode())
    packed = zlib.compress(pickle.dumps([tuple(entry._replace(stamp="")) for entry in entries]))
    has_keys = any(entry.is_archive or entry.key is not None for entry in entries)
    return Part(name, location, packed, any(entry.is_video for entry in entries), has_keys)


def _digest(content: bytes) -> str:
    return hashlib.blake2b(content, digest_size=10).hexdigest()
