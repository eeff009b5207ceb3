"""Files and folders by path or URI, as every node of a cluster can reach them."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from tempfile import TemporaryDirectory
from typing import NamedTuple

from pyarrow import ArrowException, fs

from howold.errors import HowoldError
from howold.media.folders import OnSkip, Unreadable, expand, is_litter, path_of
from howold.media.formats import SUFFIXES, VIDEO_SUFFIXES, is_video, unsupported


class Entry(NamedTuple):
    """One input."""

    file: str
    """As its rows name it."""
    stamp: str = ""
    """Changes when the file does."""
    is_video: bool = False
    problem: str | None = None


@dataclass(frozen=True)
class Place:
    """A path on a disk that the nodes share."""

    name: str
    store: fs.FileSystem
    path: str
    """Within the store."""

    def exists(self) -> bool:
        return self.store.get_file_info(self.path).type != fs.FileType.NotFound

    def entries(self, on_skip: OnSkip) -> Iterator[Entry]:
        for found in expand(self.name, on_skip, videos=True):
            if isinstance(found, Unreadable):
                yield Entry(str(found.path), problem=found.cause)
                continue
            file = str(path_of(found))
            try:
                status = Path(file).stat()
            except OSError as error:
                yield Entry(file, problem=error.strerror)
            else:
                yield Entry(file, f"{status.st_size} {status.st_mtime_ns}", is_video(file))

    @contextmanager
    def on_disk(self, file: str) -> Iterator[str]:
        """A path at which a worker can read that entry, whatever its working folder."""
        yield self.path + file.removeprefix(self.name.rstrip("/" + os.sep))


class ObjectPlace(Place):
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
                on_skip(entry.file, "system litter")
            elif info.type == fs.FileType.Directory:
                waiting += self._listing(info.path)
            elif cause := unsupported(info.base_name):
                yield entry._replace(problem=cause)
            elif suffix in ("", *SUFFIXES, *VIDEO_SUFFIXES):
                yield entry
            else:
                on_skip(entry.file, "not a picture")

    def _listing(self, folder: str) -> list[fs.FileInfo]:
        """With the first name last."""
        return sorted(self.store.get_file_info(fs.FileSelector(folder)), key=lambda info: info.path, reverse=True)

    def _entry(self, info: fs.FileInfo) -> Entry:
        file = self.name + info.path.removeprefix(self.path)
        if info.type == fs.FileType.NotFound:
            return Entry(file, problem="No such file or directory")
        return Entry(file, f"{info.size} {info.mtime_ns}", file.lower().endswith(VIDEO_SUFFIXES))

    @contextmanager
    def on_disk(self, file: str) -> Iterator[str]:
        with TemporaryDirectory(prefix="howold-") as folder:
            copy = Path(folder, "copy" + PurePosixPath(file).suffix)
            with self.store.open_input_file(self.path + file.removeprefix(self.name)) as source:
                source.download(str(copy))
            yield str(copy)


def place(name: str | os.PathLike[str]) -> Place:
    name = os.fspath(name)
    if "://" not in name:
        return Place(name, fs.LocalFileSystem(), Path(name).absolute().as_posix())
    scheme = name.partition("://")[0]
    try:
        store, path = fs.FileSystem.from_uri(name)
    except ArrowException as error:  # its message would repeat any key in the URI
        raise HowoldError(f"cannot open that {scheme}:// address; give one such as s3://bucket/folder") from error
    path = path.rstrip("/")
    return ObjectPlace(f"{scheme}://{path}", store, path)  # named without the URI's keys and options
