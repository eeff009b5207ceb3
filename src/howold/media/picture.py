"""A picture that decodes no more detail than is asked of it."""

import math
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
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

Source = str | os.PathLike[str] | bytes | bytearray | memoryview | IO[bytes] | Image.Image | NDArray[Any]

_JPEG = ("JPEG", "MPO")  # an MPO is a JPEG followed by a depth map, a preview or the other eye's view
_JPEG_REDUCTIONS = (8, 4, 2, 1)
# Up to this size a JPEG is decoded whole. A larger one starts as an overview of at least a quarter as many pixels.
_WHOLE_DECODE_PIXELS = 2_800_000
# Enlarging a decoded copy this much does not change an estimate, and saves decoding the file again.
_HARMLESS_ENLARGEMENT = 1.35


class Picture:
    """Upright RGB pixels. Coordinates are continuous and at full size: the first pixel spans 0..1."""

    def __init__(self, size: tuple[int, int], decode: Callable[[int], Image.Image], *, animated: bool = False) -> None:
        """`decode(n)` gives the picture at one nth of its size, for n = 1, 2, 4 or 8."""
        self.width, self.height = size
        self.animated = animated
        self._decode = decode
        area = self.width * self.height
        overview = next(n for n in _JPEG_REDUCTIONS if n == 1 or area / (n / 2) ** 2 > _WHOLE_DECODE_PIXELS)
        self._copies = {overview: decode(overview)}

    @classmethod
    def of(cls, image: Image.Image, *, animated: bool = False) -> "Picture":
        rgb = pixels.upright_rgb(image)
        return cls(rgb.size, lambda n: rgb if n == 1 else rgb.reduce(n), animated=animated)

    def scaled(self, scale: float) -> Image.Image:
        """The whole picture at `scale` times its size. Do not change it: it may be the picture's own copy."""
        size = max(1, round(self.width * scale)), max(1, round(self.height * scale))
        image = self._copy_for(1 / scale)
        if (reduction := min(image.width // size[0], image.height // size[1])) > 1:
            box = (0, 0, image.width / reduction, image.height / reduction)
            return image.reduce(reduction).resize(size, Image.Resampling.BILINEAR, box)
        return image if image.size == size else image.resize(size, Image.Resampling.BILINEAR)

    def warp(self, step: complex, origin: complex, side: int) -> Image.Image:
        """A square crop whose point x + iy shows this picture at origin + step * (x + iy); black outside it."""
        image = self._copy_for(abs(step))
        x_scale, y_scale = image.width / self.width, image.height / self.height
        corners = [origin + step * side * corner for corner in (0, 1, 1j, 1 + 1j)]
        left = top = 0
        # An affine transform does not antialias, so average the region down to about the crop's scale first.
        if (reduction := round(abs(step) * x_scale)) > 1:
            left, right = _span([corner.real * x_scale for corner in corners], image.width)
            top, bottom = _span([corner.imag * y_scale for corner in corners], image.height)
            image = image.reduce(reduction, (left, top, right, bottom))
        shrink = max(reduction, 1)
        x_row = (step.real * x_scale, -step.imag * x_scale, origin.real * x_scale - left)
        y_row = (step.imag * y_scale, step.real * y_scale, origin.imag * y_scale - top)
        matrix = [value / shrink for value in x_row + y_row]
        return image.transform((side, side), Image.Transform.AFFINE, matrix, Image.Resampling.BILINEAR)

    def _copy_for(self, shrink: float) -> Image.Image:
        """The smallest decoded copy that is sharp enough to be shown at 1 / `shrink` of full size."""
        coarsest = max(1, shrink * _HARMLESS_ENLARGEMENT)
        if min(self._copies) > coarsest:
            reduction = next(n for n in _JPEG_REDUCTIONS if n <= coarsest)
            self._copies[reduction] = self._decode(reduction)
        return self._copies[max(n for n in self._copies if n <= coarsest)]


def _span(places: list[float], limit: int) -> tuple[int, int]:
    """The whole pixels of 0..limit that cover `places`; at least one."""
    start = min(max(math.floor(min(places)), 0), limit - 1)
    return start, min(max(math.ceil(max(places)), start + 1), limit)


def open_picture(source: Source) -> Picture:
    """Raises PictureError, naming the cause, for a source that holds no readable picture."""
    if isinstance(source, TextIOBase):
        raise TypeError("the file is open as text; open it with mode 'rb'")
    if isinstance(source, np.ndarray):
        return Picture.of(pixels.from_array(source))
    if isinstance(source, Image.Image):
        with _decoding():
            check_size(*source.size)
            return Picture.of(source, animated=_is_animated(source))
    if isinstance(source, str | os.PathLike):
        with _decoding(), Path(source).open("rb") as file:
            return _read(file)
    if isinstance(source, bytes | bytearray | memoryview):
        source = BytesIO(source)
    if not hasattr(source, "read"):
        raise TypeError(f"a picture is a path, bytes, a binary file, a PIL image or an array, not {type(source)}")
    with _decoding():
        return _read(source)


def _read(stream: IO[bytes]) -> Picture:
    if not stream.seekable():
        stream = BytesIO(stream.read())
    image = read_header(stream)
    if image.format not in _JPEG or image.width * image.height <= _WHOLE_DECODE_PIXELS:
        return Picture.of(image, animated=_is_animated(image))
    size = image.size if pixels.orientation(image) < 5 else (image.height, image.width)
    stream.seek(0)
    return Picture(size, partial(_decode_jpeg, stream.read()))


def _decode_jpeg(data: bytes, reduction: int) -> Image.Image:
    with _decoding():
        image = read_header(BytesIO(data))
        image.draft(None, (max(1, image.width // reduction), max(1, image.height // reduction)))
        return pixels.upright_rgb(image)


def _is_animated(image: Image.Image) -> bool:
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
