"""Which columns of a Parquet file or data frame hold the picture and its key."""

from collections.abc import Iterable
from numbers import Integral
from typing import Any

Key = str | int

PICTURE_COLUMNS = ("image", "images", "picture", "photo", "img", "jpg", "jpeg", "png", "webp", "image_bytes", "bytes")
PATH_COLUMNS = ("file", "path", "filename", "file_name", "filepath", "file_path", "image_path")
KEY_COLUMNS = ("__key__", "key", "id", "image_id", "uid", "uuid")


def find_column(columns: Iterable[Any], wanted: Iterable[str]) -> Any:
    """Returns the column that has the first of the `wanted` names, in any case, or None."""
    by_name = {str(column).lower(): column for column in columns}
    return next((by_name[name] for name in wanted if name in by_name), None)


def as_key(value: object) -> Key:
    """Returns a whole number as it is, and any other key as text."""
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace")
    is_whole = isinstance(value, float) and value.is_integer()  # pandas makes floats of a column that has a null
    return int(value) if isinstance(value, Integral) or is_whole else str(value)  # type: ignore[call-overload]
