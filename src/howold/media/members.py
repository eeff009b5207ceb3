"""One picture inside an archive, and the limits that all kinds of archive share."""

import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from howold.errors import HowoldError, PictureError

MAX_BYTES = 2**28
"""The most that one member may unpack to. A 200-megapixel phone photo has about 60 MB."""


@dataclass(frozen=True, slots=True)
class Member:
    """A picture in a tar, zip or Parquet file. `open_picture` opens it, from any thread."""

    archive: str
    name: str
    """Its path within the archive, or its row number in a Parquet file. Empty for an error of the whole archive."""
    key: str | int | None = None
    """WebDataset's key, a zip member's path without its suffix, or a Parquet row's id."""
    content: bytes | Callable[[], bytes] = field(default=b"", repr=False, compare=False)
    error: str | None = None
    """Why it cannot be read, if that is known already."""
    fields: Mapping[str, Any] = field(default_factory=dict, compare=False)
    """From `index_archive`: what KEY.json holds, "cls" and "txt" from those files, or a Parquet row's other columns."""

    @property
    def file(self) -> str:
        """The name that rows give it, such as `shard.tar::0001.jpg`."""
        return f"{self.archive}::{self.name}" if self.name else self.archive

    def read(self) -> bytes:
        """Returns the picture's file, or raises PictureError."""
        if self.error:
            raise PictureError(self.error)
        with reading_archive():
            return self.content() if callable(self.content) else self.content

    def __str__(self) -> str:
        return self.file


class NoPicturesError(PictureError):
    """An archive is sound, but holds something else, such as a Parquet file of captions."""


def check_member_size(size: int) -> None:
    if size > MAX_BYTES:
        raise PictureError(f"{size:,} bytes is over the limit of {MAX_BYTES // 2**20} MiB for a file in an archive")


def file_stamp(path: str) -> tuple[int, ...]:
    """Returns numbers that change whenever the file does."""
    status = os.stat(path)  # noqa: PTH116 (several times faster than Path.stat)
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


@contextmanager
def reading_archive() -> Iterator[None]:
    """Turns every failure into a PictureError, since decompressors raise many kinds of exception."""
    try:
        yield
    except PictureError:
        raise
    except HowoldError as error:  # an extra is missing, which must not stop the other inputs
        raise PictureError(str(error)) from error
    except Exception as error:
        cause = error.strerror if isinstance(error, OSError) else None
        raise PictureError(cause or f"the archive is damaged or cut off ({error})") from error
