"""Reading the arguments that several jobs share, given as Python values or as text from the command line."""

from collections.abc import Iterable
from numbers import Integral
from typing import Any

from howold.ages.distribution import AGE_COUNT
from howold.errors import DataError


def several(values: Any) -> list[Any]:
    """Returns the distinct values of an option that takes one value or several."""
    if values is None:
        return []
    is_one = isinstance(values, str | bytes) or callable(values) or not isinstance(values, Iterable)
    given = [values] if is_one else list(values)
    return [value for index, value in enumerate(given) if value not in given[:index]]


def whole_number(name: str, value: Any, least: int | None = None, most: int | None = None) -> int:
    """Reads an option that is a whole number, as 18, 18.0 or "18"."""
    text = str(int(value) if isinstance(value, float) and value.is_integer() else value)
    if isinstance(value, Integral | float | str) and text.removeprefix("-").isdecimal():
        number = int(text)
        if (least is None or number >= least) and (most is None or number <= most):
            return number
    span = f" from {least} to {most}" if most is not None else "" if least is None else f" of {least} or more"
    raise DataError(f"{name} must be a whole number{span}, not {value!r}")


def read_age_limit(value: Any) -> int:
    """Reads one value of `over`."""
    return whole_number("over", value, 1, AGE_COUNT - 1)
