"""Reading a table as people save it: any usual encoding and separator, title and total rows, decimal commas."""

import csv
import io
import math
import os
import re
import unicodedata
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace
from functools import lru_cache, partial
from itertools import islice
from pathlib import Path
from typing import TypeVar

from howold.datasets import frames
from howold.datasets.names import fold
from howold.datasets.storage import DISK, Storage
from howold.errors import DataError, needs_extra
from howold.media.formats import SUFFIXES
from howold.media.sources import Source
from howold.progress import warn

TableLike = str | os.PathLike[str] | frames.Frame
"""A CSV, Excel or Parquet file, a data frame, or a list of dicts. `book.xlsx#NAME` is one sheet of a workbook."""

Value = TypeVar("Value")
Row = dict[str, str]
Columns = Mapping[str, Sequence[str]]
"""The name that the code uses for each column, with the headings that mean it, best first."""
Lines = list[tuple[int, list[str]]]
LineReader = Callable[[int | None], Lines]
"""Returns that many of a table's rows that are not blank, or all of them."""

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
KEY_HEADINGS = ("key", "image_id")
BIRTH_HEADINGS = ("date_of_birth", "dob", "d_o_b", "birth_date", "birthdate", "birthday", "date_born", "born", "birth")

_SEPARATORS = ",;\t|"
_HEADER_WITHIN = 30  # rows
_NOTHING = {"", "-", "na", "n/a", "#n/a", "nan", "none", "null"}
_NUMBER = re.compile(r"[-+]?(\d+([.,]\d*)?|[.,]\d+)(e[-+]?\d+)?", re.IGNORECASE)
_UNIT = re.compile(r"(?i)[(\[]?(in )?(years?|yrs?)[)\]]?")
_CONTROLS = re.compile(r"[\x00-\x1f\x7f-\x9f]+")
_SUMMARY_WORDS = (
    "(sub ?)?totals?|sum|average|avg|mean|median|"
    "summe|gesamt|(gesamt)?ergebnis|mittelwert|moyenne|somme|promedio|totale|totaal"
)
_SHORT_SUMMARY_WORDS = r"count|n|min(imum)?|max(imum)?|sd|st\.? ?dev|std|overall|all"
_SUMMARY_LABEL = re.compile(rf"(?i)((grand|overall) )?({_SUMMARY_WORDS})( ages?)?:?")
_LOOSE_SUMMARY_LABEL = re.compile(rf"(?i)(.* )?({_SUMMARY_WORDS})[.:]?( .*)?|({_SHORT_SUMMARY_WORDS})( ages?)?:?")
_MAX_LISTED_ERRORS = 10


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
    storage: Storage = DISK
    """Where the table and its pictures are."""

    @property
    def has_birth_dates(self) -> bool:
        return any(map(_is_birth_heading, self.columns))

    def each(self, read: Callable[[Row], Value]) -> list[Value]:
        """Returns `read` of every row. The rows for which it raises ValueError are reported together, by line."""
        values, errors = [], []
        for line, row in self.rows.items():
            try:
                values.append(read(row))
            except ValueError as error:
                errors.append(f"  line {line}: {error}")
        if errors:
            more = [f"  and {len(errors) - _MAX_LISTED_ERRORS} more"] if len(errors) > _MAX_LISTED_ERRORS else []
            raise DataError(
                "\n".join([f"{self.path} has rows that cannot be used:", *errors[:_MAX_LISTED_ERRORS], *more])
            )
        return values


def given(row: Row, column: str) -> str | None:
    """Returns the cell, unless it is one of the ways of writing that there is no value."""
    text = row.get(column, "")
    return None if text.casefold() in _NOTHING else text


def number(row: Row, column: str, low: float, high: float) -> float | None:
    """Returns the cell as a number. Ages never reach a thousand, so a comma is a decimal comma."""
    if (text := given(row, column)) is None:
        return None
    if not _NUMBER.fullmatch(text := text.replace("\uff0e", ".")):  # the point of full-width digits
        raise ValueError(f"{column} {text!r} is not a number")
    if not low <= (value := float(text.replace(",", "."))) <= high:
        raise ValueError(f"{column} {text} is not from {low:g} to {high:g}")
    return value


def read_table(
    source: TableLike, known: Columns, headless: Mapping[int, Sequence[str]] | None = None, storage: Storage = DISK
) -> Table:
    """Returns a table's rows of data. Its header is the first row that names a file column and another `known` one.

    `headless` gives the columns of a table that has no header, by their number.
    """
    return _without_summaries(_with_fullest_path(find_table(source, known, headless, storage)))


def find_table(
    source: TableLike, known: Columns, headless: Mapping[int, Sequence[str]] | None = None, storage: Storage = DISK
) -> Table:
    """Like `read_table`, but returns every row as it is written."""
    if not isinstance(source, str | os.PathLike):
        return table_from_columns(Path("the data frame"), frames.frame_columns(source), known)
    path = Path(source)
    file, sheet = split_sheet(path)
    if file.suffix.lower() == ".parquet" or DISK.files_in(file, (".parquet",)):
        return table_from_columns(path, frames.parquet_columns(path), known)
    if file.suffix.lower() in (".xls", ".xlsb", ".ods", ".numbers"):
        raise DataError(f"{path} is in a format that howold does not read; save it as .xlsx or CSV")
    is_workbook = file.suffix.lower() in (".xlsx", ".xlsm")
    readers = _sheets(file, storage.read(file), sheet) if is_workbook else _splittings(path, storage.read(file))
    found = {name: header for name, read in readers.items() if (header := _header(read(_HEADER_WITHIN), known))}
    found = found or {
        name: (-1, list(columns)) for name, read in readers.items() if (columns := _headless(read(1), headless or {}))
    }
    if not found:
        raise _no_header(path, known)
    names = [name for name, (index, _) in found.items() if readers[name](index + 2)[index + 1 :]] or list(found)[:1]
    if is_workbook and len(names) > 1:
        raise DataError(
            f"{path} has a table on {len(names)} sheets ({', '.join(names)}); name one, as in {path}#{names[0]}"
        )
    index, headings = found[names[0]]
    columns = _renamed(path, headings, known) if index >= 0 else headings
    return replace(_table(path, columns, headings, readers[names[0]](None)[index + 1 :]), storage=storage)


def split_sheet(path: Path) -> tuple[Path, str | None]:
    """Returns the file and the sheet that `book.xlsx#NAME` names. Any other path has no sheet."""
    match = re.fullmatch(r"(.+?\.xls[xm])#(.+)", path.name, re.IGNORECASE)
    return (path.with_name(match[1]), match[2]) if match and not path.exists() else (path, None)


def table_from_columns(path: Path, columns: frames.Columns, known: Columns) -> Table:
    """Pictures are named by the file column, or else by their own file names, or else by their row, from 0."""
    held = {heading(name): values for name, values in columns if frames.holds_pictures(values)}
    columns = [(heading(name), values) for name, values in columns if heading(name) not in held]
    pictures = next((held[name] for name in (*known["file"], *held) if name in held), [])
    if pictures and not any(name in known["file"] for name, _ in columns):
        names = [frames.picture_name(picture) for picture in pictures]
        is_named = all(names) and len(set(names)) == len(names)
        columns.append((known["file"][0], names if is_named else list(range(len(names)))))
    headings = [name for name, _ in columns]
    if not _header([(0, headings)], known):
        raise _no_header(path, known)
    rows = enumerate(zip(*(map(_cell_text, values) for _, values in columns), strict=True), start=1)
    table = _table(path, _renamed(path, headings, known), headings, _filled(rows, None))
    for line, row in table.rows.items():
        if (
            pictures
            and "file" in row
            and not (isinstance(own := frames.picture_in(pictures[line - 1]), str) and own == row["file"])
        ):
            kept = table.pictures.setdefault(row["file"].replace("\\", "/"), own)
            if isinstance(own, bytes) and own != kept:
                raise DataError(f"{path} has different pictures with the name {row['file']}")
    return table


def _headless(first: Lines, headless: Mapping[int, Sequence[str]]) -> Sequence[str] | None:
    for _, cells in first:
        # With commas between the cells, a third one could be the decimals of the second.
        split_number = len(cells) == 3 and cells[1].isdigit() and cells[2].isdigit()
        if len(cells) in headless and (_NUMBER.fullmatch(cells[1]) or not cells[1]) and not split_number:
            return headless[len(cells)]
    return None


def _is_birth_heading(name: str) -> bool:
    return re.sub(r"(_dd|_mm|_yyyy){3}$", "", name) in BIRTH_HEADINGS


def _without_summaries(table: Table) -> Table:
    """Leaves out rows such as "Total" and "Average", whose figures could pass for ages."""

    def names_picture(row: Row) -> bool:
        return any(cell.lower().endswith(SUFFIXES) for cell in row.values())

    # Where pictures have no suffix, "Max" may be one's name, and "mean" may be a model's.
    has_suffixes = any(row.get("file", "").lower().endswith(SUFFIXES) for row in table.rows.values())
    pattern, rows = _LOOSE_SUMMARY_LABEL if has_suffixes else _SUMMARY_LABEL, {}
    for line, row in table.rows.items():
        first = list(row.values())[:1] if has_suffixes or "file" not in row else []
        cells = [row.get("file", ""), *first]
        if not names_picture(row) and (label := next(filter(pattern.fullmatch, cells), None)):
            warn(f"Line {line} of {table.path} is a summary ({label}), and is left out.")
        else:
            rows[line] = row
    if not rows:
        raise DataError(f"{table.path} has a header but no rows")
    return replace(table, rows=rows)


def _cell_text(value: object) -> str:
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace")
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
    if table.pictures:
        return table
    for column in (name for name in table.columns if name != "file" and table.headings[name] in FILE_HEADINGS):
        rows = [row for row in table.rows.values() if "file" in row and column in row]
        pairs = [(row["file"], row[column].replace("\\", "/")) for row in rows]
        if pairs and all(f"/{path}".endswith(f"/{name}") for name, path in pairs):
            by_name, by_path = (table.storage.is_file(table.path.parent / text) for text in pairs[0])
            if by_path or not by_name:
                for row in rows:
                    row["file"] = row.pop(column)
                return replace(table, columns=[name for name in table.columns if name != column])
    return table


def _header(lines: Lines, known: Columns) -> tuple[int, list[str]] | None:
    others = {synonym for name, synonyms in known.items() if name != "file" for synonym in synonyms}
    for index, (_, cells) in enumerate(lines):
        headings = [heading(cell) for cell in cells]
        has_other = not others.isdisjoint(headings) or any(map(_is_birth_heading, headings))
        if has_other and not set(headings).isdisjoint(known["file"]):
            return index, headings
    return None


@lru_cache(maxsize=2**12)
def label_key(text: str) -> str:
    """Returns a form in which the spellings of one person or group, such as "Zoë" and "zoë.", are the same."""
    return unicodedata.normalize("NFKC", text).casefold().strip(" .")


def heading(text: str) -> str:
    """Returns a heading in its plain form, so that 'Real Age (years)' and 'real_age' are the same."""
    return re.sub(r"\W+", "_", re.sub(r"\((in )?(years?|yrs?|y)\)", "", text.casefold())).strip("_")


def _splittings(path: Path, content: bytes) -> dict[str, LineReader]:
    """Returns a reader for each separator that the text may have."""
    from charset_normalizer import from_bytes

    # A sample of one byte turns off the scoring, which misjudges short tables: the first encoding that fits wins.
    decoded = from_bytes(
        content,
        cp_isolation=["utf_8", "utf_16", "cp1252"],
        steps=1,
        chunk_size=1,
        threshold=math.inf,
        preemptive_behaviour=False,
    ).best()
    if decoded is None:
        raise DataError(f'{path} is not UTF-8, UTF-16 or Windows-1252 text; save it as "CSV UTF-8" or as .xlsx')
    text = str(decoded)

    def read(separator: str, count: int | None) -> Lines:
        reader = csv.reader(
            io.StringIO(text, newline=None), delimiter=separator, skipinitialspace=True, strict=count is None
        )
        try:
            return _filled(((reader.line_num, cells) for cells in reader), count)
        except csv.Error as error:
            raise DataError(f"{path}, line {reader.line_num}: {error}; is a quotation mark left open?") from error

    return {separator: partial(read, separator) for separator in _SEPARATORS}


def _sheets(path: Path, content: bytes, wanted: str | None) -> dict[str, LineReader]:
    with needs_extra("bench"):
        from openpyxl import load_workbook
    sheets = {}
    try:
        with closing(load_workbook(io.BytesIO(content), read_only=True, data_only=True)) as book:
            for sheet in book:
                sheet.reset_dimensions()  # some programs state too small a size, which would cut off rows
                rows = [list(map(_cell_text, row)) for row in sheet.values]
                width = max(map(len, rows), default=0)
                sheets[sheet.title] = [row + [""] * (width - len(row)) if any(row) else [] for row in rows]
    except Exception as error:  # a damaged workbook fails anywhere in the zip and XML readers
        raise DataError(f"cannot read {path} as a workbook: {error}") from error
    if not (names := [name for name in sheets if wanted is None or fold(name).strip() == fold(wanted).strip()]):
        raise DataError(f"{path} has no sheet named {wanted}; it has {', '.join(sheets)}")
    return {name: partial(_filled, list(enumerate(sheets[name], start=1))) for name in names}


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
        if heading(cells[0]) == headings[0] and list(map(heading, cells)) == headings:
            continue  # files that were joined repeat their header
        if cells == ["```"] or all(_UNIT.fullmatch(cell) for cell in cells if cell):
            continue  # the end of a table pasted from a chat, or a row of units
        if any(cells[len(columns) :]):
            raise DataError(
                f"{path}, line {line}: {len(cells)} cells under {len(columns)} columns; "
                "a value that holds the separator, such as a decimal comma, needs quotation marks"
            )
        rows[line] = {
            name: _CONTROLS.sub(" ", cell).strip() for name, cell in zip(columns, cells, strict=False) if name and cell
        }
    if not rows:
        raise DataError(f"{path} has a header but no rows")
    return Table(path, [name for name in columns if name], rows, dict(zip(columns, headings, strict=True)))
