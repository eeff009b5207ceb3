"""A picture that decodes no more detail than is asked of it."""

import math
import os
import threading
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
_WHOLE_DECODE_PIXELS = 2_800_000  # a larger JPEG is first decoded as an overview
_OVERVIEW_PIXELS = 1_300_000
# Enlarging a decoded copy this much costs no accuracy, and saves decoding the file again.
_HARMLESS_ENLARGEMENT = 1.6


class Picture:
    """Upright RGB pixels. Coordinates are continuous and at full size: the first pixel spans 0..1."""

    def __init__(self, size: tuple[int, int], decode: Callable[[int], Image.Image], *, animated: bool = False) -> None:
        """`decode(n)` gives the picture at one nth of its size, for n = 1, 2, 4 or 8."""
        self.width, self.height = size
        self.animated = animated
        self._decode = decode
        self.overview_reduction = 2
        """The power of two that brings the picture down to about a megapixel."""
        while self.width * self.height > _OVERVIEW_PIXELS * self.overview_reduction**2:
            self.overview_reduction *= 2
        self._first = 1 if self.width * self.height <= _WHOLE_DECODE_PIXELS else min(self.overview_reduction, 8)
        self._copies = {self._first: decode(self._first)}
        self._lock = threading.Lock()

    @classmethod
    def of(cls, image: Image.Image, *, animated: bool = False) -> "Picture":
        rgb = pixels.upright_rgb(image)
        return cls(rgb.size, lambda n: rgb if n == 1 else rgb.reduce(n), animated=animated)

    def turned(self, quarters: int) -> "Picture":
        """Turned anticlockwise by that many quarters."""
        size = (self.height, self.width) if quarters % 2 else (self.width, self.height)
        return Picture(size, lambda n: self._copy(n).rotate(90 * quarters, expand=True), animated=self.animated)

    def whole(self) -> Image.Image:
        return self.reduced(1)[0]

    def reduced(self, at_least: int) -> tuple[Image.Image, int]:
        """The whole picture, smaller by a whole factor, and how many full-size pixels each of its own spans.

        Whole factors are several times faster than free scaling. Do not change the image: it may be shared.
        """
        decoded, image = self._copy_for(at_least)
        further = math.ceil(at_least / decoded)
        return image.reduce(further) if further > 1 else image, further * decoded

    def warp(self, step: complex, origin: complex, side: int, *, spare: float = 1) -> Image.Image:
        """A square crop whose point x + iy shows this picture at origin + step * (x + iy); black outside it.

        If that takes more detail than is decoded, `spare` times more is fetched, for a finer crop that will follow.
        """
        _, image = self._copy_for(abs(step) * _HARMLESS_ENLARGEMENT, spare)
        x_scale, y_scale = image.width / self.width, image.height / self.height
        shrink, left, top = abs(step) * x_scale, 0, 0
        if (reduction := math.ceil(shrink / 2)) > 1:  # leaves at most two pixels to each of the crop's
            corners = [origin + step * side * corner for corner in (0, 1, 1j, 1 + 1j)]
            left, right = _span([corner.real * x_scale for corner in corners], image.width)
            top, bottom = _span([corner.imag * y_scale for corner in corners], image.height)
            image = image.reduce(reduction, (left, top, right, bottom))
        # Averaging 2 x 2 nearest samples antialiases, which Pillow's bilinear transform does not, in half its time.
        samples, resampling = (2, Image.Resampling.NEAREST) if shrink >= 1 else (1, Image.Resampling.BILINEAR)
        step /= samples
        x_row = (step.real * x_scale, -step.imag * x_scale, origin.real * x_scale - left)
        y_row = (step.imag * y_scale, step.real * y_scale, origin.imag * y_scale - top)
        matrix = [value / reduction for value in x_row + y_row]
        return image.transform((side * samples,) * 2, Image.Transform.AFFINE, matrix, resampling).reduce(samples)

    def _copy_for(self, coarsest: float, spare: float = 1) -> tuple[int, Image.Image]:
        """A copy that is reduced no more than `coarsest` times, with its reduction.

        Which one never depends on what was asked before, so that threads cannot change a result.
        """
        coarsest = max(coarsest, 1)
        reduction = self._first
        if reduction > coarsest:
            reduction = next(n for n in _JPEG_REDUCTIONS if n <= max(coarsest / spare, 1))
        return reduction, self._copy(reduction)

    def _copy(self, reduction: int) -> Image.Image:
        with self._lock:
            if reduction not in self._copies:
                self._copies[reduction] = self._decode(reduction)
            return self._copies[reduction]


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
