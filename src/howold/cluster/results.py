"""The folder of results: a file for each part, which is either whole or absent."""

import json
import os
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import pyarrow as pa
from pyarrow import csv, fs, parquet

from howold.cluster.places import Place
from howold.errors import HowoldError
from howold.pipeline.csv_lines import csv_line, csv_row
from howold.pipeline.rows import Layout, Row, has_failed

FORMATS = ("parquet", "csv")
# Readers of a folder of Parquet pass over names that start with an underscore.
_JOB, _DRAFT, _OUTDATED = "_job.json", "_draft-", "_outdated"

_TYPES = {
    **dict.fromkeys(("file", "status", "message", "decision", "reason", "unread"), pa.string()),
    **dict.fromkeys(("face", "x", "y", "width", "height", "frames", "skipped_faces"), pa.int64()),
    **dict.fromkeys(("limit", "faces", "faces_over", "faces_under", "faces_undetermined"), pa.int64()),
    **dict.fromkeys(("distribution", "apparent_distribution"), pa.list_(pa.float64())),
    "first_frame_only": pa.bool_(),
}


@dataclass(frozen=True)
class Results:
    place: Place
    format: str
    layout: Layout

    def claim(self, job: dict[str, Any]) -> None:
        """Takes a new or empty folder, or one that holds the same job, so that rows of two jobs never mix."""
        text = json.dumps(job, indent=1, default=str)
        if self.is_claimed():
            with self.place.store.open_input_stream(self._path(_JOB)) as file:
                before, now = json.loads(file.read()), json.loads(text)
            if differing := sorted(key for key in before | now if before.get(key) != now.get(key)):
                raise HowoldError(
                    f"{self.place.name} holds the results of a job with another {', '.join(differing)}; "
                    "repeat that job, or give -o a new folder"
                )
        elif self.place.store.get_file_info(self.place.path).is_file or self._kept_names():
            raise HowoldError(f"{self.place.name} is in use; with --ray, give -o a new or empty folder")
        else:
            self.place.store.create_dir(self.place.path)
            self._save(_JOB, text.encode())

    def is_claimed(self) -> bool:
        return self._has(_JOB)

    def keep_only(self, parts: Iterable[str]) -> int:
        """Sets aside the parts whose inputs have changed, brings back those that fit again, and counts the former."""
        wanted, store = set(map(self._file, parts)), self.place.store
        outdated = {name for name in self._kept_names() if name.startswith("part-")} - wanted
        if outdated:
            store.create_dir(self._path(_OUTDATED))
        for name in outdated:
            store.move(self._path(name), self._path(_OUTDATED, name))
        for name in self._names(_OUTDATED) & wanted:
            store.move(self._path(_OUTDATED, name), self._path(name))
        return len(outdated)

    def remove_drafts(self) -> None:
        """And marks; a killed worker leaves both."""
        for name in self._names() - self._kept_names():
            self.place.store.delete_file(self._path(name))

    def mark(self, name: str) -> bool:
        """Leaves a mark that outlives the worker. Returns whether it was there already."""
        if not (marked := self._has(_DRAFT + name)):
            self.place.store.open_output_stream(self._path(_DRAFT + name)).close()
        return marked

    def unmark(self, name: str) -> None:
        with suppress(FileNotFoundError):
            self.place.store.delete_file(self._path(_DRAFT + name))

    def has(self, part: str) -> bool:
        return self._has(self._file(part))

    def write(self, part: str, rows: Iterable[Row]) -> None:
        if self.format == "csv":
            content = _utf8(csv_line(self.layout.columns) + "".join(map(csv_row, rows)))
        else:
            encoded = [{key: _utf8(v) if isinstance(v, str) else v for key, v in row.items()} for row in rows]
            parquet.write_table(pa.Table.from_pylist(encoded, self._schema()), buffer := pa.BufferOutputStream())
            content = buffer.getvalue().to_pybytes()
        self._save(self._file(part), content)

    def failures(self, part: str) -> int:
        """How many of its inputs could not be read or judged."""
        columns = ["file", "status"]
        with self.place.store.open_input_file(self._path(self._file(part))) as file:
            if self.format == "csv":
                as_text = csv.ConvertOptions(include_columns=columns, column_types={"file": pa.string()})
                table = csv.read_csv(file, None, csv.ParseOptions(newlines_in_values=True), as_text)
            else:
                table = parquet.ParquetFile(file).read(columns)
        return len({row["file"] for row in table.to_pylist() if has_failed(row)})

    def _schema(self) -> pa.Schema:
        """Stated, since a part with no face has nothing to infer it from."""
        types = _TYPES | {name: pa.string() for name in self.layout.columns if name.startswith("decision_")}
        return pa.schema([(column, types.get(column, pa.float64())) for column in self.layout.columns])

    def _save(self, name: str, content: bytes) -> None:
        draft = self._path(_DRAFT + os.urandom(8).hex())
        with self.place.store.open_output_stream(draft) as file:
            file.write(content)
        self.place.store.move(draft, self._path(name))

    def _file(self, part: str) -> str:
        return f"part-{part}{'-video' * self.layout.video}.{self.format}"  # a first video changes every part's columns

    def _has(self, name: str) -> bool:
        return self.place.store.get_file_info(self._path(name)).is_file

    def _names(self, *folder: str) -> set[str]:
        listing = self.place.store.get_file_info(fs.FileSelector(self._path(*folder), allow_not_found=True))
        return {info.base_name for info in listing}

    def _kept_names(self) -> set[str]:
        return {name for name in self._names() if not name.startswith(_DRAFT)}

    def _path(self, *names: str) -> str:
        return "/".join((self.place.path, *names))


def _utf8(text: str) -> bytes:
    return text.encode(errors="backslashreplace")  # a file's name need not be valid Unicode
