"""Where a face is, in the form that the pipeline works with."""

import cmath
import math
from dataclasses import dataclass, replace

import numpy as np

from howold.faces import boxes
from howold.faces.align import FACE_FRAME, Points
from howold.faces.boxes import BOX, HIDDEN, SCORE, Rows
from howold.media import Picture

# The median landmarks of APPA-REAL validation faces, from the centre of their box, in units of its size.
_TYPICAL = np.array([-0.207 - 0.135j, 0.207 - 0.135j, 0.117j, -0.18 + 0.273j, 0.18 + 0.273j])
_TYPICAL_BOX = np.array([-0.43, -0.58, 0.43, 0.58])


@dataclass(frozen=True)
class FaceLocation:
    box: tuple[float, float, float, float]
    """Left, top, right and bottom, inside the picture."""
    landmarks: Points
    """Left eye, right eye, nose, left and right corner of the mouth, as seen in the upright face."""
    score: float | None
    """The detector's confidence, if there is one."""
    hidden: float = 0
    """The share of the face, from brows to chin, that seems to be covered."""
    doubt: str | None = None
    """Why this place cannot be trusted in an age check, such as that nothing detected a face in it."""
    is_given: bool = False
    """Whether the user, or their own detector, placed it."""

    @classmethod
    def of_row(cls, row: Rows, picture: Picture) -> "FaceLocation":
        hidden = row[HIDDEN:].tolist()  # the detector file of 0.1.0 has no such output
        return cls(clipped(row[BOX], picture), boxes.landmarks(row), float(row[SCORE]), *hidden)

    @classmethod
    def filling(cls, picture: Picture) -> "FaceLocation":
        """Returns an upright face that fills the picture."""
        side, centre = math.sqrt(picture.width * picture.height), complex(picture.width, picture.height) / 2
        landmarks = (FACE_FRAME.landmarks - (0.5 + 0.5j)) * side + centre
        doubt = "no face was detected, so the whole picture was taken as one"
        return cls((0, 0, picture.width, picture.height), landmarks, None, doubt=doubt)

    @property
    def size(self) -> float:
        """The square root of the box's area, in pixels."""
        left, top, right, bottom = self.box
        return math.sqrt((right - left) * (bottom - top))

    @property
    def roll(self) -> float:
        """How far the face is turned clockwise from upright, in radians."""
        return cmath.phase(FACE_FRAME.place(self.landmarks)[0])

    def turned(self, quarters: int, picture: Picture) -> "FaceLocation":
        """Returns this face of `picture`, as it lies in `picture.turned(quarters)`."""
        turn = (-1j) ** (quarters % 4)
        extent = turn * complex(picture.width, picture.height)
        shift = -complex(min(extent.real, 0), min(extent.imag, 0))
        a, b = turn * complex(*self.box[:2]) + shift, turn * complex(*self.box[2:]) + shift
        box = min(a.real, b.real), min(a.imag, b.imag), max(a.real, b.real), max(a.imag, b.imag)
        return replace(self, box=box, landmarks=turn * self.landmarks + shift)


def clipped(box: Rows, picture: Picture) -> tuple[float, float, float, float]:
    left, top, right, bottom = box.clip(0, [picture.width, picture.height] * 2).tolist()
    return left, top, right, bottom


def typical_landmarks(box: Rows) -> Points:
    """Returns where an upright, frontal face in that box has its landmarks."""
    return boxes.centre(box) + _TYPICAL * math.sqrt(boxes.areas(box))


def typical_box(landmarks: Points) -> Rows:
    """Returns the box that a detector would draw around those landmarks."""
    spread, typical = landmarks - landmarks.mean(), _TYPICAL - _TYPICAL.mean()
    size = float(np.linalg.norm(spread) / np.linalg.norm(typical))
    turn = cmath.rect(size, cmath.phase(np.vdot(typical, spread)))
    return boxes.moved(_TYPICAL_BOX, landmarks.mean() - turn * _TYPICAL.mean(), size)


def main_face(faces: list[FaceLocation], picture: Picture) -> FaceLocation | None:
    """Returns the large central face: the one that a portrait is of, and that its label belongs to."""
    return max(faces, key=lambda face: prominence(face.box, (picture.width, picture.height)), default=None)


def prominence(box: tuple[float, float, float, float], picture_size: tuple[int, int]) -> float:
    """Returns a face's size minus its distance from the picture's centre."""
    left, top, right, bottom = box
    off_centre = math.hypot(left + right - picture_size[0], top + bottom - picture_size[1]) / 2
    return math.sqrt((right - left) * (bottom - top)) - off_centre
