"""The folder of results: a file for each part, which is either whole or absent."""

import csv
import json
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from io import TextIOWrapper
from itertools import groupby
from typing import IO, Any

from pyarrow import fs

from howold.cluster.storage import Location
from howold.errors import HowoldError
from howold.pipeline.csv_lines import csv_line, csv_row
from howold.pipeline.parquet_rows import parquet_writer, read_parquet
from howold.pipeline.rows import Layout, Row, has_failed, row_from_text

FORMATS = ("parquet", "csv")
# Readers of a folder of Parquet pass over names that start with an underscore.
_JOB, _DRAFT, _OUTDATED = "_job.json", "_draft-", "_outdated"


@dataclass(frozen=True)
class PartFolder:
    location: Location
    format: str
    layout: Layout

    def claim(self, job: dict[str, Any]) -> None:
        """Takes a new or empty folder, or one that holds the same job, so that rows of two jobs never mix."""
        text = json.dumps(job, indent=1, default=str)
        if self.is_claimed():
            with self.location.store.open_input_stream(self._path(_JOB)) as file:
                before, now = json.loads(file.read()), json.loads(text)
            if differing := sorted(key for key in before | now if before.get(key) != now.get(key)):
                raise HowoldError(
                    f"{self.location.name} holds the results of a job with another {', '.join(differing)}; "
                    "repeat that job, or give -o a new folder"
                )
        elif self.location.store.get_file_info(self.location.path).is_file or self._kept_names():
            raise HowoldError(f"{self.location.name} is in use; with --ray, give -o a new or empty folder")
        else:
            self.location.store.create_dir(self.location.path)
            with self._saving(_JOB) as file:
                file.write(text.encode())

    def is_claimed(self) -> bool:
        return self._has(_JOB)

    def keep_only(self, parts: Iterable[str]) -> int:
        """Sets aside the parts whose inputs have changed, brings back those that fit again, and counts the former."""
        wanted, store = set(map(self._file, parts)), self.location.store
        outdated = {name for name in self._kept_names() if name.startswith("part-")} - wanted
        if outdated:
            store.create_dir(self._path(_OUTDATED))
        for name in outdated:
            store.move(self._path(name), self._path(_OUTDATED, name))
        for name in self._names(_OUTDATED) & wanted:
            store.move(self._path(_OUTDATED, name), self._path(name))
        return len(outdated)

    def remove_drafts(self) -> None:
        """Deletes the temporary and marker files that a killed worker left."""
        for name in self._names() - self._kept_names():
            self.location.store.delete_file(self._path(name))

    def mark(self, name: str) -> bool:
        """Leaves a mark that outlives the worker. Returns whether it was there already."""
        if not (marked := self._has(_DRAFT + name)):
            self.location.store.open_output_stream(self._path(_DRAFT + name)).close()
        return marked

    def unmark(self, name: str) -> None:
        with suppress(FileNotFoundError):
            self.location.store.delete_file(self._path(_DRAFT + name))

    def has(self, part: str) -> bool:
        return self._has(self._file(part))

    def write(self, part: str, rows: Iterable[Row]) -> None:
        with self._saving(self._file(part)) as file:
            if self.format == "csv":
                file.write(_utf8(csv_line(self.layout.columns)))
                for row in rows:
                    file.write(_utf8(csv_row(row)))
            else:
                with parquet_writer(file, self.layout) as write:
                    write(rows)

    def rows(self, part: str) -> Iterator[Row]:
        with self.location.store.open_input_file(self._path(self._file(part))) as file:
            if self.format == "csv":
                yield from map(row_from_text, csv.DictReader(TextIOWrapper(file, "utf-8", newline="")))
            else:
                yield from read_parquet(file)[1]

    def counts(self, part: str) -> dict[str, int]:
        """Returns how many inputs it has, how many could not be read or judged, and how many passed a check."""
        counts = {"inputs": 0, "failures": 0, "passed": 0}
        # A check has one row for each input, and an estimate has its faces in a run.
        for _, group in groupby(self.rows(part), lambda r: object() if "decision" in r else (r["file"], r.get("key"))):
            rows = list(group)
            counts["inputs"] += 1
            counts["failures"] += any(map(has_failed, rows))
            counts["passed"] += rows[0].get("decision") == "over"
        return counts

    @contextmanager
    def _saving(self, name: str) -> Iterator[IO[bytes]]:
        draft = self._path(_DRAFT + os.urandom(8).hex())
        with self.location.store.open_output_stream(draft, buffer_size=2**16) as file:
            yield file
        self.location.store.move(draft, self._path(name))

    def _file(self, part: str) -> str:
        """The first video or key among the inputs changes the columns of every part, and so its name."""
        marks = "-video" * ("first_seen" in self.layout.columns) + "-keys" * self.layout.keys
        return f"part-{part}{marks}.{self.format}"

    def _has(self, name: str) -> bool:
        return self.location.store.get_file_info(self._path(name)).is_file

    def _names(self, *folder: str) -> set[str]:
        listing = self.location.store.get_file_info(fs.FileSelector(self._path(*folder), allow_not_found=True))
        return {info.base_name for info in listing}

    def _kept_names(self) -> set[str]:
        return {name for name in self._names() if not name.startswith(_DRAFT)}

    def _path(self, *names: str) -> str:
        return "/".join((self.location.path, *names))


def _utf8(text: str) -> bytes:
    return text.encode(errors="backslashreplace")  # a file's name need not be valid Unicode
