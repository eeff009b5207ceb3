"""A TIFF's directories, including those that Pillow does not open as pages."""

from collections.abc import Iterator
from contextlib import suppress
from typing import IO, TYPE_CHECKING

from PIL import ExifTags

if TYPE_CHECKING:
    from PIL.TiffImagePlugin import ImageFileDirectory_v2

_TAGS = ExifTags.Base
_MOST_DIRECTORIES = 64
_RAW_TAGS = (_TAGS.DNGVersion, _TAGS.DNGPrivateData, _TAGS.CFARepeatPatternDim)
_RAW_PHOTOMETRICS = (32803, 34892)  # a colour filter array, and linear raw
_RAW_COMPRESSIONS = (32767, 32769, 32770, 32772, 34713, 65000, 65535)  # Sony's, Samsung's, Nikon's, Kodak's, Pentax's


def directories(stream: IO[bytes]) -> Iterator[tuple[int, "ImageFileDirectory_v2"]]:
    """With their places: the first page's, then those of further pages and of subfiles, as far as they can be read."""
    from PIL.TiffImagePlugin import ImageFileDirectory_v2

    stream.seek(0)
    start = stream.read(16)
    header = start if b"+" in start[2:4] else start[:8]
    with suppress(Exception):  # opening the picture names the damage
        places = [ImageFileDirectory_v2(header).next]
        for place in places:
            stream.seek(place)
            directory = ImageFileDirectory_v2(header)
            directory.load(stream)
            yield place, directory
            subfiles = directory.get(_TAGS.SubIFDs, ())
            linked = [*(subfiles if isinstance(subfiles, tuple) else [subfiles]), directory.next]
            places += [link for link in linked if link and link not in places][: _MOST_DIRECTORIES - len(places)]


def starting_at(place: int, data: bytes) -> bytes:
    """The same file, with the directory at `place` as its first page."""
    width = 8 if b"+" in data[2:4] else 4
    return data[:width] + place.to_bytes(width, "little" if data[:2] == b"II" else "big") + data[2 * width :]


def is_reduced(directory: "ImageFileDirectory_v2") -> bool:
    return directory.get(_TAGS.NewSubfileType) in (1, 3) or directory.get(_TAGS.SubfileType) == 2


def is_raw(directory: "ImageFileDirectory_v2") -> bool:
    """Whether it holds a sensor's data, or is the thumbnail that most cameras put in front of that."""
    return (
        any(tag in directory for tag in _RAW_TAGS)
        or directory.get(_TAGS.PhotometricInterpretation) in _RAW_PHOTOMETRICS
        or directory.get(_TAGS.Compression) in _RAW_COMPRESSIONS
        or (is_reduced(directory) and _TAGS.SubIFDs in directory)
    )
