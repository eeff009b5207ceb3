"""Rows as Parquet, the same on one machine and on a cluster."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import IO

from howold.errors import needs_extra
from howold.pipeline.rows import Layout, Row, column_type

with needs_extra("parquet"):
    import pyarrow as pa
    from pyarrow import parquet

_GROUP_ROWS = 2000
_TYPES = {str: pa.string(), int: pa.int64(), float: pa.float64(), bool: pa.bool_(), list: pa.list_(pa.float64())}


@contextmanager
def parquet_writer(file: IO[bytes], layout: Layout) -> Iterator[Callable[[Iterable[Row]], None]]:
    """Gives a function that writes rows. The file is valid once the block is left, even by an exception."""
    types = {name: _TYPES[column_type(name)] for name in layout.columns}
    if isinstance(layout.over, float):
        types["limit"] = pa.float64()
    schema, waiting = pa.schema(types), list[Row]()

    def flush() -> None:
        rows, waiting[:] = waiting[:], []
        writer.write_table(pa.Table.from_pylist(rows, schema))

    def write(rows: Iterable[Row]) -> None:
        for row in rows:
            texts = (name for name, value in row.items() if types[name] is _TYPES[str] and value is not None)
            # A file's name need not be valid Unicode.
            waiting.append(row | {name: str(row[name]).encode(errors="backslashreplace") for name in texts})
            if len(waiting) == _GROUP_ROWS:
                flush()

    with parquet.ParquetWriter(file, schema) as writer:
        try:
            yield write
        finally:
            if waiting:
                flush()


def read_parquet(file: IO[bytes]) -> tuple[list[str], Iterator[Row]]:
    """Returns the columns and the rows. Raises ValueError if the file is not Parquet."""
    try:
        table = parquet.ParquetFile(file, pre_buffer=False)
    except OSError as error:  # how PyArrow reports a damaged footer
        raise ValueError(error) from error
    return table.schema_arrow.names, (row for batch in table.iter_batches(_GROUP_ROWS) for row in batch.to_pylist())
