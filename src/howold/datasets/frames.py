"""Reading typed tables: data frames, without importing the libraries that made them, and Parquet files."""

import json
import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Protocol

import numpy as np
from PIL import Image

from howold.errors import DataError, needs_extra
from howold.media.archives import stream_archive
from howold.media.formats import START_BYTES, is_picture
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
Classes = dict[str, dict[int, str]]
"""For each Hugging Face `ClassLabel` column, the name of each index, so that an index is never read as an age."""

_MOST_AGE_GROUPS = 30  # so few classes, named 0, 1, 2 and so on, are groups and not years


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
    classes = _classes(table.schema)
    columns = zip(table.column_names, (column.to_pylist() for column in table.columns), strict=True)
    return [(name, list(map(classes[name].get, values)) if name in classes else values) for name, values in columns]


def parquet_columns(path: Path) -> Columns:
    """Returns the columns of a Parquet file, or of a folder of them, without any picture's bytes."""
    with _reading_parquet(path) as parquet:
        import pyarrow as pa

        parts = []
        for file in map(parquet.ParquetFile, sorted(path.glob("*.parquet")) if path.is_dir() else [path]):
            with file:
                leaves = (leaf for leaf in file.schema if not _is_binary(leaf))
                parts.append(file.read([leaf.path for leaf in leaves]))
        return arrow_columns(pa.concat_tables(parts, promote_options="permissive"))


def parquet_has_pictures(path: Path) -> bool:
    """Returns whether a Parquet file holds the bytes of any picture. If not, it is a plain table."""
    with _reading_parquet(path) as parquet, parquet.ParquetFile(path) as file:
        if not any(map(_is_binary, file.schema)):
            return False
    return any(not member.error for member in stream_archive(os.fspath(path)))


def parquet_classes(path: Path) -> Classes:
    with _reading_parquet(path) as parquet:
        return _classes(parquet.read_schema(path))


@contextmanager
def _reading_parquet(path: Path) -> Iterator[Any]:
    with needs_extra("parquet"):
        from pyarrow import ArrowException, parquet
    try:
        yield parquet
    except (ArrowException, OSError, ValueError) as error:
        raise DataError(f"cannot read {path} as Parquet: {error}") from error


def _is_binary(leaf: Any) -> bool:
    return leaf.physical_type == "BYTE_ARRAY" and leaf.logical_type.type == "NONE"


def _classes(schema: Any) -> Classes:
    metadata = json.loads((schema.metadata or {}).get(b"huggingface", "{}"))
    classes = {}
    for column, feature in (metadata.get("info", {}).get("features") or {}).items():
        if isinstance(feature, dict) and feature.get("_type") == "ClassLabel":
            names = [str(name) for name in feature.get("names") or range(feature.get("num_classes") or 0)]
            is_unnamed = len(names) <= _MOST_AGE_GROUPS and set(names) == set(map(str, range(len(names))))
            classes[column] = {index: f"class {name}" if is_unnamed else name for index, name in enumerate(names)}
    return classes


def holds_pictures(values: list[Any]) -> bool:
    """Returns whether a column holds pictures themselves, or Hugging Face's {bytes, path}, rather than paths."""
    return any(
        isinstance(value, Image.Image)
        or (isinstance(value, bytes | bytearray | memoryview) and is_picture(bytes(value[:START_BYTES])))
        or (isinstance(value, np.ndarray) and value.ndim > 1)
        or (isinstance(value, Mapping) and not {"bytes", "path"}.isdisjoint(value))
        for value in values
    )


def picture_in(value: Any) -> Source:
    if isinstance(value, Mapping):
        value = value.get("bytes") or value.get("path")
    return value if isinstance(value, str | os.PathLike | bytes) or holds_pictures([value]) else NO_PICTURE


def picture_name(value: Any) -> str | None:
    """Returns the file name that a picture carries, if any."""
    name = value.get("path") if isinstance(value, Mapping) else getattr(value, "filename", value)
    return os.fspath(name) if isinstance(name, str | os.PathLike) else None
