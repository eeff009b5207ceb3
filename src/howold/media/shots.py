"""Choosing the frames to look at: a few a second, and both sides of every cut.

A cut is a change from one frame to the next that stands out from the motion in the frames around it.
"""

import math
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, pairwise
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

if TYPE_CHECKING:
    from howold.media.video import Frame

Cells = NDArray[np.float32]
"""How much each cell of a frame's sketch differs from the frame before, in levels of 0 to 255."""

_ALWAYS_A_CUT = 35
_CUT_IN_FRAME, _CUT_IN_FACE, _CUT_IN_PART = 5, 8, 16  # beyond what the motion explains
_MOTION_ALLOWANCE = 1.5
_NEARBY_FRAMES, _NEARBY_SECONDS = 3, 0.45
_PARTS = 8  # a side


@dataclass(frozen=True)
class Change:
    cells: Cells
    nearby: list[Cells]

    @cached_property
    def is_cut(self) -> bool:
        return bool(self.cells.mean() > _ALWAYS_A_CUT) or self._stands_out(np.mean, _CUT_IN_FRAME)

    def is_cut_within(self, left: float, top: float, right: float, bottom: float) -> bool:
        """Also for a face that is swapped before the same backdrop, or in one tile of a call. In shares of a side."""
        rows, columns = (_cells_between(*span, len(self.cells)) for span in ((top, bottom), (left, right)))
        return self.is_cut or self._stands_out(lambda cells: cells[rows, columns].mean(), _CUT_IN_FACE)

    def is_cut_anywhere(self) -> bool:
        return self.is_cut or self._stands_out(_means_of_parts, _CUT_IN_PART)

    def _stands_out(self, measure: Callable[[Cells], Any], least: float) -> bool:
        if (change := measure(self.cells)).max() <= least:
            return False
        # The largest change nearby may be another cut, so the second largest is taken for the motion.
        motion = np.sort([measure(cells) for cells in self.nearby], axis=0)[-2] if len(self.nearby) > 1 else 0
        return bool(np.max(change - _MOTION_ALLOWANCE * motion) > least)


def _means_of_parts(cells: Cells) -> Cells:
    side = len(cells) // _PARTS
    return cells.reshape(_PARTS, side, -1).sum(axis=1).reshape(_PARTS, _PARTS, side).sum(axis=2) / side**2


def _cells_between(start: float, end: float, side: int) -> slice:
    first = min(int(start * side), side - 1)
    return slice(first, max(math.ceil(end * side), first + 1))


@dataclass(frozen=True)
class SampledFrame:
    frame: "Frame"
    changes: list[Change]
    """Into each frame since the sample before, this one included."""


def sample_frames(frames: Iterable["Frame"], fps: float) -> Iterator[SampledFrame]:
    """Yields the frame on show at each of `fps` ticks a second, and the first and last of every shot, however short."""
    changes: list[Change] = []
    starts_shot = True
    for frame, following, change in _steps(frames):
        ends_shot = change is None or change.is_cut_anywhere()
        if starts_shot or ends_shot or math.ceil(frame.time * fps) < math.ceil(following * fps):
            yield SampledFrame(frame, changes)
            changes = []
        changes += [change] if change else []
        starts_shot = ends_shot


def _steps(frames: Iterable["Frame"]) -> Iterator[tuple["Frame", float, Change | None]]:
    """Each frame, with the time of the next and the change into that. The last has none."""
    waiting: deque[tuple[Frame, float, Cells | None]] = deque()
    passed: deque[tuple[float, Cells | None]] = deque(maxlen=_NEARBY_FRAMES)
    for frame, following in pairwise(chain(frames, [None])):
        if frame:
            waiting.append((frame, (following or frame).time, _difference(frame, following) if following else None))
        while len(waiting) > (_NEARBY_FRAMES if following else 0):
            due, time, cells = waiting.popleft()
            around = chain(passed, (step[1:] for step in waiting))
            nearby = [other for at, other in around if other is not None and abs(at - time) <= _NEARBY_SECONDS]
            yield due, time, None if cells is None else Change(cells, nearby)
            passed.append((time, cells))


def _difference(before: "Frame", after: "Frame") -> Cells:
    if (before.stored.width, before.stored.height) != (after.stored.width, after.stored.height):
        return np.full(after.sketch.shape[:2], 255, np.float32)  # the boxes so far no longer apply
    return np.abs(np.subtract(after.sketch, before.sketch, dtype=np.float32)) @ np.full(3, 1 / 3, np.float32)
