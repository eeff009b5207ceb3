"""Where a face is."""

import cmath
import math
from dataclasses import dataclass, replace

from howold.faces.align import FACE_FRAME, Points
from howold.media import Picture


@dataclass(frozen=True)
class Detection:
    box: tuple[float, float, float, float]
    """Left, top, right and bottom, inside the picture."""
    landmarks: Points
    """Left eye, right eye, nose, left and right corner of the mouth, as seen in the upright face."""
    score: float | None
    """None when the face was assumed, not found."""
    hidden: float = 0
    """The share of the face, from brows to chin, that seems to be covered."""

    @classmethod
    def filling(cls, picture: Picture) -> "Detection":
        """An upright face that fills the picture."""
        side = math.sqrt(picture.width * picture.height)
        landmarks = (FACE_FRAME.landmarks - (0.5 + 0.5j)) * side
        return cls((0, 0, picture.width, picture.height), landmarks + complex(picture.width, picture.height) / 2, None)

    @property
    def size(self) -> float:
        """The square root of the box's area, in pixels."""
        left, top, right, bottom = self.box
        return math.sqrt((right - left) * (bottom - top))

    @property
    def roll(self) -> float:
        """How far the face is turned clockwise from upright, in radians."""
        return cmath.phase(FACE_FRAME.place(self.landmarks)[0])

    def turned(self, quarters: int, picture: Picture) -> "Detection":
        """This face of `picture`, as it lies in `picture.turned(quarters)`."""
        turn = (-1j) ** (quarters % 4)
        extent = turn * complex(picture.width, picture.height)
        shift = -complex(min(extent.real, 0), min(extent.imag, 0))
        a, b = turn * complex(*self.box[:2]) + shift, turn * complex(*self.box[2:]) + shift
        box = min(a.real, b.real), min(a.imag, b.imag), max(a.real, b.real), max(a.imag, b.imag)
        return replace(self, box=box, landmarks=turn * self.landmarks + shift)


def subject(faces: list[Detection], picture: Picture) -> Detection | None:
    """The large central face: the one that a portrait is of, and that its label belongs to."""
    return max(faces, key=lambda face: prominence(face.box, (picture.width, picture.height)), default=None)


def prominence(box: tuple[float, float, float, float], picture_size: tuple[int, int]) -> float:
    """A face's size less its distance from the picture's centre."""
    left, top, right, bottom = box
    off_centre = math.hypot(left + right - picture_size[0], top + bottom - picture_size[1]) / 2
    return math.sqrt((right - left) * (bottom - top)) - off_centre
