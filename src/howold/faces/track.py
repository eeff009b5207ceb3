"""Following faces from frame to frame, by motion and appearance. In doubt, a new track starts.

A track's appearances go when it ends, so howold has no notion of who anyone is.
"""

import math
from array import array
from collections import deque
from collections.abc import Callable, Sequence
from itertools import pairwise, product
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from howold.ages import Answer
from howold.faces import boxes
from howold.faces.appearance import Appearance
from howold.faces.location import FaceLocation

BEST_FRAMES = 5
STRETCH_FRAMES = 3
_LOST_SECONDS = 1.5  # a face may turn away or be covered for this long
_EDGE_PIXELS = 2

# Motion, in face sizes from where a face was expected, plus the logarithm of its growth.
_FURTHEST, _MOST_SURPRISE = 3.0, 1.5
_STOPPING = 1.5  # a face may also stop, which is this much more surprising than going on
_LEAST_VELOCITY_SECONDS = 0.15  # over less, the jitter of a box would pass for speed

# Appearance. A pair is for features and for colours. `python -m benchmarks.tracking` shows what a change does.
_REMEMBERED, _REMEMBER_EVERY_SECONDS = 20, 0.24
_WEIGHTS = np.array([0.83, 0.17])
_FIRST_STEP = np.array([0.45, 0.12])  # assumed until a track has steps of its own
_DRIFT, _DRIFT_PER_STEP = np.array([0.93, 0.3]), np.array([0.8, 1.5])

# The cost of a match is its distance in appearance plus a price for its surprise in motion.
_SURPRISE_PRICE = 0.08
_COST_AFTER_ABSENCE = 0.42
_COST, _COST_PER_STEP, _COST_AT_EDGE = 0.46, 0.72, 0.3
_CLEAR_LEAD = 0.04  # over every rival match


class Observation(NamedTuple):
    """One face in one frame."""

    time: float
    frame_size: tuple[int, int]
    face: FaceLocation
    appearance: Appearance
    is_suspect: bool = False
    crop: Image.Image | None = None
    """None if the face is only suspected, or too small to judge."""
    quality: float = 0
    answer: Answer | None = None
    """From this frame alone, where that was asked."""
    quality_issue: str | None = None

    @property
    def centre(self) -> complex:
        return boxes.centre(np.array(self.face.box))

    @property
    def cut_sides(self) -> list[bool]:
        """Whether the face meets the frame's left, top, right and bottom edge."""
        (left, top, right, bottom), (width, height) = self.face.box, self.frame_size
        return [room < _EDGE_PIXELS for room in (left, top, width - right, height - bottom)]


class Track:
    """Keeps every box, packed, but only a few crops: the best of each stretch of time."""

    def __init__(self, first: Observation) -> None:
        self.best: list[Observation] = []
        self.last = first
        self.is_suspect = True
        """Whether no frame has shown it clearly enough to count as a face."""
        self._path = array("d")
        self._velocity = 0j
        self._remembered = deque([first._replace(crop=None)], _REMEMBERED)
        self._steps = deque[NDArray[np.float64]](maxlen=_REMEMBERED - 1)
        self._usual_step = _FIRST_STEP
        """How much the appearance changes from one remembered observation to the next."""
        self._answers = deque[Answer](maxlen=STRETCH_FRAMES)
        self._youngest: Answer | None = None
        self.add(first)

    def add(self, observation: Observation) -> None:
        seconds = max(observation.time - self.last.time, _LEAST_VELOCITY_SECONDS)
        self._velocity = (observation.centre - self.last.centre) / seconds
        self.last = observation
        self.is_suspect &= observation.is_suspect
        self._path.extend((observation.time, *observation.face.box, observation.face.score or 0))
        if observation.time - self._remembered[-1].time >= _REMEMBER_EVERY_SECONDS:
            self._remember(observation)
        if observation.crop:
            self._keep_best(observation)
        if observation.answer:
            self._keep_youngest(observation.answer)

    def cost(self, observation: Observation, previous_time: float) -> float:
        """How poorly the observation would continue this track; infinite if it may be someone else.

        `previous_time` is that of the sampled frame before the observation's own.
        """
        expected = self.last.centre + self._velocity * (observation.time - self.last.time)
        if (surprise := self._surprise(observation, expected)) > _FURTHEST:
            return math.inf
        known = [*self._remembered, self.last]
        distances = np.array([observation.appearance.distances(old.appearance) for old in known])
        # In a dissolve each frame is like the last, but the face drifts further than its small steps explain.
        comparable = distances[[old.cut_sides == observation.cut_sides for old in known]]
        if (comparable > _DRIFT + _DRIFT_PER_STEP * self._usual_step).any():
            return math.inf
        cost = float((distances @ _WEIGHTS).min()) + _SURPRISE_PRICE * min(surprise, _MOST_SURPRISE)
        width, height = observation.frame_size
        if self.last.time < previous_time or not (0 < expected.real < width and 0 < expected.imag < height):
            limit = _COST_AFTER_ABSENCE  # it was out of sight, or on its way out, so anyone could have taken its place
        else:
            limit = _COST + _COST_PER_STEP * float(self._usual_step @ _WEIGHTS)
            limit += _COST_AT_EDGE * (
                observation.cut_sides != self.last.cut_sides
            )  # a face looks different when cut off
        return cost if cost < limit else math.inf

    @property
    def path(self) -> NDArray[np.float64]:
        """A row of time, left, top, right, bottom and score for each observation."""
        return np.array(self._path).reshape(-1, 6)

    @property
    def stretches(self) -> tuple[Answer, ...]:
        """The median answer of the youngest `STRETCH_FRAMES` frames in a row, or a shorter track's youngest answer."""
        return (self._youngest,) if self._youngest else tuple(sorted(self._answers, key=_age)[:1])

    def _surprise(self, observation: Observation, expected: complex) -> float:
        miss = min(abs(observation.centre - expected), _STOPPING * abs(observation.centre - self.last.centre))
        before, after = self.last.face.size, observation.face.size
        return miss / math.sqrt(before * after) + abs(math.log(after / before))

    def _remember(self, observation: Observation) -> None:
        self._steps.append(observation.appearance.distances(self._remembered[-1].appearance))
        self._usual_step = np.median([_FIRST_STEP, *self._steps], axis=0)
        self._remembered.append(observation._replace(crop=None))

    def _keep_best(self, observation: Observation) -> None:
        self.best.append(observation)
        if len(self.best) > BEST_FRAMES:
            closest = min(pairwise(self.best), key=lambda pair: pair[1].time - pair[0].time)
            worse = min(closest, key=lambda kept: (not kept.quality_issue, kept.quality))
            self.best = [kept for kept in self.best if kept is not worse]

    def _keep_youngest(self, answer: Answer) -> None:
        self._answers.append(answer)
        if len(self._answers) == STRETCH_FRAMES:
            median = sorted(self._answers, key=_age)[STRETCH_FRAMES // 2]
            self._youngest = min(self._youngest or median, median, key=_age)


class Tracker:
    def __init__(self) -> None:
        self.tracks: list[Track] = []
        self._time = -math.inf

    def end(self, is_over: Callable[[Track], bool]) -> list[Track]:
        ended = [track for track in self.tracks if is_over(track)]
        self.tracks = [track for track in self.tracks if track not in ended]
        return ended

    def update(self, time: float, observations: Sequence[Observation]) -> list[Track]:
        """Gives each observation to the track that it clearly continues or to a new one. Returns the lost tracks."""
        pairs = product(self.tracks, observations)
        costs = np.reshape([track.cost(one, self._time) for track, one in pairs], (len(self.tracks), len(observations)))
        unmatched = dict(enumerate(observations))
        for old, new in _clear_matches(costs):
            self.tracks[old].add(unmatched.pop(new))
            costs[old] = costs[:, new] = math.inf
        # Tracks that tied must end, or they would tie with their successors in every later frame.
        tied = [track for track, row in zip(self.tracks, costs, strict=True) if np.isfinite(row).any()]
        self.tracks += map(Track, unmatched.values())
        self._time = time
        return self.end(lambda track: track in tied or time - track.last.time > _LOST_SECONDS)


def _clear_matches(costs: NDArray[np.float64]) -> list[tuple[int, int]]:
    """Pairs of row and column, cheapest first, without those that a rival for the row or the column comes close to."""
    costs, matches = costs.copy(), []
    for row, column in sorted(np.argwhere(np.isfinite(costs)).tolist(), key=lambda pair: costs[*pair]):
        bar = costs[row, column] + _CLEAR_LEAD
        if math.isfinite(bar) and (costs[row] < bar).sum() == (costs[:, column] < bar).sum() == 1:
            matches.append((row, column))
            costs[row] = costs[:, column] = math.inf
    return matches


def _age(answer: Answer) -> float:
    return answer.real.age or 0


def frontality(face: FaceLocation) -> float:
    """1 for a face that looks at the camera, falling as the nose leaves the middle of the eyes."""
    left_eye, right_eye, nose = face.landmarks[:3]
    across = right_eye - left_eye
    return math.exp(-2 * abs(((nose - left_eye) / across).real - 0.5)) if across else 0
