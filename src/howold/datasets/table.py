"""Reading a table as people save it: any usual separator, title and blank rows, decimal commas, any letter case."""

import csv
import io
import math
import os
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import islice
from pathlib import Path
from typing import TypeVar

from howold.datasets import frames
from howold.errors import DataError, needs_extra
from howold.media.sources import Source

TableLike = str | os.PathLike[str] | frames.Frame
Value = TypeVar("Value")
Row = dict[str, str]
Columns = Mapping[str, Sequence[str]]
"""Our name for each column, with the headings that mean it, best first."""
Lines = list[tuple[int, list[str]]]
Reading = Callable[[int | None], Lines]
"""Gives that many of a table's rows that are not blank, or all of them."""

FILE_HEADINGS = (
    "file",
    "filename",
    "file_name",
    "path",
    "image",
    "image_name",
    "image_path",
    "picture",
    "photo",
    "img",
)
SUFFIXES = (".csv", ".tsv", ".xlsx")

_SEPARATORS = ",;\t|"
_HEADER_WITHIN = 30  # rows
_NOTHING = {"", "-", "na", "n/a", "#n/a", "nan", "none", "null"}
_NUMBER = re.compile(r"[-+]?(\d+([.,]\d*)?|[.,]\d+)(e[-+]?\d+)?", re.IGNORECASE)
_CONTROLS = re.compile(r"[\x00-\x1f\x7f-\x9f]+")
_NAMED_FAULTS = 10


class NoHeaderError(DataError):
    """The file is not a table of the kind that was wanted."""


@dataclass(frozen=True)
class Table:
    path: Path
    """For a table in memory, a name for messages; its parent is the current folder."""
    columns: list[str]
    rows: dict[int, Row]
    """By line number, without empty cells."""
    headings: dict[str, str] = field(default_factory=dict)
    """What the file calls each column."""
    pictures: dict[str, Source] = field(default_factory=dict)
    """By name, the pictures that the table itself holds."""

    def each(self, read: Callable[[Row], Value]) -> list[Value]:
        """`read` of every row. The rows for which it raises ValueError are reported together, by line."""
        values, faults = [], []
        for line, row in self.rows.items():
            try:
                values.append(read(row))
            except ValueError as error:
                faults.append(f"  line {line}: {error}")
        if faults:
            more = [f"  and {len(faults) - _NAMED_FAULTS} more"] if len(faults) > _NAMED_FAULTS else []
            raise DataError("\n".join([f"{self.path} has rows that cannot be used:", *faults[:_NAMED_FAULTS], *more]))
        return values


def given(row: Row, column: str) -> str | None:
    """The cell, unless it is one of the ways of writing that there is no value."""
    text = row.get(column, "")
    return None if text.casefold() in _NOTHING else text


def number(row: Row, column: str, low: float, high: float) -> float | None:
    """Ages never reach a thousand, so a comma in one is a decimal comma."""
    if (text := given(row, column)) is None:
        return None
    if not _NUMBER.fullmatch(text):
        raise ValueError(f"{column} {text!r} is not a number")
    if not low <= (value := float(text.replace(",", "."))) <= high:
        raise ValueError(f"{column} {text} is not from {low:g} to {high:g}")
    return value


def read_table(source: TableLike, known: Columns, headless: Mapping[int, Sequence[str]] | None = None) -> Table:
    """The header is the first row that names a file column and another that is `known`.

    `headless` gives the columns of a table that has no header, by their number.
    """
    if not isinstance(source, str | os.PathLike):
        return _from_columns(Path("the data frame"), frames.frame_columns(source), known)
    path = Path(source)
    is_workbook = path.suffix.lower() == ".xlsx"
    readings = _sheets(path) if is_workbook else _splittings(path)
    found = [(read, header) for read in readings if (header := _header(read(_HEADER_WITHIN), known))]
    if is_workbook and len(found) > 1:
        raise DataError(f"{path} has a table on {len(found)} sheets; save the one that you mean on its own")
    if found:
        read, (index, headings) = found[0]
        return _with_fullest_path(_table(path, _renamed(path, headings, known), headings, read(None)[index + 1 :]))
    for read in readings:
        for _, cells in read(1):
            columns = (headless or {}).get(len(cells))
            # With commas between the cells, a third one could be the decimals of the second.
            split_number = len(cells) == 3 and cells[1].isdigit() and cells[2].isdigit()
            if columns and (_NUMBER.fullmatch(cells[1]) or not cells[1]) and not split_number:
                return _table(path, list(columns), list(columns), read(None))
    raise _no_header(path, known)


def _from_columns(path: Path, columns: frames.Columns, known: Columns) -> Table:
    """Pictures are named by the file column, or else by their own file names, or else by their row, from 0."""
    held = [(heading(name), values) for name, values in columns if frames.holds_pictures(values)]
    columns = [(heading(name), values) for name, values in columns if not frames.holds_pictures(values)]
    pictures = next((values for name, values in held if name in known["file"]), held[0][1] if held else [])
    if pictures and not any(name in known["file"] for name, _ in columns):
        names = [frames.picture_name(picture) for picture in pictures]
        is_named = all(names) and len(set(names)) == len(names)
        columns.append((known["file"][0], names if is_named else list(range(len(names)))))
    headings = [name for name, _ in columns]
    if not _header([(0, headings)], known):
        raise _no_header(path, known)
    rows = enumerate(zip(*(map(_cell_text, values) for _, values in columns), strict=True), start=1)
    table = _with_fullest_path(_table(path, _renamed(path, headings, known), headings, _filled(rows, None)))
    named = {row["file"]: line for line, row in table.rows.items() if pictures and "file" in row}
    return replace(table, pictures={n.replace("\\", "/"): frames.picture_in(pictures[i - 1]) for n, i in named.items()})


def _cell_text(value: object) -> str:
    if isinstance(value, float):  # a column of whole numbers turns to floats when one is missing
        return "" if math.isnan(value) else str(value).removesuffix(".0")
    return "" if value is None else str(value)


def _no_header(path: Path, known: Columns) -> NoHeaderError:
    return NoHeaderError(
        f"{path} has no header with a column for the file ({', '.join(known['file'][:5])}) "
        f"and one for the age in years ({', '.join(known['age'])})"
    )


def _with_fullest_path(table: Table) -> Table:
    """Where one column has a picture's name and another its path, takes the path, unless only the name leads to it."""
    for column in (name for name in table.columns if name != "file" and table.headings[name] in FILE_HEADINGS):
        rows = [row for row in table.rows.values() if "file" in row and column in row]
        pairs = [(row["file"], row[column].replace("\\", "/")) for row in rows]
        if pairs and all(f"/{path}".endswith(f"/{name}") for name, path in pairs):
            by_name, by_path = (os.path.exists(table.path.parent / text) for text in pairs[0])  # noqa: PTH110
            if by_path or not by_name:
                for row in rows:
                    row["file"] = row.pop(column)
                return replace(table, columns=[name for name in table.columns if name != column])
    return table


def _header(lines: Lines, known: Columns) -> tuple[int, list[str]] | None:
    others = {synonym for name, synonyms in known.items() if name != "file" for synonym in synonyms}
    for index, (_, cells) in enumerate(lines):
        headings = [heading(cell) for cell in cells]
        if not set(headings).isdisjoint(known["file"]) and not others.isdisjoint(headings):
            return index, headings
    return None


def heading(text: str) -> str:
    """'Real Age (years)' and 'real_age' are one heading."""
    return re.sub(r"\W+", "_", re.sub(r"\((in )?(years?|yrs?|y)\)", "", text.casefold())).strip("_")


def _splittings(path: Path) -> list[Reading]:
    try:
        text = path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise DataError(f"cannot read {path}: {error.strerror}") from error
    except UnicodeDecodeError as error:
        raise DataError(f'{path} is not UTF-8 text; save it as "CSV UTF-8" or as .xlsx') from error

    def read(separator: str, count: int | None) -> Lines:
        reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True, strict=count is None)
        try:
            return _filled(((reader.line_num, cells) for cells in reader), count)
        except csv.Error as error:
            raise DataError(f"{path}, line {reader.line_num}: {error}; is a quotation mark left open?") from error

    return [partial(read, separator) for separator in _SEPARATORS]


def _sheets(path: Path) -> list[Reading]:
    with needs_extra("bench"):
        from openpyxl import load_workbook
    try:
        with closing(load_workbook(path, read_only=True, data_only=True)) as book:
            sheets = [[["" if cell is None else str(cell) for cell in row] for row in sheet.values] for sheet in book]
    except Exception as error:  # a damaged workbook fails anywhere in the zip and XML readers
        raise DataError(f"cannot read {path} as a workbook: {error}") from error
    return [partial(_filled, list(enumerate(rows, start=1))) for rows in sheets]


def _filled(lines: Iterable[tuple[int, Sequence[str]]], count: int | None) -> Lines:
    stripped = ((line, [cell.strip() for cell in cells]) for line, cells in lines)
    return list(islice(((line, cells) for line, cells in stripped if any(cells)), count))


def _renamed(path: Path, headings: list[str], known: Columns) -> list[str]:
    if twice := sorted({name for name in headings if name and headings.count(name) > 1}):
        raise DataError(f"{path} has more than one column named {', '.join(twice)}")
    ours = {}
    for name, synonyms in known.items():
        if theirs := next((s for s in synonyms if s in headings and s not in ours), None):
            ours[theirs] = name
    # A heading that lost its meaning to a better one must not keep our name.
    return [ours.get(name, f"{name}_column" if name in ours.values() else name) for name in headings]


def _table(path: Path, columns: list[str], headings: list[str], lines: Lines) -> Table:
    rows = {}
    for line, cells in lines:
        if any(cells[len(columns) :]):
            raise DataError(
                f"{path}, line {line}: {len(cells)} cells under {len(columns)} columns; "
                "a value that holds the separator, such as a decimal comma, needs quotation marks"
            )
        rows[line] = {
            name: _CONTROLS.sub(" ", cell) for name, cell in zip(columns, cells, strict=False) if name and cell
        }
    if not rows:
        raise DataError(f"{path} has a header but no rows")
    return Table(path, [name for name in columns if name], rows, dict(zip(columns, headings, strict=True)))
