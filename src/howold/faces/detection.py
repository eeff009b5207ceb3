"""What a user's own detector returns, and how those boxes and landmarks are validated."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
from numpy.typing import ArrayLike, NDArray
from PIL import Image

from howold.errors import DataError
from howold.faces import boxes
from howold.faces.location import FaceLocation, clipped, typical_box, typical_landmarks
from howold.media import Picture

NO_LANDMARKS = "the face has no landmarks, so it could not be aligned as an age check needs"

_BOX_FORMAT = "four numbers (x, y, width, height) in pixels"
_LANDMARK_FORMAT = "five (x, y) points in pixels: the eyes, the nose and the corners of the mouth, left before right"
_MOST_OUTSIDE = 0.25  # of a box that would fit the picture if it were read as two corners
_GOOD_IOU, _CLEAR_LEAD = 0.6, 0.35


@dataclass(frozen=True)
class Detection:
    """One face that a detector found. Coordinates are pixels, from the top left corner of the image.

    Args:
        box: The face's (x, y, width, height), from forehead to chin.
        landmarks: Five (x, y) points: left eye, right eye, nose, left and right corner of the mouth. Left is the
            viewer's, with the face upright. Without them the face is taken to be upright, and passes no age check.
        score: The detector's confidence, from 0 to 1.
    """

    box: ArrayLike
    landmarks: ArrayLike | None = None
    score: float | None = None


Detections = Iterable[Detection | Sequence[float] | NDArray[Any]] | None


class Detector(Protocol):
    """A face detector. A plain function with the signature of `detect` serves too.

    An optional attribute `terms` says who may use it.
    """

    def detect(self, image: Image.Image, /) -> Detections:
        """Returns a `Detection` or an (x, y, width, height) box for each face in an upright RGB image.

        Several threads may call it at once.
        """


def pair_up(given_boxes: ArrayLike | None, landmarks: ArrayLike | None) -> list[Detection]:
    """Returns the faces that the keywords `boxes` and `landmarks` describe. Either may be absent."""
    if landmarks is None:
        return read_detections(given_boxes)
    points = [_points(one) for one in _as_list(landmarks)]
    if given_boxes is None:
        edges = map(typical_box, points)
        faces = [Detection(np.concatenate([box[:2], box[2:] - box[:2]])) for box in edges]
    elif len(faces := read_detections(given_boxes)) != len(points):
        raise DataError(f"there are {len(faces)} boxes and {len(points)} sets of landmarks; each box needs one")
    return [Detection(face.box, own.view(float), face.score) for face, own in zip(faces, points, strict=True)]


def read_detections(found: Any) -> list[Detection]:
    items = [] if found is None else _as_list(found)
    return [item if isinstance(item, Detection) else Detection(item) for item in items]


def locate(detection: Detection, picture: Picture) -> FaceLocation:
    """Returns the face's place in the picture, with typical landmarks if it has none.

    Raises:
        DataError: if its box, landmarks or score cannot be right.
    """
    box = _numbers(detection.box, [(4,)], f"each box in the list must be {_BOX_FORMAT}")
    edges, name = np.concatenate([box[:2], box[:2] + box[2:]]), _describe(box)
    if (box[2:] <= 1).any():
        raise DataError(f"{name} is not over a pixel wide and high; a box is {_BOX_FORMAT}")
    inside = clipped(edges, picture)
    if not (share_inside := boxes.areas(np.array(inside)) / boxes.areas(edges)):
        raise DataError(f"{name} lies outside the picture of {picture.width}x{picture.height} pixels")
    if could_be_corners(box, picture) and share_inside < 1 - _MOST_OUTSIDE:
        raise _corners_error(box)
    score = None if detection.score is None else float(_numbers(detection.score, [()], "a score must be a number"))
    if score is not None and not 0 <= score <= 1:
        raise DataError(f"a score must be from 0 to 1, not {score:g}")
    if detection.landmarks is None:
        return FaceLocation(inside, typical_landmarks(edges), score, doubt=NO_LANDMARKS, is_given=True)

    points = _points(detection.landmarks)
    centre = points.mean()
    if not (edges[0] <= centre.real <= edges[2] and edges[1] <= centre.imag <= edges[3]):
        raise DataError(f"the landmarks lie outside {name}; they must be in the picture's pixels, as (x, y)")
    refuse_corners(box, typical_box(points), picture)
    return FaceLocation(inside, points, score, is_given=True)


def could_be_corners(box: boxes.Rows, picture: Picture) -> bool:
    """Returns whether (x, y, width, height) would also make sense as (left, top, right, bottom)."""
    return bool((box[:2] < box[2:]).all() and (box[2:] <= (picture.width, picture.height)).all())


def refuse_corners(box: boxes.Rows, face: boxes.Rows, picture: Picture) -> None:
    """Raises DataError if `box` fits the edges of its `face` clearly better when it is read as two corners."""
    if could_be_corners(box, picture):
        as_corners, as_stated = boxes.iou(face, np.array([box, [*box[:2], *(box[:2] + box[2:])]]))
        if as_corners > max(_GOOD_IOU, as_stated + _CLEAR_LEAD):
            raise _corners_error(box)


def _corners_error(box: boxes.Rows) -> DataError:
    return DataError(f"{_describe(box)} seems to be (left, top, right, bottom); a box is {_BOX_FORMAT}")


def _describe(box: boxes.Rows) -> str:
    return "the box ({:g}, {:g}, {:g}, {:g})".format(*box)


def _as_list(faces: Any) -> list[Any]:
    if isinstance(faces, str | bytes) or not isinstance(faces, Iterable):
        raise DataError(f"faces must be given as a list with one item for each, not as {type(faces).__name__}")
    return list(faces)


def _points(landmarks: Any) -> NDArray[np.complex128]:
    numbers = _numbers(landmarks, [(5, 2), (10,)], f"each face in the list must have {_LANDMARK_FORMAT}")
    points = numbers.ravel().view(complex)
    if abs(points - points.mean()).max() < 1:
        raise DataError(f"the landmarks all lie within a pixel; they must be {_LANDMARK_FORMAT}")
    # With left and right swapped, the aligned crop would show a far wider scene than the face.
    across, down = (points[1] - points[0]) + (points[4] - points[3]), points[3:].sum() - points[:2].sum()
    if (down * across.conjugate()).imag < -0.25 * abs(down) ** 2:
        raise DataError(f"the landmarks are mirrored, or in (y, x) order; they must be {_LANDMARK_FORMAT}")
    return points


def _numbers(value: Any, shapes: list[tuple[int, ...]], rule: str) -> boxes.Rows:
    try:
        numbers = np.asarray(value).astype(float, order="C")
    except (TypeError, ValueError):
        numbers = np.array(np.nan)
    if numbers.shape not in shapes or not np.isfinite(numbers).all():
        raise DataError(f"{rule}, not {value!r:.100}")
    return numbers
