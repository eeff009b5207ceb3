"""A picture that decodes no more detail than is asked of it."""

import math
import threading
from collections.abc import Callable
from functools import partial
from typing import Any

from PIL import Image

from howold.media import pixels
from howold.media.colour import Conversion

_JPEG_REDUCTIONS = (8, 4, 2, 1)
WHOLE_DECODE_PIXELS = 2_800_000  # a larger JPEG is first decoded as an overview
_OVERVIEW_PIXELS = 1_300_000
# Enlarging a decoded copy this much costs no accuracy, and saves decoding the file again.
_HARMLESS_ENLARGEMENT = 1.6
_MOST_SHRINK_SAMPLED = 2.5  # beyond this, the 2 x 2 samples behind a pixel of a crop would leave gaps


class Picture:
    """Upright sRGB pixels. Coordinates are continuous and at full size: the first pixel spans 0..1."""

    def __init__(
        self,
        size: tuple[int, int],
        decode: Callable[[int], Image.Image],
        to_srgb: Conversion | None = None,
        *,
        unread: str | None = None,
    ) -> None:
        """`decode(n)` gives the picture at one nth of its size, for n = 1, 2, 4 or 8.

        `to_srgb` is applied to each crop or reduced copy, which takes far less time than converting a whole photo.
        """
        self.width, self.height = size
        self.unread = unread
        """What its file holds besides this picture, such as "further frames"; None if nothing."""
        self.layers: list[Callable[[], Image.Image]] = []
        """Each decodes something of its file that should show nobody new: a map, or what transparency hides."""
        self._decode, self._to_srgb = decode, to_srgb
        self.overview_reduction = 2
        """The power of two that brings the picture down to about a megapixel."""
        while self.width * self.height > _OVERVIEW_PIXELS * self.overview_reduction**2:
            self.overview_reduction *= 2
        self._first = 1 if self.width * self.height <= WHOLE_DECODE_PIXELS else min(self.overview_reduction, 8)
        self._copies = {self._first: decode(self._first)}
        self._lock = threading.Lock()

    @classmethod
    def of(cls, image: Image.Image, to_srgb: Conversion | None = None, *, copy: bool = False) -> "Picture":
        """Wraps a PIL image. With `copy`, the caller may go on to change `image`."""
        rgb, rgba = pixels.upright_rgb_and_rgba(image)
        picture = cls.of_rgb(rgb.copy() if copy and rgb is image else rgb, to_srgb)
        if rgba and rgba.getchannel("A").getextrema() != (255, 255):
            picture.layers.append(partial(rgba.convert, "RGB"))
        return picture

    @classmethod
    def of_rgb(cls, rgb: Image.Image, to_srgb: Conversion | None = None) -> "Picture":
        """Wraps pixels that are upright already, whatever their tags say."""
        return cls(rgb.size, lambda n: rgb if n == 1 else rgb.reduce(n), to_srgb)

    def __reduce__(self) -> tuple[Any, ...]:
        layers = [decode().copy for decode in self.layers]
        return Picture.of_rgb, (self.whole(),), {"unread": self.unread, "layers": layers}

    def in_srgb(self) -> "Picture":
        """Returns the picture converted to sRGB as a whole, instead of crop by crop."""
        picture = Picture.of_rgb(self.whole())
        picture.layers = self.layers
        return picture

    def turned(self, quarters: int) -> "Picture":
        """Returns the picture turned anticlockwise by that many quarter turns."""
        size = (self.height, self.width) if quarters % 2 else (self.width, self.height)
        return Picture(
            size, lambda n: self._copy(n).rotate(90 * quarters, expand=True), self._to_srgb, unread=self.unread
        )

    def whole(self) -> Image.Image:
        return self.reduced(1)[0]

    def reduced(self, at_least: int) -> tuple[Image.Image, int]:
        """Returns the whole picture, smaller by a whole factor, and how many full-size pixels each of its own spans.

        Whole factors are several times faster than free scaling. Do not change the image: it may be shared.
        """
        image, factor = self.reduced_as_stored(at_least)
        return self._in_srgb(image), factor

    def reduced_as_stored(self, at_least: int) -> tuple[Image.Image, int]:
        """Like `reduced`, in the file's own colour space."""
        decoded, image = self._copy_for(at_least)
        further = math.ceil(at_least / decoded)
        return image.reduce(further) if further > 1 else image, further * decoded

    def fitted(self, long_side: int) -> Image.Image:
        """Returns a copy of the whole picture, with no metadata, made smaller if it is longer than `long_side`."""
        image = self.reduced(max(max(self.width, self.height) // long_side, 1))[0].copy()
        image.thumbnail((long_side, long_side), Image.Resampling.LANCZOS)
        image.info = {}
        return image

    def warp(self, step: complex, origin: complex, side: int, *, spare: float = 1) -> Image.Image:
        """Returns a square crop whose point x + iy shows this picture at origin + step * (x + iy); black outside it.

        If that takes more detail than is decoded, `spare` times more is fetched, for a finer crop that will follow.
        """
        _, image = self._copy_for(abs(step) * _HARMLESS_ENLARGEMENT, spare)
        x_scale, y_scale = image.width / self.width, image.height / self.height
        shrink, left, top = abs(step) * x_scale, 0, 0
        if (reduction := math.ceil(shrink / _MOST_SHRINK_SAMPLED)) > 1:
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
        crop = image.transform((side * samples,) * 2, Image.Transform.AFFINE, matrix, resampling).reduce(samples)
        return self._in_srgb(crop)

    def _in_srgb(self, image: Image.Image) -> Image.Image:
        return self._to_srgb(image) if self._to_srgb else image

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
