"""A list of paths in a text file, or on standard input."""

import os
import shutil
import sys
from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from io import TextIOWrapper
from pathlib import Path
from typing import Any

from howold.errors import DataError

_CHUNK = 2**16


class FileList:
    """One path on each line, or between NUL characters as from `find -print0`, after any that are given directly.

    It keeps a copy outside memory, so it can be iterated many times, even after a pipe.
    """

    def __init__(self, path: str | os.PathLike[str], given: Sequence[Any] = ()) -> None:
        from tempfile import SpooledTemporaryFile  # slow to import, and one photo never needs it

        self._given = given
        self._copy = SpooledTemporaryFile(2**20)  # noqa: SIM115 (it lives as long as the list)
        try:
            with nullcontext(sys.stdin.buffer) if path == "-" else Path(path).open("rb") as file:
                start = file.peek(2)[:2]  # type: ignore[union-attr]
                if start in (b"\xff\xfe", b"\xfe\xff"):  # as PowerShell writes it
                    self._copy.writelines(map(os.fsencode, TextIOWrapper(file, "utf-16")))
                else:
                    shutil.copyfileobj(file, self._copy)
        except (OSError, UnicodeError) as error:
            raise DataError(f"cannot read the list {path}: {getattr(error, 'strerror', error)}") from error

    def __iter__(self) -> Iterator[Any]:
        yield from self._given
        position, rest, separator = 0, b"", b""
        while True:
            self._copy.seek(position)
            chunk = self._copy.read(_CHUNK)
            position += len(chunk)
            if not separator:
                separator, chunk = b"\0" if b"\0" in chunk else b"\n", chunk.removeprefix(b"\xef\xbb\xbf")
            *lines, rest = (rest + (chunk or separator)).split(separator)
            names = (line.removesuffix(b"\r") if separator == b"\n" else line for line in lines)
            yield from (os.fsdecode(name) for name in names if name.strip())
            if not chunk:
                return
