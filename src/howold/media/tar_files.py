"""Reading a tar file, plain or compressed: from start to end, or one member at its offset."""

import bz2
import gzip
import lzma
import tarfile
import threading
import zlib
from bisect import bisect_right
from collections.abc import Callable, Iterator
from functools import lru_cache, partial
from pathlib import Path
from typing import IO, Any

from howold.media.members import check_member_size, file_stamp

_GZIP = b"\x1f\x8b"
_DECOMPRESSORS: dict[bytes, Callable[[IO[bytes]], Any]] = {_GZIP: gzip.open, b"BZh": bz2.open, b"\xfd7zXZ": lzma.open}
_CHUNK = 2**16
_CHECKPOINT_BYTES = 2**21  # a checkpoint takes about 40 KB


class _Forward:
    """A stream that only moves forward, so that a pipe will do, and that refuses to read too much at once."""

    def __init__(self, stream: IO[bytes], *, can_seek: bool) -> None:
        self._stream, self._can_seek, self._position = stream, can_seek, 0
        self.last_read = self._put_back = b""

    def tell(self) -> int:
        return self._position

    def read(self, size: int) -> bytes:
        check_member_size(size)  # a header can claim a name of any length
        self.last_read, self._put_back = self._put_back or self._stream.read(size), b""
        self._position += len(self.last_read)
        return self.last_read

    def skip_zeros(self) -> bool:
        """Moves to the next block that is not all zeros, and returns whether there is one."""
        while (block := self.read(tarfile.BLOCKSIZE)) and not block.strip(b"\0"):
            pass
        self._put_back, self._position = block, self._position - len(block)
        return bool(block)

    def seek(self, position: int) -> None:
        if position < self._position:
            raise ValueError("a header points backwards")
        if self._can_seek:
            self._position = self._stream.seek(position)
        while self._position < position and self.read(min(position - self._position, _CHUNK)):
            pass


def tar_entries(file: IO[bytes], start: bytes) -> Iterator[tuple[tarfile.TarInfo, Callable[[], bytes]]]:
    """Yields each header with a function that reads its content, which works only until the next is asked for.

    `start` is the first bytes of `file`, which is still at its beginning.
    """
    stream = _decompressed(file, start)
    forward: Any = _Forward(stream, can_seek=stream is file and file.seekable())
    while True:
        with tarfile.TarFile(fileobj=forward, encoding="utf-8") as tar:
            while info := tar.next():
                tar.members.clear()  # type: ignore[attr-defined]  # or it keeps every header
                if not info.isdir():
                    yield info, partial(_read_exactly, forward, info.size)
        # tarfile takes a missing or damaged header for the end, so see that it was the end marker.
        if forward.last_read != bytes(tarfile.BLOCKSIZE):
            raise ValueError("it ends without an end marker")
        if not forward.skip_zeros():  # shards that were joined with `cat` go on after it
            return


def read_tar_member(path: str, offset: int, size: int) -> bytes:
    """Returns `size` bytes from `offset` in the decompressed tar. Several threads may call it at once."""
    check_member_size(size)
    with Path(path).open("rb") as file:
        start = file.read(8)
        file.seek(0)
        if start.startswith(_GZIP):
            return _gzip_index(path, file_stamp(path)).read(file, offset, size)
        stream = _decompressed(file, start)
        stream.seek(offset)
        return _read_exactly(stream, size)


def _decompressed(file: IO[bytes], start: bytes) -> IO[bytes]:
    return next((opener(file) for mark, opener in _DECOMPRESSORS.items() if start.startswith(mark)), file)


def _read_exactly(stream: IO[bytes], size: int) -> bytes:
    if len(data := stream.read(size)) < size:
        raise EOFError(f"{size - len(data):,} bytes are missing")
    return data


class _GzipIndex:
    """Keeps copies of the decompressor along a gzip file, so that a read need not start from the beginning."""

    def __init__(self) -> None:
        self._checkpoints = [(0, 0, zlib.decompressobj(31))]  # the unpacked offset, the packed offset and the state
        self._lock = threading.Lock()

    def read(self, file: IO[bytes], offset: int, size: int) -> bytes:
        with self._lock:
            nearest = bisect_right(self._checkpoints, offset, key=lambda checkpoint: checkpoint[0]) - 1
            position, packed_position, state = self._checkpoints[nearest]
            state = state.copy()
        file.seek(packed_position)
        data = bytearray()
        while len(data) < size:
            if not (packed := file.read(_CHUNK)):
                raise EOFError(f"{size - len(data):,} bytes are missing")
            piece = state.decompress(packed)
            data += piece[max(offset - position, 0) :]
            position += len(piece)
            if state.eof:  # pigz and bgzip write several gzip streams in a row
                file.seek(file.tell() - len(state.unused_data))
                state = zlib.decompressobj(31)
            with self._lock:
                if position >= self._checkpoints[-1][0] + _CHECKPOINT_BYTES:
                    self._checkpoints.append((position, file.tell(), state.copy()))
        return bytes(data[:size])


@lru_cache(maxsize=256)
def _gzip_index(path: str, stamp: tuple[int, ...]) -> _GzipIndex:
    return _GzipIndex()
