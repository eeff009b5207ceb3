"""Finding the files that a table names."""

import posixpath
from collections import defaultdict
from collections.abc import Collection
from pathlib import Path

from howold.datasets.names import common_folders, fold, is_absolute, split_path
from howold.datasets.storage import DISK, Storage


class FileFinder:
    """Allows for another letter case or Unicode form, and for absolute paths from another machine."""

    def __init__(self, folder: Path, names: Collection[str], storage: Storage = DISK) -> None:
        self._folder, self._storage = folder, storage
        self._listings: dict[Path, dict[str, list[str]]] = {}
        by_drive = defaultdict(list)
        for name in filter(is_absolute, names):
            by_drive[_drive(name)].append(name)
        self._root_depths = {drive: self._root_depth(paths) for drive, paths in by_drive.items()}

    def find(self, name: str) -> str | None:
        """Returns the name as the file has it, or None if there is none. Raises ValueError if several files match."""
        found = self._matches(name, self._root_depths.get(_drive(name), 0) if is_absolute(name) else 0)
        if len(found) > 1:
            raise ValueError(f"{name} could be {' or '.join(found)}; spell it exactly as the file is named")
        return found[0] if found else None

    def path(self, name: str) -> Path:
        """Returns the file's path or, if there is no such file, the path as it was written."""
        return self._folder / (self.find(name) or name.replace("\\", "/"))

    def _root_depth(self, names: list[str]) -> int:
        """Returns how many folders to drop. It is the same for all rows, so a missing file never takes another's."""
        depths = range(len(common_folders(names)) + 1)
        return next((depth for depth in depths if any(self._matches(name, depth) for name in names)), 0)

    def _matches(self, name: str, depth: int) -> list[str]:
        exact = "/".join(split_path(name)[depth:]) if depth else name.replace("\\", "/")
        if self._storage.is_file(self._folder / exact):
            return [exact]
        found = ["/" if exact.startswith("/") else ""]
        for part in split_path(exact):
            found = [posixpath.join(start, end) for start in found for end in self._spellings(start, part)]
        return [path for path in found if self._storage.is_file(self._folder / path)]

    def _spellings(self, subfolder: str, part: str) -> list[str]:
        if (folder := self._folder / subfolder) not in self._listings:
            self._listings[folder] = defaultdict(list, {"..": [".."]})
            for name in sorted(self._storage.names_in(folder)):
                self._listings[folder][fold(name)].append(name)
        return self._listings[folder].get(fold(part), [])


def _drive(name: str) -> str:
    return fold("".join(split_path(name)[:1]))
