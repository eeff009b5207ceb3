"""Working out ages from a table's dates of birth and dates of the photos."""

import re
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from datetime import date, datetime
from functools import lru_cache

from howold.datasets.table import BIRTH_HEADINGS, Row, Table, given
from howold.errors import DataError

_PHOTO_HEADINGS = (
    *("photo_date", "date_of_photo", "date_taken", "photo_taken", "taken", "taken_on", "taken_at", "image_date"),
    *("picture_date", "capture_date", "date_captured", "datetimeoriginal", "before_date", "baseline_date"),
    *("visit_date", "date_of_visit", "session_date", "date"),
)
_ORDERS = {"day": "%d %m %Y", "month": "%m %d %Y"}
_CLEAR_FORMATS = ("%Y %m %d", "%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y")
_FORMAT_IN_HEADING = re.compile(r"_(?:(?P<day>dd_mm_yyyy)|(?P<month>mm_dd_yyyy)|yyyy_mm_dd)$")


def with_ages_from_dates(table: Table, age_column: str) -> Table:
    """Returns the table with `age_column` in completed years, if it has dates of birth instead of that column."""
    if age_column in table.columns or not (born := _find_column(table, BIRTH_HEADINGS)):
        return table
    if not (taken := _find_column(table, _PHOTO_HEADINGS)):
        if {"apparent_age", "true_apparent_age"} & set(table.columns):
            return table
        raise DataError(f"{table.path} has dates of birth, but no ages and no column named photo_date")
    orders = _possible_orders(table, (born, taken))

    def with_age(row: Row) -> Row:
        rest = {column: text for column, text in row.items() if column != born}  # it would end up in reports
        if not (given(row, born) and given(row, taken)):
            return rest
        ages = {_completed_years(_date(row, born, order), _date(row, taken, order)) for order in orders}
        if len(ages) > 1:
            raise ValueError(
                f"{row[born]} and {row[taken]} give the age {min(ages)} or {max(ages)}, and no date shows whether the "
                "day or the month comes first; write dates as 2024-12-31, or add (dd/mm/yyyy) or (mm/dd/yyyy) "
                "to the heading"
            )
        if (age := ages.pop()) < 0:
            raise ValueError(f"the photo's date, {row[taken]}, is before the date of birth, {row[born]}")
        return rest | {age_column: str(age)}

    rows = dict(zip(table.rows, table.each(with_age), strict=True))
    columns = [age_column if column == born else column for column in table.columns]
    return replace(table, columns=columns, rows=rows, headings=table.headings | {age_column: born})


def _find_column(table: Table, headings: Iterable[str]) -> str | None:
    columns = {_FORMAT_IN_HEADING.sub("", column): column for column in table.columns}
    return next((columns[name] for name in headings if name in columns), None)


def _possible_orders(table: Table, columns: tuple[str, str]) -> list[str]:
    """Returns whether the "day" or the "month" comes first, or both if nothing in the table tells."""
    shown_by = {}
    for column in columns:
        if (match := _FORMAT_IN_HEADING.search(column)) and match.lastgroup:
            shown_by[match.lastgroup] = f"the heading {column}"
        for line, row in table.rows.items():
            fitting = [order for order in _ORDERS if _parse(row.get(column, ""), order)]
            if len(fitting) == 1:
                shown_by.setdefault(fitting[0], f"{row[column]} on line {line}")
    if len(shown_by) > 1:
        raise DataError(
            f"{table.path} has the day first in {shown_by['day']}, but the month first in {shown_by['month']}; "
            "write dates as 2024-12-31"
        )
    return list(shown_by or _ORDERS)


def _date(row: Row, column: str, order: str) -> date:
    if parsed := _parse(row[column], order):
        return parsed
    raise ValueError(f"{column} {row[column]!r} is not a date with a day, a month and a four-digit year")


@lru_cache(maxsize=2**16)
def _parse(text: str, order: str) -> date | None:
    text = re.sub(r"[ T]\d{1,2}:\d\d.*", "", text)
    text = re.sub(r"^(\d{4})(\d\d)(\d\d)$", r"\1 \2 \3", text)
    text = re.sub(r"(?<=\d)(st|nd|rd|th)\b|\W", " ", text).strip()
    for pattern in (*_CLEAR_FORMATS, _ORDERS[order]):
        with suppress(ValueError):
            return datetime.strptime(text, pattern).date()
    return None


def _completed_years(born: date, on: date) -> int:
    return on.year - born.year - ((on.month, on.day) < (born.month, born.day))
