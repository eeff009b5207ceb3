"""Reading a zip file one entry at a time.

`zipfile` holds the whole directory in memory, and puts no bound on what a bzip2 or LZMA member unpacks to.
"""

import bz2
import lzma
import os
import stat
import struct
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import IO, NamedTuple

from howold.errors import PictureError
from howold.media.members import check_member_size

_END, _END64, _ENTRY = struct.Struct("<12xLL2x"), struct.Struct("<40xQQ"), struct.Struct("<4s4xHH4xLLLHHH4xLL")
_IN_ZIP64 = 0xFFFFFFFF
_ENCRYPTED, _UTF8 = 0x1, 0x800


class ZipEntry(NamedTuple):
    name: str
    flags: int
    method: int
    checksum: int
    size: int
    packed_size: int
    offset: int
    is_link: bool

    def read(self, file: IO[bytes]) -> bytes:
        if self.flags & _ENCRYPTED:
            raise PictureError("the file is encrypted; unpack the archive with its password first")
        check_member_size(max(self.size, self.packed_size))
        file.seek(self.offset + 26)
        file.seek(sum(struct.unpack("<HH", file.read(4))), os.SEEK_CUR)
        data = self._unpack(file.read(self.packed_size))
        if len(data) != self.size or zlib.crc32(data) != self.checksum:
            raise ValueError("a checksum is wrong")
        return data

    def read_from(self, path: str) -> bytes:
        with Path(path).open("rb") as file:
            return self.read(file)

    def _unpack(self, packed: bytes) -> bytes:
        most = self.size + 1  # so that a member that understates its size is caught, at no cost in memory
        match self.method:
            case 0:
                return packed
            case 8:
                return zlib.decompressobj(-zlib.MAX_WBITS).decompress(packed, most)
            case 12:
                return bz2.BZ2Decompressor().decompress(packed, most)
            case 14:
                return lzma.LZMADecompressor(lzma.FORMAT_ALONE).decompress(packed[4:9] + b"\xff" * 8 + packed[9:], most)
        raise PictureError(f"zip compression method {self.method} is not supported; pack the archive with Deflate")


def zip_entries(file: IO[bytes]) -> Iterator[ZipEntry]:
    """Yields the files in the order of the zip's directory. The caller may move within `file` between them."""
    position, end = _directory(file)
    while position < end:
        file.seek(position)
        mark, flags, method, checksum, packed, size, *lengths, mode, offset = _ENTRY.unpack(file.read(_ENTRY.size))
        if mark != b"PK\1\2":
            raise ValueError("its directory cannot be read")
        name, extra = _decode_name(file.read(lengths[0]), flags), file.read(lengths[1])
        position += _ENTRY.size + sum(lengths)
        wide = _zip64_numbers(extra)
        size, packed, offset = [next(wide, n) if n == _IN_ZIP64 else n for n in (size, packed, offset)]
        if not name.endswith("/"):
            yield ZipEntry(name, flags, method, checksum, size, packed, offset, stat.S_ISLNK(mode >> 16))


def _directory(file: IO[bytes]) -> tuple[int, int]:
    """Returns where the directory starts and ends."""
    file.seek(max(file.seek(0, os.SEEK_END) - 2**16 - 128, 0))  # a comment of up to 64 KiB may follow it
    tail = file.read()
    if (end := tail.rfind(b"PK\5\6")) < 0:
        raise ValueError("its directory is missing")
    is_zip64 = tail[max(end - 20, 0) : end].startswith(b"PK\6\7")
    size, start = _END64.unpack_from(tail, tail.rindex(b"PK\6\6", 0, end)) if is_zip64 else _END.unpack_from(tail, end)
    return start, start + size


def _zip64_numbers(extra: bytes) -> Iterator[int]:
    while len(extra) >= 4:
        kind, length = struct.unpack_from("<HH", extra)
        if kind == 1:
            yield from struct.unpack_from(f"<{length // 8}Q", extra, 4)
        extra = extra[4 + length :]


def _decode_name(name: bytes, flags: int) -> str:
    try:
        return name.decode().replace("\\", "/")  # macOS writes UTF-8 without setting the flag
    except UnicodeDecodeError:
        return (name.decode(errors="surrogateescape") if flags & _UTF8 else name.decode("cp437")).replace("\\", "/")
