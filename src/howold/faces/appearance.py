"""How a face looks in one frame: enough to tell it from its neighbours in a shot, and never stored or reported."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image

_FACE, _FACE_MARGIN = (0.21, 0.125, 0.79, 0.75), 1.3  # brow to chin, as shares of a crop with that margin
_SIDE = 28
_LEVELS, _MEAN_LEVEL = 12, 5  # of each colour channel


class Appearance(NamedTuple):
    """Two unit vectors. Features tell faces in one light apart, and colours outlast a change of pose or expression."""

    features: NDArray[np.float32]
    colours: NDArray[np.float32]

    @classmethod
    def of(cls, crop: Image.Image, features: NDArray[np.float32], margin: float = _FACE_MARGIN) -> "Appearance":
        """`margin` is that of the crop's framing."""
        # Square roots keep the few largest values from deciding alone.
        roots = np.sign(features) * np.sqrt(abs(features))
        return cls(_unit(roots - roots.mean()), _unit(np.sqrt(_colour_histogram(crop, margin))))

    def distances(self, other: "Appearance") -> NDArray[np.float64]:
        """In features and in colours, each from 0 to about 1.4."""
        return np.array([np.linalg.norm(ours - theirs) for ours, theirs in zip(self, other, strict=True)], float)


def _colour_histogram(crop: Image.Image, margin: float) -> NDArray[np.float32]:
    """At a standard brightness. Each pixel is shared among the nearest bins, so a slight change moves few of them."""
    left, top, right, bottom = ((0.5 + (share - 0.5) * _FACE_MARGIN / margin) * crop.width for share in _FACE)
    face = crop.resize((_SIDE, _SIDE), Image.Resampling.BOX, (left, top, right, bottom))
    pixels = np.asarray(face, np.float32).reshape(-1, 3)
    levels = np.minimum(pixels * _MEAN_LEVEL / max(pixels.mean(), 1), _LEVELS - 1)
    red, green, blue = np.maximum(1 - abs(levels.T[..., None] - np.arange(_LEVELS, dtype=np.float32)), 0)
    return np.einsum("pr,pg,pb->rgb", red, green, blue, optimize=True).ravel()


def _unit(vector: NDArray[np.float32]) -> NDArray[np.float32]:
    return vector / (np.linalg.norm(vector) or 1)
