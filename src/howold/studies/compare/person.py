"""One person, before and after."""

import math
from collections.abc import Sequence

import numpy as np

from howold.ages import LEVEL
from howold.ages.distribution import check_level
from howold.errors import DataError
from howold.pipeline import Face
from howold.studies.compare.change import Change, Verdict
from howold.studies.compare.student import critical_value

_NOISE, _FREEDOM = 3.0, 10


def compare_faces(before: Sequence[Face], after: Sequence[Face], level: float = LEVEL) -> Change:
    """The change in one person's apparent age. Raises DataError if a side has no age."""
    check_level(level)
    apparent = all(face.apparent_age is not None for face in (*before, *after) if face.age is not None)
    sides = [[a for f in side if (a := f.apparent_age if apparent else f.age) is not None] for side in (before, after)]
    for name, ages in zip(("before", "after"), sides, strict=True):
        if not ages:
            raise DataError(f"no face on the {name} side has an age")
    start, end = (float(np.mean(ages)) for ages in sides)
    variance = sum(max(_NOISE**2 - np.var(a), np.var(a) / max(len(a) - 1, 1)) for a in sides)
    change, margin = end - start, math.sqrt(variance) * critical_value(level, _FREEDOM)
    verdict = Verdict.NO_CHANGE if abs(change) <= margin else Verdict.OLDER if change > 0 else Verdict.YOUNGER
    notes = ["The noise between photos is assumed, not yet measured."]
    notes += ["The model gives no apparent age, so its real age stands in."] * (not apparent)
    return Change(start, end, change, change - margin, change + margin, margin, verdict, tuple(notes))
