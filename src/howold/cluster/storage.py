"""Files and folders by path or URI, as every node of a cluster can reach them."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from io import BufferedReader
from pathlib import Path, PurePosixPath
from tempfile import TemporaryDirectory
from typing import IO, Any, NamedTuple

from pyarrow import ArrowException, fs

from howold.errors import HowoldError
from howold.media.file_lists import FileList
from howold.media.folders import holds_video
from howold.media.formats import ARCHIVE_SUFFIXES, SUFFIXES, VIDEO_SUFFIXES, OnSkip, ignore_skip, is_litter, unsupported
from howold.media.inputs import Input, Inputs, archive_inputs, is_collection, list_inputs, unpack


class Entry(NamedTuple):
    """One file or picture to work on."""

    file: str | None
    """As its rows name it."""
    stamp: str = ""
    """Changes when the file does."""
    is_video: bool = False
    problem: str | None = None
    is_archive: bool = False
    in_folder: bool = False
    key: str | int | None = None
    source: Any = None
    """The picture itself or an absolute path, for an input that its location cannot find by name."""


@dataclass(frozen=True)
class Location:
    """A path on a disk that the nodes share."""

    name: str
    store: fs.FileSystem
    path: str
    """Within the store."""

    def exists(self) -> bool:
        return self.store.get_file_info(self.path).type != fs.FileType.NotFound

    def entries(self, on_skip: OnSkip) -> Iterator[Entry]:
        return map(_entry, list_inputs(self.name, on_skip))

    def inputs(self, entry: Entry) -> Iterator[Input]:
        """Yields the pictures of an entry: itself, or the members of an archive."""
        if entry.problem or not entry.is_archive:
            yield Input(entry.source, entry.file, entry.key, entry.problem)
            return
        try:
            with self._open(entry) as file:
                yield from archive_inputs(str(entry.file), file, ignore_skip, may_be_empty=entry.in_folder)
        except OSError as error:
            yield Input(file=entry.file, error=error.strerror or str(error))

    @contextmanager
    def on_disk(self, file: str) -> Iterator[str]:
        """Gives a path at which a worker can read that file, whatever its working folder."""
        yield self._path_of(file)

    def _open(self, entry: Entry) -> IO[bytes]:
        return Path(entry.source or self._path_of(str(entry.file))).open("rb")

    def _path_of(self, file: str) -> str:
        return self.path + file.removeprefix(self.name.rstrip("/" + os.sep))


@dataclass(frozen=True)
class Listed(Location):
    """Inputs that the driver goes through itself: a list of paths, or pictures in memory, which travel in the parts."""

    sources: Any = field(default=(), compare=False)

    def __reduce__(self) -> tuple[Any, ...]:
        return Listed, (self.name, self.store, self.path)  # the workers need no iterator

    def exists(self) -> bool:
        return True

    def entries(self, on_skip: OnSkip) -> Iterator[Entry]:
        for item in list_inputs(self.sources, on_skip):
            if item.path and not item.is_stream():
                yield _entry(item)._replace(source=str(Path(item.path).absolute()))
                continue
            for one in map(Input.detached, unpack(item, on_skip)):
                yield Entry(one.file, one.digest(), holds_video(one.source), one.error, key=one.key, source=one.source)


def _entry(item: Input) -> Entry:
    if item.error or not item.path:
        return Entry(item.file, problem=item.error)
    try:
        status = Path(item.path).stat()
    except OSError as error:
        return Entry(item.file, problem=error.strerror, key=item.key)
    stamp = f"{status.st_size} {status.st_mtime_ns}"
    return Entry(item.file, stamp, holds_video(item.path), None, item.is_archive(), item.in_folder, item.key)


class ObjectLocation(Location):
    """A prefix or an object in an object store. Its files are told apart by name, since a look costs a request."""

    def entries(self, on_skip: OnSkip) -> Iterator[Entry]:
        top = self.store.get_file_info(self.path)
        found = self._walk(self.path, on_skip) if top.type == fs.FileType.Directory else iter([self._entry(top)])
        yield next(found, Entry(self.name, problem="the folder holds no pictures"))
        yield from found

    def _walk(self, folder: str, on_skip: OnSkip) -> Iterator[Entry]:
        waiting = self._listing(folder)  # a stack, since folders can nest deeper than Python's calls
        while waiting:
            info = waiting.pop()
            entry, suffix = self._entry(info), PurePosixPath(info.base_name).suffix.lower()
            if is_litter(info.base_name):
                on_skip(str(entry.file), "system litter")
            elif info.type == fs.FileType.Directory:
                waiting += self._listing(info.path)
            elif cause := unsupported(info.base_name):
                yield entry._replace(problem=cause)
            elif entry.is_archive or suffix in ("", *SUFFIXES, *VIDEO_SUFFIXES):
                yield entry._replace(in_folder=True)
            else:
                on_skip(str(entry.file), "not a picture")

    def _listing(self, folder: str) -> list[fs.FileInfo]:
        """With the first name last."""
        return sorted(self.store.get_file_info(fs.FileSelector(folder)), key=lambda info: info.path, reverse=True)

    def _entry(self, info: fs.FileInfo) -> Entry:
        file = self.name + info.path.removeprefix(self.path)
        if info.type == fs.FileType.NotFound:
            return Entry(file, problem="No such file or directory")
        is_video, is_archive = (file.lower().endswith(suffixes) for suffixes in (VIDEO_SUFFIXES, ARCHIVE_SUFFIXES))
        return Entry(file, f"{info.size} {info.mtime_ns}", is_video, is_archive=is_archive)

    def _open(self, entry: Entry) -> IO[bytes]:
        return BufferedReader(self.store.open_input_file(self._path_of(str(entry.file))), 2**20)

    @contextmanager
    def on_disk(self, file: str) -> Iterator[str]:
        with TemporaryDirectory(prefix="howold-") as folder:
            copy = Path(folder, "copy" + PurePosixPath(file).suffix)
            with self.store.open_input_file(self._path_of(file)) as source:
                source.download(str(copy))
            yield str(copy)


def locate_inputs(sources: Inputs) -> list[Location]:
    """Returns a location for each path or URI that was named, and one for all other inputs."""
    given: Any = sources if is_collection(sources) else [sources]
    if not isinstance(given, list | tuple | FileList):
        return [Listed("listed inputs", fs.LocalFileSystem(), "", given)]

    def is_named(source: Any) -> bool:
        is_path = isinstance(source, str | os.PathLike) and Input(source).path
        return bool(is_path and (not isinstance(given, FileList) or "://" in os.fspath(source)))

    located = [locate(source) for source in given if is_named(source)]
    if not all(map(is_named, given)):
        located.append(Listed("listed inputs", fs.LocalFileSystem(), "", (one for one in given if not is_named(one))))
    return located


def locate(name: str | os.PathLike[str]) -> Location:
    name = os.fspath(name)
    if "://" not in name:
        return Location(name, fs.LocalFileSystem(), Path(name).absolute().as_posix())
    scheme = name.partition("://")[0]
    try:
        store, path = fs.FileSystem.from_uri(name)
    except ArrowException as error:  # its message would repeat any key in the URI
        raise HowoldError(f"cannot open that {scheme}:// address; give one such as s3://bucket/folder") from error
    path = path.rstrip("/")
    return ObjectLocation(f"{scheme}://{path}", store, path)  # named without the URI's keys and options
