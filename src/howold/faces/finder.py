"""What the pipeline asks of any detector: search a picture, or fill in the landmarks of given boxes."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache, partial
from typing import NamedTuple

import numpy as np
from PIL import Image

from howold.errors import DataError, ModelError
from howold.faces import boxes
from howold.faces.detection import Detection, Detections, Detector, locate, read_detections, refuse_corners
from howold.faces.location import FaceLocation, typical_box
from howold.faces.quality import MIN_SIZE, TOO_SMALL
from howold.media import Picture

MIN_SCORE = 0.6
NO_FACE_IN_BOX = "no face was detected in the given box"

_SAME_FACE_IOU, _PART_OF_FACE = 0.3, 0.4


class Findings(NamedTuple):
    faces: list[FaceLocation]
    """The faces, largest first."""
    suspects: list[FaceLocation]
    """What may be a face, though it is too unclear to count as one. Only a thorough search has any."""


class FaceFinder(ABC):
    """A loaded detector, as `load_detector` returns it. It pickles, and is safe to share between threads."""

    is_default = False
    """Whether it runs the bundled weights."""

    def __init__(self, min_score: float = MIN_SCORE, *, thorough: bool = False) -> None:
        self.min_score, self.thorough = min_score, thorough

    @property
    def terms(self) -> str:
        """Who may use the detector."""
        return "not stated."

    @abstractmethod
    def search(self, picture: Picture, workers: int | None = 1) -> Findings:
        """Returns the faces of a picture, and the doubtful ones."""

    def detect(self, picture: Picture, workers: int | None = 1) -> list[FaceLocation]:
        """Returns the faces of a picture, largest first."""
        return self.search(picture, workers).faces

    def complete(
        self, picture: Picture, given: Sequence[Detection], workers: int | None = 1
    ) -> tuple[Findings, list[FaceLocation]]:
        """Finds landmarks for the `given` faces that lack them, and keeps their order and their boxes.

        Returns:
            Those faces with any suspects, and the other faces that a thorough search finds.
        """
        search = cache(partial(self.search, picture, workers))
        faces = [locate(one, picture) for one in given]
        for number, one in enumerate(given):
            if one.landmarks is None:
                if seen := self._face_in(picture, one, faces[number], search):
                    refuse_corners(np.asarray(one.box, float), np.array(seen.box), picture)
                faces[number] = _with_landmarks(faces[number], seen)
        others, suspects = search() if self.thorough else Findings([], [])
        for face in faces:
            same = _best_match(typical_box(face.landmarks), others + suspects)
            others, suspects = ([one for one in some if one is not same] for some in (others, suspects))
        return Findings(faces, suspects), others

    def _face_in(
        self, picture: Picture, given: Detection, place: FaceLocation, search: Callable[[], Findings]
    ) -> FaceLocation | None:
        return _best_match(np.array(place.box), search().faces)

    def _by_score(self, found: list[FaceLocation]) -> Findings:
        faces = [face for face in found if face.score is None or face.score >= self.min_score]
        doubtful = [face for face in found if face.score is not None and face.score < self.min_score]
        return Findings(sorted(faces, key=lambda face: -face.size), apart_from(faces, doubtful * self.thorough))


class CustomDetector(FaceFinder):
    """Runs a user's `Detector` or function on the whole picture."""

    def __init__(self, detector: Detector | Callable[[Image.Image], Detections]) -> None:
        super().__init__()
        self._detector = detector

    @property
    def terms(self) -> str:
        return str(getattr(self._detector, "terms", super().terms))

    def search(self, picture: Picture, workers: int | None = 1) -> Findings:
        detect = self._detector.detect if hasattr(self._detector, "detect") else self._detector
        found = detect(picture.whole().copy())  # the original is cropped later, and the detector may draw on its input
        try:
            return self._by_score([locate(one, picture) for one in read_detections(found)])
        except DataError as error:
            raise ModelError(f"the detector's output cannot be used: {error}") from error


def apart_from(faces: list[FaceLocation], suspects: list[FaceLocation]) -> list[FaceLocation]:
    """Returns the suspects that are not just a part of a face, or of another suspect."""
    taken = list(faces)
    for suspect in sorted(suspects, key=lambda face: -face.size):
        box, others = np.array(suspect.box), np.array([face.box for face in taken]).reshape(-1, 4)
        if not (boxes.shared_areas(box, others) > _PART_OF_FACE * boxes.areas(box)).any():
            taken.append(suspect)
    return taken[len(faces) :]


def _best_match(box: boxes.Rows, faces: list[FaceLocation]) -> FaceLocation | None:
    overlaps = boxes.iou(box, np.array([face.box for face in faces]).reshape(-1, 4))
    return faces[overlaps.argmax()] if overlaps.max(initial=0) > _SAME_FACE_IOU else None


def _with_landmarks(given: FaceLocation, seen: FaceLocation | None) -> FaceLocation:
    if seen is None:
        return replace(given, doubt=NO_FACE_IN_BOX)
    # A loose box must not carry a tiny face past the minimum size.
    return replace(seen, box=given.box, doubt=TOO_SMALL if seen.size < MIN_SIZE else seen.doubt)
