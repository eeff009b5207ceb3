"""The pictures in tar shards, zip files and Parquet files. Nothing is unpacked to disk.

`stream_archive` reads one from start to end in flat memory. `index_archive` lists one with its labels, so that its
pictures can be opened in any order. Whatever cannot be read is a `Member` with an `error`, and is never left out.
"""

import json
import os
import posixpath
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import nullcontext, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import IO, Any, NamedTuple

from howold.errors import PictureError
from howold.media import formats
from howold.media.formats import START_BYTES, OnSkip, archive_kind, ignore_skip, is_litter
from howold.media.members import Member, NoPicturesError, check_member_size, reading_archive

__all__ = ["Member", "index_archive", "is_archive", "stream_archive"]

_LABEL_SUFFIXES = (".json", ".cls", ".txt")
_MOST_LABEL_BYTES = 2**20
_VIDEO = "a video inside an archive is not read; unpack it first"
_NESTED = "an archive inside an archive is not read; unpack it first"


class _File(NamedTuple):
    """A file in a tar or zip."""

    name: str
    key: str
    size: int
    read_now: Callable[[], bytes]
    read_later: Callable[[], bytes]
    error: str | None = None


def is_archive(path: str | os.PathLike[str]) -> bool:
    """Returns whether the file is a tar, zip or Parquet file, by its name or its first bytes."""
    name = os.fspath(path)
    return not name.lower().endswith(formats.SUFFIXES) and bool(archive_kind(formats.start_of(name), name))


def stream_archive(
    name: str, file: IO[bytes] | None = None, on_skip: OnSkip = ignore_skip, *, may_be_empty: bool = False
) -> Iterator[Member]:
    """Yields each picture with its content, in the archive's order.

    Args:
        name: The archive's path or, with `file`, the name that its members carry.
        file: The archive, already open. For a tar it may be a buffered pipe.
        on_skip: Is called with the name of each member that is no picture, and the reason.
        may_be_empty: Whether an archive without pictures is skipped instead of being an error.
    """
    return _members(name, file, on_skip, may_be_empty, labels=None)


def index_archive(path: str | os.PathLike[str], on_skip: OnSkip = ignore_skip) -> list[Member]:
    """Returns each picture with its `fields`. Its content is read only when it is opened, from any thread.

    In a tar that is compressed with bzip2 or xz, every such read starts from the beginning, which is slow.
    """
    labels: defaultdict[str, dict[str, Any]] = defaultdict(dict)
    members = list(_members(os.fspath(path), None, on_skip, may_be_empty=False, labels=labels))
    seen: Counter[str] = Counter()
    for number, member in enumerate(members):
        seen[member.name] += 1
        stems = (str(member.key), posixpath.splitext(member.name)[0], member.name)
        fields = {name: value for stem in stems for name, value in labels.get(stem, {}).items()}
        name = member.name if seen[member.name] == 1 else f"{member.name}#{seen[member.name]}"
        members[number] = replace(member, name=name, fields=fields or member.fields)
    return members


def _members(
    name: str, file: IO[bytes] | None, on_skip: OnSkip, may_be_empty: bool, labels: dict[str, dict[str, Any]] | None
) -> Iterator[Member]:
    """With `labels` to fill in, it yields members that are read later."""
    try:
        with reading_archive(), nullcontext(file) if file else Path(name).open("rb") as opened:
            start = peek(opened)
            if (kind := archive_kind(start, name)) == "parquet":
                from howold.media.parquet_files import parquet_members

                members = parquet_members(opened, name, index=labels is not None)
            elif kind in ("tar", "zip"):
                files = _zip_files(opened, name) if kind == "zip" else _tar_files(opened, name, start)
                members = _pictures(files, name, on_skip, labels)
            else:
                raise PictureError(f"{kind or 'such'} archives are not supported; use tar, zip or Parquet")
            if not (first := next(members, None)):
                raise NoPicturesError("the archive holds no pictures")
            yield first
            yield from members
    except PictureError as error:
        if may_be_empty and isinstance(error, NoPicturesError):
            on_skip(name, "an archive without pictures")
        else:
            yield Member(name, "", error=str(error))


def peek(file: IO[bytes]) -> bytes:
    """Returns a file's first bytes, and leaves it at its start."""
    if not file.seekable():
        return file.peek(START_BYTES)[:START_BYTES]  # type: ignore[attr-defined]
    file.seek(0)
    start = file.read(START_BYTES)
    file.seek(0)
    return start


def _tar_files(file: IO[bytes], path: str, start: bytes) -> Iterator[_File]:
    from howold.media.tar_files import read_tar_member, tar_entries

    for info, read in tar_entries(file, start):
        name = info.name.removeprefix("./")
        folder, slash, base = name.rpartition("/")
        key = folder + slash + base[:1] + base[1:].partition(".")[0]  # as WebDataset has it: up to the first dot
        error = None if info.isreg() and not info.issparse() else "a link or special file in an archive is not read"
        yield _File(name, key, info.size, read, partial(read_tar_member, path, info.offset_data, info.size), error)


def _zip_files(file: IO[bytes], path: str) -> Iterator[_File]:
    from howold.media.zip_files import zip_entries

    for entry in zip_entries(file):
        key, error = posixpath.splitext(entry.name)[0], "a link in an archive is not read" if entry.is_link else None
        yield _File(entry.name, key, entry.size, partial(entry.read, file), partial(entry.read_from, path), error)


def _pictures(
    files: Iterable[_File], archive: str, on_skip: OnSkip, labels: dict[str, dict[str, Any]] | None
) -> Iterator[Member]:
    for file in files:
        member = Member(archive, file.name, file.key)
        if any(map(is_litter, file.name.split("/"))):
            on_skip(member.file, "system litter")
            continue
        try:
            with reading_archive():
                content = _content(file, labels)
        except PictureError as error:
            yield replace(member, error=str(error))
        else:
            if content is None:
                on_skip(member.file, "not a picture")
            else:
                yield replace(member, content=content if labels is None else file.read_later)


def _content(file: _File, labels: dict[str, dict[str, Any]] | None) -> bytes | None:
    """Returns None for a file that shows no faces, and raises for one that may but cannot be read."""
    stem, suffix = posixpath.splitext(file.name)
    is_named_picture = suffix.lower() in formats.SUFFIXES
    if cause := file.error or formats.unsupported(file.name):
        raise PictureError(cause)
    if not is_named_picture:
        _refuse_container(b"", file.name)
    check_member_size(file.size)
    if is_named_picture:
        return file.read_now() if labels is None else b""
    content = file.read_now()
    if formats.is_picture(content[:START_BYTES]):
        return content
    _refuse_container(content[:START_BYTES], file.name)
    if labels is not None and suffix.lower() in _LABEL_SUFFIXES and file.size <= _MOST_LABEL_BYTES:
        labels[stem] |= _label(suffix[1:].lower(), content.decode("utf-8-sig", errors="replace").strip())
    return None


def _refuse_container(start: bytes, name: str) -> None:
    if formats.starts_as_video(start, name):
        raise PictureError(_VIDEO)
    if archive_kind(start, name):
        raise PictureError(_NESTED)


def _label(kind: str, text: str) -> dict[str, Any]:
    value: Any = text
    with suppress(ValueError, RecursionError):
        value = text if kind == "txt" else json.loads(text)
    return value if isinstance(value, dict) else {kind: value}
