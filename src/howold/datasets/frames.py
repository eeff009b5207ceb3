"""Reading tables that are held in memory, without importing the libraries that made them."""

import json
import os
from collections.abc import Mapping, Sequence
from typing import Any, Protocol

import numpy as np
from PIL import Image

from howold.errors import DataError
from howold.media.sources import Source

NO_PICTURE = b""
"""Stands for a null picture, which then fails to open like any other empty file."""


class DataFrame(Protocol):
    """A pandas or polars data frame, an Arrow table or a Hugging Face `Dataset`."""

    @property
    def shape(self) -> tuple[int, ...]: ...


Frame = DataFrame | Sequence[Mapping[str, Any]]
Columns = list[tuple[str, list[Any]]]
"""Each column's heading and values."""


def is_frame(data: object) -> bool:
    """Returns whether `data` is one table in memory, as opposed to a path or several tables."""
    if isinstance(data, list | tuple):
        return bool(data) and all(isinstance(row, Mapping) for row in data)
    return any(hasattr(data, method) for method in ("to_dicts", "to_pylist", "with_format", "itertuples"))


def frame_columns(frame: Any) -> Columns:
    if not is_frame(frame):
        raise DataError(f"a table is a path, a data frame or a list of dicts with rows, not {type(frame).__name__}")
    if hasattr(frame, "with_format"):  # Hugging Face; as Arrow, its pictures stay undecoded
        return arrow_columns(frame.with_format("arrow")[:])
    if hasattr(frame, "itertuples"):  # pandas
        frame = frame.reset_index(allow_duplicates=True) if any(frame.index.names) else frame
        return [
            (str(name), column.astype(object).where(column.notna(), None).tolist()) for name, column in frame.items()
        ]
    if hasattr(frame, "to_pylist"):
        return arrow_columns(frame)
    rows = frame.to_dicts() if hasattr(frame, "to_dicts") else frame
    names = dict.fromkeys(name for row in rows for name in row)
    return [(str(name), [row.get(name) for row in rows]) for name in names]


def arrow_columns(table: Any) -> Columns:
    """Replaces the indices in each Hugging Face `ClassLabel` column by their names, so that none is read as an age."""
    metadata = json.loads((table.schema.metadata or {}).get(b"huggingface", "{}"))
    features = metadata.get("info", {}).get("features", {})
    columns = []
    for name, column in zip(table.column_names, table.columns, strict=True):
        values, feature = column.to_pylist(), features.get(name)
        if isinstance(feature, dict) and feature.get("_type") == "ClassLabel":
            classes = dict(enumerate(feature.get("names") or ()))
            values = [classes.get(index) for index in values]  # -1 marks a hidden label
        columns.append((name, values))
    return columns


def holds_pictures(values: list[Any]) -> bool:
    """Returns whether a column holds pictures themselves, or Hugging Face's {bytes, path}, rather than paths."""
    return any(
        isinstance(value, bytes | bytearray | memoryview | Image.Image)
        or (isinstance(value, np.ndarray) and value.ndim > 1)
        or (isinstance(value, Mapping) and not {"bytes", "path"}.isdisjoint(value))
        for value in values
    )


def picture_in(value: Any) -> Source:
    if isinstance(value, Mapping):
        value = value.get("bytes") or value.get("path")
    is_picture = isinstance(value, str | os.PathLike) or holds_pictures([value])
    return value if is_picture else NO_PICTURE


def picture_name(value: Any) -> str | None:
    """Returns the file name that a picture carries, if any."""
    name = value.get("path") if isinstance(value, Mapping) else getattr(value, "filename", value)
    return os.fspath(name) if isinstance(name, str | os.PathLike) else None
