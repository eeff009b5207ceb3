"""From whatever a user hands over to single pictures and videos, each with the name and key that its rows carry."""

import io
import os
import pickle
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import count
from pathlib import Path
from typing import IO, Any, Protocol

from PIL import Image

from howold.errors import DataError, PictureError
from howold.media.archives import is_archive, peek, stream_archive
from howold.media.columns import KEY_COLUMNS, PATH_COLUMNS, PICTURE_COLUMNS, Key, as_key, find_column
from howold.media.folders import Unreadable, is_folder, path_of, walk
from howold.media.formats import START_BYTES, SUFFIXES, VIDEO_SUFFIXES, OnSkip, archive_kind, ignore_skip
from howold.media.members import Member, file_stamp
from howold.media.picture import Picture
from howold.media.sources import Source, detached, is_array, is_data_url

STREAM = "<stream>"
"""What rows call standard input, and an archive that has no path."""
_MOST_PIPED_BYTES = 2**30
_DATA_URL_SHOWN = 40
_SOURCE_COLUMNS = PICTURE_COLUMNS + PATH_COLUMNS


class DataFrame(Protocol):
    """A table of pandas, Polars, PyArrow or Hugging Face Datasets."""

    @property
    def shape(self) -> tuple[int, int]: ...

    def __getitem__(self, column: Any, /) -> Any: ...


Inputs = Source | Iterable[Any] | DataFrame
"""A picture, video, folder or archive; an iterable of those or of `(key, picture)` pairs; a dict; or a data frame."""


@dataclass(frozen=True, slots=True)
class Input:
    """A source with the name and key that its rows carry, or the reason why there is none to read."""

    source: Any = None
    file: str | None = None
    key: Key | None = None
    error: str | None = None
    in_folder: bool = False

    @property
    def path(self) -> str | None:
        """The file on disk, if the source is one."""
        return None if isinstance(self.source, Member) else path_of(self.source)

    def is_archive(self) -> bool:
        return self.key is None and self.path is not None and is_archive(self.path)

    def is_stream(self) -> bool:
        """Returns whether it is an open file or a pipe, whose kind is known only once it is read."""
        if path := self.path:
            return not (self.in_folder or path.lower().endswith(SUFFIXES + VIDEO_SUFFIXES)) and _is_pipe(path)
        return hasattr(self.source, "read") and not isinstance(self.source, Member | io.TextIOBase)

    def detached(self) -> "Input":
        """Returns the same input, safe to open later though the caller closes or refills what it handed over."""
        try:
            return self if self.error else replace(self, source=detached(self.source))
        except (PictureError, TypeError) as error:
            if isinstance(error, TypeError) and self.key is None:
                raise  # a wrong call, where a cell of the wrong type is only a bad row
            return Input(None, self.file, self.key, str(error))

    def digest(self) -> str:
        """Returns text that changes whenever the input does. Raises OSError if its file cannot be found."""
        import hashlib  # slow to import, and one photo never needs it

        content = self.source.content if isinstance(self.source, Member) else self.source
        if isinstance(self.source, Member) and callable(content):
            content = self.source.read()
        state = file_stamp(self.path) if self.path else content
        hashed = hashlib.blake2b(ascii((self.file, self.key, self.error)).encode(), digest_size=16)
        hashed.update(state if isinstance(state, bytes) else pickle.dumps(state))
        return hashed.hexdigest()

    def bytes_held(self) -> int:
        content = self.source.content if isinstance(self.source, Member) else self.source
        return len(content) if isinstance(content, bytes) else 0


def is_collection(sources: object) -> bool:
    """Text, bytes, files and single arrays can be iterated too, but each is one source."""
    if _columns(sources) is not None or hasattr(sources, "items"):
        return True
    if is_array(sources):
        kind = getattr(getattr(sources, "dtype", None), "kind", None)
        return sources.ndim > 3 or kind in ("O", "U", "T")  # type: ignore[attr-defined]  # objects or text
    if isinstance(sources, str | bytes | bytearray | memoryview | Image.Image) or hasattr(sources, "read"):
        return False
    return isinstance(sources, Iterable) or hasattr(sources, "__getitem__")  # as a PyTorch data set has


def read_inputs(
    sources: Inputs, on_skip: OnSkip = ignore_skip, exclude: Callable[[str], str | None] | None = None
) -> Iterator[Input]:
    """Yields each picture and video in order, including those in folders and archives.

    `exclude` is given each path in a folder, and returns the reason to skip it, if any.
    """
    for item in list_inputs(sources, on_skip, exclude):
        yield from unpack(item, on_skip)


def list_inputs(
    sources: Inputs, on_skip: OnSkip = ignore_skip, exclude: Callable[[str], str | None] | None = None
) -> Iterator[Input]:
    """Like `read_inputs`, but leaves archives and streams unopened, so it is quick."""
    for item in _items(sources) if is_collection(sources) else [as_input(sources)]:
        if item.key is not None or not item.path or not is_folder(item.path):
            yield item
            continue
        is_empty = True
        for found in walk(item.path, on_skip, videos=True, archives=True):
            if isinstance(found, str) and exclude and (reason := exclude(found)):
                on_skip(found, reason)
                continue
            is_empty = False
            yield Input(found, found, in_folder=True) if isinstance(found, str) else as_input(found)
        if is_empty:
            yield Input(file=item.file, error="the folder holds no pictures")


def unpack(item: Input, on_skip: OnSkip = ignore_skip) -> Iterator[Input]:
    """Yields the members of an archive, and any other input as it is."""
    try:
        if item.is_archive() and not item.is_stream():
            yield from archive_inputs(item.file or "", None, on_skip, may_be_empty=item.in_folder)
        elif item.key is None and isinstance(item.source, bytes) and archive_kind(item.source[:START_BYTES]):
            yield from archive_inputs(item.file or STREAM, io.BytesIO(item.source), on_skip)
        elif item.key is not None or not item.is_stream():
            yield item
        elif item.path:
            with Path(item.path).open("rb") as pipe:
                yield from _from_stream(pipe, item.file, on_skip)
        else:
            yield from _from_stream(item.source, item.file, on_skip)
    except (OSError, ValueError) as error:
        yield Input(file=item.file, error=f"the file cannot be read: {error}")


def archive_inputs(
    name: str, file: IO[bytes] | None, on_skip: OnSkip, *, may_be_empty: bool = False
) -> Iterator[Input]:
    return map(as_input, stream_archive(name, file, on_skip, may_be_empty=may_be_empty))


def _from_stream(stream: IO[bytes], name: str | None, on_skip: OnSkip) -> Iterator[Input]:
    if not (hasattr(stream, "seekable") and stream.seekable()):
        with suppress(Exception):  # some uploads can be rewound without saying so
            stream.seek(0)
        try:
            stream.read(0)
        except TypeError:  # its `read` takes no size
            stream = io.BytesIO(stream.read())
        else:
            stream = io.BufferedReader(_Pipe(stream))
    kind = archive_kind(peek(stream))
    if kind and (kind == "tar" or stream.seekable()):
        yield from archive_inputs(name or STREAM, stream, on_skip)
        return
    content = io.BytesIO()
    while chunk := stream.read(2**20):
        content.write(chunk)
        if content.tell() > _MOST_PIPED_BYTES and not stream.seekable():
            raise ValueError(f"only a tar of over {_MOST_PIPED_BYTES // 2**30} GiB can come through a pipe")
    yield from unpack(Input(content.getvalue(), name), on_skip)


class _Pipe(io.RawIOBase):
    """Gives at least `START_BYTES` at a time, so that one peek shows what kind of file is coming."""

    def __init__(self, stream: IO[bytes]) -> None:
        self._stream = stream

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        data = b""
        while len(data) < min(START_BYTES, len(buffer)) and (more := self._stream.read(len(buffer) - len(data))):
            data += more
        buffer[: len(data)] = data
        return len(data)


def _is_pipe(path: str) -> bool:
    with suppress(OSError, ValueError):
        return Path(path).is_fifo()
    return False


def _items(sources: Any) -> Iterator[Input]:
    if (columns := _columns(sources)) is not None:
        index, key = getattr(sources, "index", count()), find_column(columns, KEY_COLUMNS)
        pictures = index if _has_pictures_in_index(sources, columns) else sources[_picture_column(columns)]
        yield from map(_keyed, index if key is None else sources[key], pictures)
    elif hasattr(sources, "items"):  # a dict, or a pandas Series
        yield from (_keyed(key, picture) for key, picture in sources.items())
    else:
        for number, item in enumerate(sources):
            if isinstance(item, tuple | list) and len(item) == 2 and not isinstance(item, Unreadable):
                yield _keyed(*item)
            elif isinstance(item, Mapping):  # a row of Hugging Face Datasets, or a sample of WebDataset
                yield _keyed(item.get(find_column(item, KEY_COLUMNS), number), item[_picture_column(item)])
            elif _columns(item) is not None or (is_array(item) and item.ndim > 3):
                yield from _items(item)
            else:
                yield as_input(item)


def _columns(table: Any) -> list[Any] | None:
    names = getattr(table, "column_names", None)
    names = getattr(table, "columns", None) if names is None else names
    return None if names is None else list(names)


def _has_pictures_in_index(table: Any, columns: list[Any]) -> bool:
    """As after pandas' `set_index("file")`. An only column that holds no numbers may still be the pictures."""
    name = getattr(getattr(table, "index", None), "name", None)
    if find_column([name], _SOURCE_COLUMNS) is None or find_column(columns, _SOURCE_COLUMNS) is not None:
        return False
    others = [column for column in columns if column != find_column(columns, KEY_COLUMNS)]
    return len(others) != 1 or table[others[0]].dtype.kind in "iufb"


def _picture_column(columns: Iterable[Any]) -> Any:
    columns = list(columns)
    others = [name for name in columns if name != find_column(columns, KEY_COLUMNS)]
    if (found := find_column(columns, _SOURCE_COLUMNS)) is None and len(others) != 1:
        raise DataError(
            f"cannot tell which of the columns {', '.join(map(str, columns))} holds the pictures; "
            "name it image or file, or give that column alone"
        )
    return others[0] if found is None else found


def _keyed(key: Any, picture: Any) -> Input:
    key, picture = (value.as_py() if hasattr(value, "as_py") else value for value in (key, picture))
    if isinstance(key, Image.Image | Picture) or (is_array(key) and key.ndim):
        raise TypeError("a pair is (key, picture), but this one has the picture first")
    if isinstance(picture, Mapping) and "bytes" in picture:  # Hugging Face's struct
        picture = picture.get("path") if picture["bytes"] is None else picture["bytes"]
    item, key = as_input(picture), as_key(key.item() if is_array(key) else key)
    return replace(item, file=(item.error is None and path_of(item.source)) or str(key), key=key)


def as_input(source: Any) -> Input:
    """Names a single source, without opening it."""
    if isinstance(source, Input):
        return source
    if isinstance(source, Unreadable):
        return Input(file=source.path, error=source.cause)
    if isinstance(source, Member):
        return Input(source, source.file, source.key, source.error)
    if source is None or type(source).__name__ == "NAType" or (isinstance(source, float) and source != source):
        return Input(error="the picture is missing (null)")
    if is_data_url(source):
        return Input(source, source[:_DATA_URL_SHOWN] + "...")
    return Input(source, os.fspath(source) if isinstance(source, str | os.PathLike) else None)
