"""The formats of a command's rows. Each can also read its own files, to tell them from anyone else's."""

import csv
import json
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from functools import lru_cache
from io import TextIOWrapper
from itertools import chain, islice
from typing import IO

from howold.pipeline.csv_lines import csv_line, csv_row
from howold.pipeline.rows import Layout, Row, row_from_text

Write = Callable[[Iterable[Row]], None]

_LEAST_SHARE = 0.75  # of the fixed columns, since a file from an earlier version lacks the newest


@dataclass(frozen=True)
class Columns:
    """A command's columns, one of which is `file`."""

    names: Sequence[str]
    """Those that this job writes."""
    possible: Sequence[str]
    """Those that it writes with every option on. A number in a name stands for any number."""
    fixed: Sequence[str]
    """Those that it writes with no option on."""
    failed: Callable[[Row], bool]
    """Whether a row, as read back from a file, says that its input could not be read or judged."""

    def check(self, found: Iterable[str]) -> None:
        """Raises ValueError unless the command could have written just these columns."""
        theirs, fixed = _without_numbers(tuple(found)), _without_numbers(tuple(self.fixed))
        if theirs - _without_numbers(tuple(self.possible)) or len(theirs & fixed) < _LEAST_SHARE * len(fixed):
            raise ValueError("these are not the command's columns")


@lru_cache
def _without_numbers(names: tuple[str, ...]) -> frozenset[str]:
    return frozenset(re.sub(r"\d[\d.]*", "N", name) for name in names)


class Format(ABC):
    def __init__(self, columns: Columns) -> None:
        self.columns = columns

    @abstractmethod
    def writer(self, file: IO[bytes]) -> AbstractContextManager[Write]:
        """Gives a function that writes rows. The file is valid once the block is left, even by an exception."""

    @abstractmethod
    def read(self, file: IO[bytes]) -> Iterator[Row]:
        """Raises ValueError at anything that the command would not have written."""


class Parquet(Format):
    def __init__(self, columns: Columns, layout: Layout) -> None:
        super().__init__(columns)
        self._layout = layout

    def writer(self, file: IO[bytes]) -> AbstractContextManager[Write]:
        from howold.pipeline.parquet_rows import parquet_writer

        return parquet_writer(file, self._layout)

    def read(self, file: IO[bytes]) -> Iterator[Row]:
        if file.read(4) != b"PAR1":  # first, since PyArrow may not be installed
            raise ValueError("this is not a Parquet file")
        from howold.pipeline.parquet_rows import read_parquet

        names, rows = read_parquet(file)
        self.columns.check(names)
        return rows


class TextFormat(Format):
    opening = separator = closing = ""

    @abstractmethod
    def line(self, row: Row) -> str: ...

    @abstractmethod
    def parse(self, lines: Iterator[str]) -> Iterator[Row]: ...

    def writer(self, file: IO[bytes]) -> AbstractContextManager[Write]:
        def emit(text: str) -> None:
            file.write(text.encode(errors="backslashreplace"))  # a file's name need not be valid Unicode
            file.flush()

        return self.text_writer(emit)

    @contextmanager
    def text_writer(self, emit: Callable[[str], None]) -> Iterator[Write]:
        separator = ""

        def write(rows: Iterable[Row]) -> None:
            nonlocal separator
            for row in rows:
                text, separator = separator + self.line(row), self.separator
                emit(text)

        emit(self.opening)
        try:
            yield write
        finally:
            emit(self.closing)

    def read(self, file: IO[bytes]) -> Iterator[Row]:
        with TextIOWrapper(file, "utf-8-sig", newline="") as lines:
            yield from self.parse(lines)

    def _under_header(self, lines: Iterator[list[str]]) -> Iterator[Row]:
        self.columns.check(header := next(lines, []))
        return (dict(zip(header, cells, strict=True)) for cells in lines if any(cells))


class JsonLines(TextFormat):
    def line(self, row: Row) -> str:
        return json.dumps(row, ensure_ascii=False) + "\n"

    def parse(self, lines: Iterator[str]) -> Iterator[Row]:
        for line in filter(str.strip, lines):
            row = json.loads(line)
            self.columns.check(row if isinstance(row, dict) else ())
            yield row


class Json(JsonLines):
    """An array of one row a line. Commas lead, so that every line is finished when it is written."""

    opening, separator, closing = "[\n", ",", "]\n"

    def parse(self, lines: Iterator[str]) -> Iterator[Row]:
        return super().parse(line.removeprefix(",") for line in lines if line.strip() not in ("[", "]"))


class Csv(TextFormat):
    def __init__(self, columns: Columns) -> None:
        super().__init__(columns)
        self.opening = csv_line(columns.names)

    def line(self, row: Row) -> str:
        return csv_row(row)

    def parse(self, lines: Iterator[str]) -> Iterator[Row]:
        try:
            yield from map(row_from_text, self._under_header(csv.reader(lines)))
        except csv.Error as error:
            raise ValueError(error) from error


class Table(TextFormat):
    """For people. No cell is empty, two spaces or more part them, and the last is the file with any remark."""

    def parse(self, lines: Iterator[str]) -> Iterator[Row]:
        header = [re.split(" {2,}", line.strip()) for line in islice(lines, 1)]
        count = sum(map(len, header))
        rows = (re.split(" {2,}", line.strip(), maxsplit=count - 1) for line in lines)
        return (
            row | {"file": row.get("file", "").partition("  (")[0]} for row in self._under_header(chain(header, rows))
        )
