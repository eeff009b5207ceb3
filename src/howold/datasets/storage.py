"""Where a data set's files are: on disk, or in an archive that is read as if it were a folder."""

import os
import posixpath
import threading
from collections import defaultdict
from collections.abc import Collection, Sequence
from contextlib import suppress
from functools import cached_property, partial
from pathlib import Path

from howold.datasets.names import MEMBER_SEPARATOR, NameMatcher, split_path
from howold.errors import DataError, PictureError
from howold.media.archives import Member, index_archive, peek
from howold.media.folders import walk
from howold.media.formats import SUFFIXES, archive_kind, ignore_skip, is_litter
from howold.media.members import MAX_BYTES, reading_archive
from howold.progress import note

TABLE_SUFFIXES = (".csv", ".tsv", ".xlsx", ".xlsm")


class Storage:
    """The files on disk."""

    def names_in(self, folder: Path) -> Collection[str]:
        with suppress(OSError, ValueError):
            return os.listdir(folder)  # noqa: PTH208
        return ()

    def is_file(self, path: Path) -> bool:
        return os.path.isfile(path)  # noqa: PTH113 (Path.is_file raises on names that cannot exist)

    def is_folder(self, path: Path) -> bool:
        return os.path.isdir(path)  # noqa: PTH112

    def read(self, path: Path) -> bytes:
        try:
            return path.read_bytes()
        except OSError as error:
            raise DataError(f"cannot read {path}: {error.strerror}") from error

    def picture_names(self, folder: Path) -> list[str]:
        """Returns the pictures at any depth, relative to `folder`."""
        paths = walk(os.fspath(folder), ignore_skip, videos=False)
        return [Path(path).relative_to(folder).as_posix() for path in paths if isinstance(path, str)]

    def files_in(self, folder: Path, suffixes: tuple[str, ...]) -> list[Path]:
        """Returns the files that have one of the suffixes, without the lock files of open workbooks."""
        names = (name for name in self.names_in(folder) if name.lower().endswith(suffixes))
        paths = (folder / name for name in names if not is_litter(name) and not name.startswith("~$"))
        return sorted(filter(self.is_file, paths))


DISK = Storage()


class Archive(Storage):
    """The pictures and tables in one archive. The file `a/1.jpg` in `data.zip` has the path `data.zip/a/1.jpg`."""

    def __init__(self, path: Path) -> None:
        self.path, others = path, list[str]()
        members = index_archive(path, lambda file, _: others.append(file.removeprefix(f"{path}{MEMBER_SEPARATOR}")))
        if broken := next((member for member in members if not member.name), None):
            raise DataError(f"cannot read {path}: {broken.error}")
        self.members = [m for m in members if not m.error or m.fields or m.name.lower().endswith(SUFFIXES)]
        """Its pictures, including the unreadable ones."""
        self._pictures = {self._path_of(member.name): member for member in self.members}
        captions = {f"{member.key}.txt" for member in self.members}
        self._tables = {
            name
            for name in (*others, *(member.name for member in members if member.error))
            if name.lower().endswith((*TABLE_SUFFIXES, ".txt"))
            and name not in captions
            and not any(map(is_litter, name.split("/")))
        }

    @property
    def has_tables(self) -> bool:
        return any(name.lower().endswith(TABLE_SUFFIXES) for name in self._tables)

    def picture(self, path: Path) -> Member | None:
        return self._pictures.get(_normal(path))

    def names_in(self, folder: Path) -> Collection[str]:
        return self._tree.get(_normal(folder), ())

    def is_file(self, path: Path) -> bool:
        return (normal := _normal(path)) in self._pictures or normal in self._table_paths

    def is_folder(self, path: Path) -> bool:
        return _normal(path) in self._tree

    def read(self, path: Path) -> bytes:
        if (content := self._table_contents.get(_normal(path))) is None:
            raise DataError(f"{path} is not a table")
        return content

    def picture_names(self, folder: Path) -> list[str]:
        prefix = f"{_normal(folder)}/"
        return sorted((p.removeprefix(prefix) for p in self._pictures if p.startswith(prefix)), key=split_path)

    def _path_of(self, name: str) -> str:
        return posixpath.normpath(f"{self._root}/{name}")

    @cached_property
    def _root(self) -> str:
        return _normal(self.path)

    @cached_property
    def _table_paths(self) -> set[str]:
        return set(map(self._path_of, self._tables))

    @cached_property
    def _tree(self) -> dict[str, set[str]]:
        tree = defaultdict(set)
        for path in (*self._pictures, *self._table_paths):
            while path.startswith(f"{self._root}/"):
                path, _, name = path.rpartition("/")
                tree[path].add(name)
        return dict(tree)

    @cached_property
    def _table_contents(self) -> dict[str, bytes]:
        """Read in one pass, since a compressed tar can only be read from its start."""
        from howold.media.tar_files import tar_entries
        from howold.media.zip_files import zip_entries

        contents, total = {}, 0
        try:
            with reading_archive(), self.path.open("rb") as file:
                start = peek(file)
                files = (
                    ((entry.name, entry.size, partial(entry.read, file)) for entry in zip_entries(file))
                    if archive_kind(start, self.path.name) == "zip"
                    else ((info.name, info.size, read) for info, read in tar_entries(file, start))
                )
                for name, size, read in files:
                    if (path := self._path_of(name)) in self._table_paths:
                        if (total := total + size) > MAX_BYTES:
                            raise PictureError(f"its tables unpack to more than {MAX_BYTES // 2**20} MiB")
                        contents[path] = read()
        except PictureError as error:
            raise DataError(f"cannot read {self.path}: {error}") from error
        return contents


class ArchivedPictures:
    """Finds a data set's pictures in some archives, which are not opened until a picture is needed."""

    def __init__(self, archives: Sequence[Path | Archive]) -> None:
        self.paths = [(archive.path if isinstance(archive, Archive) else archive).absolute() for archive in archives]
        self._archives = list(archives)
        self._lock = threading.Lock()

    def __reduce__(self) -> tuple[type, tuple[list[Path]]]:
        return ArchivedPictures, (self.paths,)

    def find(self, folder: Path, name: str) -> Member | None:
        """Returns the picture at `folder / name` or, for a table beside the archives, the one with that name or key."""
        path = folder / name.replace(MEMBER_SEPARATOR, "/", 1)
        with self._lock:
            archive = next(filter(None, map(self._opened.get, map(_normal, path.parents))), None)
            if archive:
                return archive.picture(path)
            members, matchers = self._by_name
        found = next(filter(None, (matcher.find(name) for matcher in matchers)), [])
        if len(found) > 1:
            raise DataError(f"{name} could be {members[found[0]]} or {members[found[1]]}; give more of its path")
        return members[found[0]] if found else None

    @cached_property
    def _opened(self) -> dict[str, Archive]:
        opened = []
        for archive in self._archives:
            if not isinstance(archive, Archive):
                note(f"Looking for the pictures in {archive}.")
            try:
                opened.append(archive if isinstance(archive, Archive) else Archive(archive))
            except DataError as error:  # it may be unrelated, and pictures that are not found are reported anyway
                note(f"Skipped: {error}")
        return {_normal(archive.path): archive for archive in opened}

    @cached_property
    def _by_name(self) -> tuple[list[Member], list[NameMatcher]]:
        members = [member for archive in self._opened.values() for member in archive.members]
        return members, [NameMatcher(list(map(own_name, members))), NameMatcher([str(m.key) for m in members])]


def own_name(member: Member) -> str:
    """Returns the name that a picture has outside its archive. For a Parquet row that is its key."""
    return str(member.key) if is_parquet_row(member.file) else member.name


def is_parquet_row(file: str) -> bool:
    archive, separator, name = file.rpartition(MEMBER_SEPARATOR)
    return bool(separator) and name.partition("/")[0].isdigit() and archive_kind(b"", archive) not in ("tar", "zip")


def _normal(path: Path) -> str:
    return os.path.abspath(path).replace(os.sep, "/")  # noqa: PTH100 (links must stay, or shards lose their names)
