"""From what a user names to single pictures and videos: folders are walked in a stable order, never listed whole."""

import os
from collections.abc import Iterable, Iterator
from typing import IO, NamedTuple, TypeGuard, cast

import numpy as np

from howold.media.formats import (
    ARCHIVE_SUFFIXES,
    START_BYTES,
    SUFFIXES,
    ignore_skip,
    is_video,
    starts_as_picture,
    starts_as_video,
    unsupported,
)
from howold.media.formats import OnSkip as OnSkip
from howold.media.formats import is_litter as is_litter
from howold.media.members import Member
from howold.media.sources import Source, is_data_url


class Unreadable(NamedTuple):
    """An input that gave no picture. It is reported like a bad one, so that it cannot pass for having been screened."""

    path: str | None
    cause: str


Sources = Source | Iterable[Source | Unreadable]
VideoSource = str | os.PathLike[str] | bytes | IO[bytes]


def path_of(source: Source | Unreadable) -> str | None:
    """Returns the name that rows give a source, if it has one."""
    if isinstance(source, Member):
        return source.file
    return os.fspath(source) if isinstance(source, str | os.PathLike) and not is_data_url(source) else None


def is_folder(source: Source | Unreadable) -> bool:
    return os.path.isdir(path_of(source) or "")  # noqa: PTH112 (Path.is_dir raises on names that cannot exist)


def holds_video(source: Source | Unreadable) -> TypeGuard[str | os.PathLike[str] | bytes]:
    if isinstance(source, bytes):
        return starts_as_video(source[:START_BYTES])
    return isinstance(source, str | os.PathLike) and is_video(os.fspath(source))


def expand(sources: Sources, on_skip: OnSkip | None = None, *, videos: bool = False) -> Iterator[Source | Unreadable]:
    """Yields the sources, with each folder replaced by its pictures. Without `videos`, a video is unreadable."""
    # Text, bytes, files and single arrays can be iterated too, but each is one source.
    single = isinstance(sources, str | bytes | bytearray | memoryview) or hasattr(sources, "read")
    if single or not isinstance(sources, Iterable) or (isinstance(sources, np.ndarray) and sources.ndim < 4):
        sources = [cast(Source, sources)]
    for source in cast(Iterable[Source], sources):
        if (folder := path_of(source)) and is_folder(folder):
            pictures = walk(folder, on_skip or ignore_skip, videos=videos)
            yield next(pictures, Unreadable(folder, "the folder holds no pictures"))
            yield from pictures
        else:
            yield source


def walk(folder: str, on_skip: OnSkip, *, videos: bool, archives: bool = False) -> Iterator[str | Unreadable]:
    """Yields the path of each picture at any depth, by name."""
    suffixes = SUFFIXES + ARCHIVE_SUFFIXES * archives
    waiting = _listing(folder)  # a stack, since folders can nest deeper than Python's calls
    while waiting:
        if isinstance(entry := waiting.pop(), Unreadable):
            yield entry
        elif is_litter(entry.name):
            on_skip(entry.path, "system litter")
        elif entry.is_dir(follow_symlinks=False):
            waiting += _listing(entry.path)
        elif entry.is_symlink() and is_folder(entry.path):
            on_skip(entry.path, "a link to a folder")  # it could lead in a circle
        elif os.path.exists(entry.path) and not entry.is_file():  # noqa: PTH110
            on_skip(entry.path, "not a regular file")  # reading a pipe would hang the job; a broken link gets its row
        elif cause := unsupported(entry.name):
            yield Unreadable(entry.path, cause)
        elif is_video(entry.path):
            yield entry.path if videos else Unreadable(entry.path, "a video, where a picture is needed")
        elif entry.name.lower().endswith(suffixes) or starts_as_picture(entry.path):
            yield entry.path
        else:
            on_skip(entry.path, "not a picture")


def _listing(folder: str) -> list[os.DirEntry[str] | Unreadable]:
    """Returns a folder's entries with the first name last, ready for a stack."""
    try:
        with os.scandir(folder) as listing:
            return [*sorted(listing, key=lambda entry: entry.name, reverse=True)]
    except OSError as error:
        return [Unreadable(folder, error.strerror or str(error))]
