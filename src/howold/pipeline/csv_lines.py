"""Rows as CSV, the same on one machine and on a cluster."""

import csv
import io
import json
from collections.abc import Iterable
from typing import Any

from howold.pipeline.rows import Row
from howold.pipeline.spreadsheet import spreadsheet_path, spreadsheet_text


def csv_row(row: Row) -> str:
    texts = {column: spreadsheet_text(row[column]) for column in ("message", "reason") if column in row}
    cells = (row | texts | {"file": spreadsheet_path(row["file"])}).values()
    return csv_line(json.dumps(cell) if isinstance(cell, bool | list) else cell for cell in cells)


def csv_line(cells: Iterable[Any]) -> str:
    text = io.StringIO()
    csv.writer(text).writerow(cells)
    return text.getvalue().removesuffix("\r\n") + "\n"
