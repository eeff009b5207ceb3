"""What the boxes of a HEIC or AVIF file say, and its decoders do not."""

import struct
from collections.abc import Iterator
from typing import NamedTuple

_PICTURE_ITEMS = (b"hvc1", b"av01", b"avc1", b"vvc1", b"jpeg", b"j2k1", b"unci", b"grid", b"iden", b"iovl")


class Box(NamedTuple):
    kind: bytes
    body: memoryview
    end: int
    """Where it claims to end, which in a cut-off file is past the data."""


def boxes(data: bytes | memoryview) -> Iterator[Box]:
    """Up to the start of another file, if one is appended."""
    view, place = memoryview(data), 0
    while place + 8 <= len(view):
        size, kind = struct.unpack_from(">I4s", view, place)
        if kind == b"ftyp" and place:
            return
        body = place + 8
        if size == 1:
            size, body = int.from_bytes(view[body : body + 8]), body + 8
        place += max(size or len(view) - place, 8)
        yield Box(kind, view[body:place], place)


def end(data: bytes) -> int:
    """Where the still pictures end."""
    return max(box.end for box in boxes(data) if box.kind in (b"ftyp", b"meta", b"mdat"))


def has_sequence(data: bytes) -> bool:
    return any(box.kind == b"moov" for box in boxes(data))


def has_second_picture(data: bytes) -> bool:
    """Tiles, thumbnails, transparency, depth maps and gain maps are parts of another picture, and do not count."""
    meta = _child(data, b"meta")[4:]
    if not (listing := _child(meta, b"iinf")):
        return False
    pictures = set()
    for _, entry, _ in boxes(listing[8 if listing[0] else 6 :]):
        width = 4 if entry[0] > 2 else 2
        if entry[6 + width : 10 + width] in _PICTURE_ITEMS:
            pictures.add(int.from_bytes(entry[4 : 4 + width]))
    references = _child(meta, b"iref")
    for kind, reference, _ in boxes(references[4:]):
        width = 4 if references[0] else 2
        if kind in (b"thmb", b"auxl"):
            pictures.discard(int.from_bytes(reference[:width]))
        elif kind == b"dimg":
            pictures -= {int.from_bytes(reference[at : at + width]) for at in range(width + 2, len(reference), width)}
    return bool(pictures - {_primary_item(meta)})


def colour_codes(data: bytes) -> tuple[int, int] | None:
    """The primaries and the transfer curve of the main picture. A gain map has codes of its own."""
    meta = _child(data, b"meta")[4:]
    properties, primary = _child(meta, b"iprp"), _primary_item(meta)
    if not (links := _child(properties, b"ipma")):
        return None
    listed = dict(enumerate(boxes(_child(properties, b"ipco")), start=1))
    id_width, width, place = 4 if links[0] else 2, 1 + (links[3] & 1), 8
    while place + id_width < len(links):
        item, first = int.from_bytes(links[place : place + id_width]), place + id_width + 1
        place = first + width * links[first - 1]
        for at in range(first, place, width) if item == primary else ():
            box = listed.get(int.from_bytes(links[at : at + width]) % 2 ** (8 * width - 1))  # the top bit is a flag
            if box and box.kind == b"colr" and bytes(box.body[:4]) == b"nclx":
                return struct.unpack_from(">HH", box.body, 4)
    return None


def _primary_item(meta: memoryview) -> int:
    return int.from_bytes(_child(meta, b"pitm")[4:])


def _child(data: bytes | memoryview, kind: bytes) -> memoryview:
    return next((box.body for box in boxes(data) if box.kind == kind), memoryview(b""))
