"""Following faces from frame to frame, by place and, at most, by age: howold has no notion of who anyone is."""

import math
from array import array
from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from howold.ages import ABSENT, Estimate
from howold.faces import boxes
from howold.faces.detection import Detection

BEST_FRAMES = 5
_LOST_SECONDS = 1.5  # a face may turn away or be covered for this long
_FURTHEST = 1.0  # the most that a face may move, in its own sizes, plus the logarithm of its growth


class Glimpse(NamedTuple):
    """One face in one frame."""

    time: float
    face: Detection
    crop: Image.Image | None
    """None if the face is too small to judge."""
    quality: float
    age: Estimate = ABSENT
    """From this frame alone, where that was asked."""


class Track:
    """Keeps every box, packed, but only a few crops: the best of each stretch of time."""

    def __init__(self, first: Glimpse) -> None:
        self.best: list[Glimpse] = []
        self._path = array("d")
        self.add(first)

    def add(self, glimpse: Glimpse) -> None:
        self.last = glimpse
        self._path.extend((glimpse.time, *glimpse.face.box, glimpse.face.score or 0))
        if glimpse.crop:
            self.best.append(glimpse)
        if len(self.best) > BEST_FRAMES:
            closest = min(pairwise(self.best), key=lambda pair: pair[1].time - pair[0].time)
            worse = min(closest, key=lambda kept: kept.quality)
            self.best = [kept for kept in self.best if kept is not worse]

    def could_be(self, glimpse: Glimpse) -> bool:
        """Not if its age and that of our best frame each lie outside the other's interval, as after a dissolve."""
        own = max(self.best, key=lambda kept: kept.quality).age if self.best else ABSENT
        pairs = ((own.interval(), glimpse.age.age), (glimpse.age.interval(), own.age))
        return any(span is None or age is None or span[0] <= age <= span[1] for span, age in pairs)

    @property
    def path(self) -> NDArray[np.float64]:
        """A row of time, left, top, right, bottom and score for each glimpse."""
        return np.array(self._path).reshape(-1, 6)


class Tracker:
    def __init__(self) -> None:
        self.tracks: list[Track] = []

    def end(self, is_over: Callable[[Track], bool]) -> list[Track]:
        ended = [track for track in self.tracks if is_over(track)]
        self.tracks = [track for track in self.tracks if track not in ended]
        return ended

    def update(self, time: float, glimpses: Sequence[Glimpse]) -> list[Track]:
        """Gives each glimpse to the nearest free track or a new one, and returns the tracks that are now lost."""
        free_tracks, free_glimpses = dict(enumerate(self.tracks)), dict(enumerate(glimpses))
        distances = _distances([track.last.face for track in self.tracks], [glimpse.face for glimpse in glimpses])
        for old, new in sorted(np.argwhere(distances < _FURTHEST).tolist(), key=lambda pair: distances[*pair]):
            if old in free_tracks and new in free_glimpses and free_tracks[old].could_be(glimpses[new]):
                free_tracks.pop(old).add(free_glimpses.pop(new))
        self.tracks += map(Track, free_glimpses.values())
        return self.end(lambda track: time - track.last.time > _LOST_SECONDS)


def _distances(before: Sequence[Detection], after: Sequence[Detection]) -> NDArray[np.float64]:
    old_centres, new_centres = (np.array([boxes.centre(np.array(f.box)) for f in faces]) for faces in (before, after))
    old_sizes, new_sizes = (np.array([face.size for face in faces]) for faces in (before, after))
    moves = abs(old_centres[:, None] - new_centres) / np.sqrt(old_sizes[:, None] * new_sizes)
    return moves + abs(np.log(old_sizes[:, None] / new_sizes))


def frontality(face: Detection) -> float:
    """1 for a face that looks at the camera, falling as the nose leaves the middle of the eyes."""
    left_eye, right_eye, nose = face.landmarks[:3]
    across = right_eye - left_eye
    return math.exp(-2 * abs(((nose - left_eye) / across).real - 0.5)) if across else 0
