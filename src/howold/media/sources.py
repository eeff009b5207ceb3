"""Opening whatever a user calls a picture."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from io import BytesIO, TextIOBase
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from howold.errors import PictureError
from howold.media import pixels
from howold.media.formats import check_size, read_header
from howold.media.picture import WHOLE_DECODE_PIXELS, Picture

Source = str | os.PathLike[str] | bytes | bytearray | memoryview | IO[bytes] | Image.Image | NDArray[Any] | Picture

_JPEG = ("JPEG", "MPO")  # an MPO is a JPEG followed by a depth map, a preview or the other eye's view


def open_picture(source: Source) -> Picture:
    """Raises PictureError, naming the cause, for a source that holds no readable picture."""
    if isinstance(source, Picture):
        return source
    if isinstance(source, np.ndarray):
        return Picture.of(pixels.from_array(source))
    if isinstance(source, Image.Image):
        with _decoding():
            check_size(*source.size)
            return Picture.of(source, animated=_has_more_frames(source))
    if isinstance(source, str | os.PathLike):
        with _decoding(), Path(source).open("rb") as file:
            return _read(file if file.seekable() else BytesIO(file.read()))
    content = _content(source)
    with _decoding():
        return _read(BytesIO(content))


def detached(source: Source) -> Source:
    """The same picture, safe to open later though the caller closes, refills or moves on what it handed over."""
    if isinstance(source, Picture | str | os.PathLike):
        return source
    if isinstance(source, np.ndarray):
        return source.copy()
    if isinstance(source, Image.Image):
        picture = open_picture(source)
        return Picture.of(source.copy(), animated=picture.animated) if picture.whole() is source else picture
    return _content(source)


def _content(source: bytes | bytearray | memoryview | IO[bytes]) -> bytes:
    if isinstance(source, bytes | bytearray | memoryview):
        return bytes(source)
    if isinstance(source, TextIOBase):
        raise TypeError("the file is open as text; open it with mode 'rb'")
    if not hasattr(source, "read"):
        raise TypeError(f"a picture is a path, bytes, a binary file, a PIL image or an array, not {type(source)}")
    with suppress(Exception):  # pipes and the like are read from where they are
        source.seek(0)
    try:
        return source.read()
    except (OSError, ValueError) as error:
        raise PictureError(f"the file cannot be read: {error}") from error


def _read(stream: IO[bytes]) -> Picture:
    image = read_header(stream)
    if image.format not in _JPEG or image.width * image.height <= WHOLE_DECODE_PIXELS:
        return Picture.of(image, animated=_has_more_frames(image))
    size = image.size if pixels.orientation(image) < 5 else (image.height, image.width)
    stream.seek(0)
    return Picture(size, partial(_decode_jpeg, stream.read()))


def _decode_jpeg(data: bytes, reduction: int) -> Image.Image:
    with _decoding():
        image = read_header(BytesIO(data))
        image.draft(None, (max(1, image.width // reduction), max(1, image.height // reduction)))
        return pixels.upright_rgb(image)


def _has_more_frames(image: Image.Image) -> bool:
    return image.format not in _JPEG and getattr(image, "is_animated", False)


@contextmanager
def _decoding() -> Iterator[None]:
    try:
        yield
    except PictureError:
        raise
    except Image.DecompressionBombError as error:
        raise PictureError(f"too many pixels for this format (PIL.Image.MAX_IMAGE_PIXELS): {error}") from error
    except MemoryError as error:
        raise PictureError("there is not enough memory to decode the picture") from error
    except Exception as error:  # on damaged files, decoders raise nearly every built-in exception
        cause = error.strerror if isinstance(error, OSError) else None
        raise PictureError(cause or f"the picture is damaged or cut off ({error})") from error
