"""How much of a face there is to judge."""

import numpy as np
from PIL import Image

from howold.faces.align import FACE_FRAME
from howold.faces.location import FaceLocation
from howold.media import Picture

MIN_SIZE = 24  # below this, children start to be read as adults
TOO_SMALL = "the face is too small"
_SIDE, _LAG = 96, 3
_MOST_HIDDEN, _MOST_OUTSIDE = 0.25, 0.22
_WHOLE_FACE = (np.linspace(0.15, 0.85, 8) + 1j * np.linspace(0.03, 0.97, 12)[:, None]).ravel()


def quality_issue(face: FaceLocation, picture: Picture) -> str | None:
    """Returns why a face is unfit for an age check, if it is: the evidence for checks comes from whole, bare faces."""
    if face.doubt:
        return face.doubt
    if face.size < MIN_SIZE:
        return TOO_SMALL
    if _share_outside(face, picture) > _MOST_OUTSIDE:
        return "too much of the face is cut off"
    return "too much of the face is covered" if face.hidden > _MOST_HIDDEN else None


def _share_outside(face: FaceLocation, picture: Picture) -> float:
    step, origin = FACE_FRAME.place(face.landmarks)
    points = origin + step * _WHOLE_FACE - complex(picture.width, picture.height) / 2
    return float(((abs(points.real) > picture.width / 2) | (abs(points.imag) > picture.height / 2)).mean())


def detail(crop: Image.Image) -> float:
    """Contrast at the scale of wrinkles in the middle of an aligned crop: about 16 in a sharp photo, 0 in a flat one.

    It is the mean second difference of the grey levels, taken a few pixels apart so that noise counts for little.
    """
    quarter = crop.width // 4
    middle = crop.crop((quarter, quarter, 3 * quarter, 3 * quarter)).convert("L").resize((_SIDE, _SIDE))
    grey = np.asarray(middle, dtype=np.int16)
    both_ways = np.concatenate([grey, grey.T], axis=1)
    return float(np.abs(both_ways[2 * _LAG :] + both_ways[: -2 * _LAG] - 2 * both_ways[_LAG:-_LAG]).mean())
