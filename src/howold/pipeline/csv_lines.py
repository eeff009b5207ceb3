"""Writing CSV that a spreadsheet will not run as a formula. Every CSV that howold writes is escaped here."""

import csv
import io
import json
from collections.abc import Iterable, Mapping
from typing import Any

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r", "\n")


def escape_cell(value: Any, *, is_path: bool = False) -> Any:
    """Puts `'` before text that a spreadsheet would run, or `./` before such a path, which names the same file."""
    if isinstance(value, str) and value.lstrip(" ").startswith(_FORMULA_STARTS):
        return ("./" if is_path else "'") + value
    return value


def csv_row(row: Mapping[str, Any]) -> str:
    """Returns a record as one escaped line. Its `file` column is a path, and booleans and lists become JSON."""
    cells = (escape_cell(cell, is_path=column == "file") for column, cell in row.items())
    return csv_line(json.dumps(cell) if isinstance(cell, bool | list) else cell for cell in cells)


def csv_line(cells: Iterable[Any]) -> str:
    """Returns the cells as one line, quoted where needed but not escaped."""
    text = io.StringIO()
    csv.writer(text).writerow(cells)
    return text.getvalue().removesuffix("\r\n") + "\n"
