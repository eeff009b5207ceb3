"""Whether a picture that is stored beside another shows anything of its own."""

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageFilter

SKETCH_SIDE = 128
# In grey levels of 255.
_BLACK = 24
_MOST_COPY_ERROR = 32
_FAINTEST_DETAIL = 4
# Most photos have detail in a larger share of its pixels, and the edges of two unrelated photos agree less.
_MOST_MAP_DETAIL, _LEAST_MAP_AGREEMENT = 0.08, 0.3


def is_copy(other: Image.Image, picture: Image.Image, side: int = SKETCH_SIDE) -> bool:
    """Returns whether both show the same, at any size or rotation, and with or without a preview's black bars."""
    other, picture = other.convert("L"), picture.convert("L")
    return _matches(other, picture, side) or _matches(_without_bars(other), _without_bars(picture), side)


def is_blank(other: Image.Image) -> bool:
    return not _detail(_sketch(other)).any()


def is_map(other: Image.Image, picture: Image.Image) -> bool:
    """A depth map, a matte or a gain map is mostly smooth, or has its edges where the picture has them."""
    sketch = _sketch(other)
    if _detail(sketch).mean() <= _MOST_MAP_DETAIL:
        return True
    edges, shown = _edges(sketch), _sketch(picture)
    for quarters in range(4):
        # Squaring a gradient doubles its angle, so that an edge agrees with its negative.
        directions = np.exp(-2j * np.angle(_edges(shown.rotate(90 * quarters))))
        if (edges**2 * directions).real.sum() >= _LEAST_MAP_AGREEMENT * (abs(edges) ** 2).sum():
            return True
    return False


def _matches(other: Image.Image, picture: Image.Image, side: int) -> bool:
    side = max(min(side, min(other.size) // 2, *picture.size), 1)  # halved, since a cheaply made preview is jagged
    copy, original = (_blurred(_sketch(image, side)) for image in (other, picture))
    return any(abs(np.rot90(copy, quarters) - original).max() <= _MOST_COPY_ERROR for quarters in range(4))


def _without_bars(grey: Image.Image) -> Image.Image:
    return grey.crop(grey.point([255 * (level > _BLACK) for level in range(256)]).getbbox())


def _sketch(image: Image.Image, side: int = SKETCH_SIDE) -> Image.Image:
    return image.convert("L").resize((side, side), Image.Resampling.BILINEAR)


def _blurred(sketch: Image.Image) -> NDArray[np.int16]:
    return np.asarray(sketch.filter(ImageFilter.BoxBlur(1)), np.int16)


def _detail(sketch: Image.Image) -> NDArray[np.bool_]:
    return abs(np.asarray(sketch) - _blurred(sketch)) >= _FAINTEST_DETAIL


def _edges(sketch: Image.Image) -> NDArray[np.complex64]:
    down, across = np.gradient(np.asarray(sketch, np.float32))
    return np.asarray(across + 1j * down)
