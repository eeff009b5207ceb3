"""Pictures in a Parquet file: Hugging Face's struct of bytes and path, a binary column, or a list of either."""

import threading
from collections import OrderedDict
from collections.abc import Iterator
from functools import lru_cache, partial
from typing import IO, Any

from howold.errors import PictureError, needs_extra
from howold.media.columns import KEY_COLUMNS, PATH_COLUMNS, PICTURE_COLUMNS, as_key, find_column
from howold.media.formats import START_BYTES, is_picture
from howold.media.members import MAX_BYTES, Member, NoPicturesError, check_member_size, file_stamp

with needs_extra("parquet"):
    import pyarrow as pa
    from pyarrow import parquet

_BATCH_ROWS = 16
_MOST_EXPANSION = 100  # pictures are compressed already, so a column that shrank this much is a decompression bomb
_CACHED_BYTES = 2**27


def parquet_members(file: IO[bytes], archive: str, *, index: bool) -> Iterator[Member]:
    """Yields each picture. With `index` it has the row's other columns, and is read only when it is opened."""
    table = _open(file)
    pictures = _picture_columns(table)
    others = [name for name in table.schema_arrow.names if name not in pictures]
    key_column, path_column = find_column(others, KEY_COLUMNS), find_column(others, PATH_COLUMNS)
    others = others if index else [name for name in (key_column, path_column) if name]
    number = 0
    for group in range(table.num_row_groups):
        rows = (row for batch in _batches(table, group, pictures + others) for row in batch.to_pylist())
        for row_in_group, row in enumerate(rows):
            fields = {name: row[name] for name in others} if index else {}
            for column in pictures:
                name = f"{number}/{column}" if len(pictures) > 1 else str(number)
                for item, value in enumerate(_values(row[column])):
                    path = value.get("path") if isinstance(value, dict) else None
                    key = next(k for k in (row.get(key_column), path, row.get(path_column), number) if k is not None)
                    member = partial(Member, archive, f"{name}/{item}" if item else name, as_key(key), fields=fields)
                    try:
                        content = _content(value)
                    except PictureError as error:
                        yield member(error=str(error))
                    else:
                        yield member(partial(_read, archive, group, row_in_group, column, item) if index else content)
            number += 1


def _open(file: IO[bytes] | str) -> parquet.ParquetFile:
    return parquet.ParquetFile(file, buffer_size=2**20, pre_buffer=False)  # page by page, however large a row group


def _batches(table: parquet.ParquetFile, group: int, columns: list[str]) -> Iterator[pa.RecordBatch]:
    metadata = table.metadata.row_group(group)
    for chunk in map(metadata.column, range(metadata.num_columns)):
        if chunk.total_uncompressed_size > max(MAX_BYTES, _MOST_EXPANSION * chunk.total_compressed_size):
            raise PictureError(f"row group {group} would unpack to {chunk.total_uncompressed_size:,} bytes")
    return table.iter_batches(_BATCH_ROWS, [group], columns, use_threads=False)


def _picture_columns(table: parquet.ParquetFile) -> list[str]:
    """Leaves out the binary columns that hold something else, such as hashes, embeddings or sound."""
    binary = [field.name for field in table.schema_arrow if _holds_bytes(field.type)]
    unsure = [name for name in binary if name.lower() not in PICTURE_COLUMNS]
    for name in unsure:
        batches = (batch for group in range(table.num_row_groups) for batch in _batches(table, group, [name]))
        cells = (value for batch in batches for cell in batch[name].to_pylist() for value in _values(cell))
        contents = filter(None, (cell["bytes"] if isinstance(cell, dict) else cell for cell in cells))
        starts = [content[:START_BYTES] for content, _ in zip(contents, range(4 * _BATCH_ROWS), strict=False)]
        if starts and not any(is_picture(start) or start.startswith(b"BM") for start in starts):
            binary.remove(name)
    if not binary:
        raise NoPicturesError("the Parquet file has no column of picture bytes")
    return binary


def _holds_bytes(kind: pa.DataType) -> bool:
    if pa.types.is_struct(kind):
        return kind.get_field_index("bytes") >= 0
    if hasattr(kind, "value_type"):  # a list or a dictionary
        return _holds_bytes(kind.value_type)
    return kind in (pa.binary(), pa.large_binary(), pa.binary_view())


def _values(cell: Any) -> list[Any]:
    return [value for item in cell or [None] for value in _values(item)] if isinstance(cell, list) else [cell]


def _content(value: Any) -> bytes:
    if isinstance(value, dict) and value["bytes"] is None and value.get("path"):
        raise PictureError(f"the row holds no bytes, only the path {value['path']}")
    if (content := value["bytes"] if isinstance(value, dict) else value) is None:
        raise PictureError("the picture is missing (null)")
    check_member_size(len(content))
    return content


def _read(path: str, group: int, row: int, column: str, item: int) -> bytes:
    return _content(_values(_reader(path, file_stamp(path)).cell(group, row, column))[item])


class _Reader:
    """Reads cells in any order. A row group can only be read from its start, so recent batches are kept."""

    def __init__(self, path: str) -> None:
        self._table, self._lock = _open(path), threading.Lock()
        self._cache: OrderedDict[tuple[int, str, int], pa.Array] = OrderedDict()
        self._cached_bytes, self._last = 0, (-1, "", 0)
        self._batches: Iterator[tuple[int, pa.RecordBatch]] = iter(())

    def cell(self, group: int, row: int, column: str) -> Any:
        wanted = group, column, row // _BATCH_ROWS
        with self._lock:
            if wanted not in self._cache and (self._last[:2] != wanted[:2] or self._last >= wanted):
                self._batches = enumerate(_batches(self._table, group, [column]))
            while wanted not in self._cache:
                while self._cached_bytes > _CACHED_BYTES:
                    self._cached_bytes -= self._cache.popitem(last=False)[1].nbytes
                number, batch = next(self._batches)
                self._last = group, column, number
                if self._last not in self._cache:
                    self._cache[self._last] = batch[column]
                    self._cached_bytes += batch[column].nbytes
            return self._cache[wanted][row % _BATCH_ROWS].as_py()


@lru_cache(maxsize=2)
def _reader(path: str, stamp: tuple[int, ...]) -> _Reader:
    return _Reader(path)
