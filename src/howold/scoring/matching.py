"""Finding the labelled picture that a row of predictions is about."""

import os
from collections.abc import Sequence

from howold.datasets import DataSet
from howold.datasets.names import MEMBER_SEPARATOR, NameMatcher, common_folders, is_absolute, split_path
from howold.datasets.splits import split_named
from howold.datasets.storage import is_parquet_row
from howold.datasets.table import Row


class RowMatcher:
    """Matches the rows of one table to a data set's samples, by their place in an archive or else by name or key."""

    def __init__(self, dataset: DataSet, rows: Sequence[Row]) -> None:
        names = [sample.key or sample.name for sample in dataset.samples]
        in_archives = any(MEMBER_SEPARATOR in sample.name for sample in dataset.samples)
        self._by_place = NameMatcher([sample.name for sample in dataset.samples]) if in_archives else None
        self._by_name = NameMatcher(names)
        self.ignored_folders = 0
        """How many of the folders that all labels share were ignored, because the paths are from another machine."""
        files = [row["file"] for row in rows if "file" in row]
        for depth in range(1, _folders_to_ignore(names, files) + 1):
            if any(map(self._matches, rows)):
                break
            self._by_name = NameMatcher(["/".join(split_path(name)[depth:]) for name in names])
            self.ignored_folders = depth

    def find(self, row: Row) -> int | None:
        """Returns the index of the row's sample, or None. Raises ValueError if several samples match."""
        if len(found := self._matches(row)) > 1:
            raise ValueError(f"{row['file']} could be any of {len(found)} labelled pictures; give more of its path")
        return found[0] if found else None

    def _matches(self, row: Row) -> list[int]:
        file = row.get("file", "")
        if self._by_place and MEMBER_SEPARATOR in file:
            return self._by_place.find(file)
        return self._by_name.find(row.get("key", file) if is_parquet_row(file) else file)


def _folders_to_ignore(labels: list[str], files: list[str]) -> int:
    """Returns how many of the labels' first folders may differ from the predictions'. Two splits never match."""
    if not files or not any(is_absolute(name) and not _is_here(name) for name in (labels[0], files[0])):
        return 0
    shared, theirs = common_folders(labels), common_folders(files)
    splits = [next(filter(None, map(split_named, folders[-2:][::-1])), None) for folders in (shared, theirs)]
    return 0 if all(splits) and splits[0] != splits[1] else len(shared)


def _is_here(name: str) -> bool:
    return os.path.exists(name.partition(MEMBER_SEPARATOR)[0])  # noqa: PTH110 (never raises)
