"""Student's t distribution, computed here because the base install has no SciPy."""

import math

import numpy as np
from numpy.typing import NDArray

_STEPS = 4000
_NEGLIGIBLE = 12  # standard deviations


def critical_value(level: float, freedom: float) -> float:
    """Returns the t that |T| stays within with probability `level`, for 1 or more degrees of `freedom`."""
    angles, tails = _tails(freedom)
    return math.sqrt(freedom) * math.tan(np.interp(1 - level, tails, angles))


def two_sided_p(t: float, freedom: float) -> float:
    """Returns the probability that |T| exceeds |t|."""
    angles, tails = _tails(freedom)
    return float(np.interp(-math.atan(abs(t) / math.sqrt(freedom)), -angles, tails))


def _tails(freedom: float) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """Returns falling values of the angle atan(|T| / sqrt(freedom)), and the probability beyond each."""
    # That angle is bounded and has the density cos ** (freedom - 1), so it is easily summed.
    angles = np.linspace(min(np.pi / 2, _NEGLIGIBLE / np.sqrt(freedom)), 0, _STEPS + 1)
    beyond = np.concatenate([[0], (np.cos((angles[1:] + angles[:-1]) / 2) ** (freedom - 1)).cumsum()])
    return angles, beyond / beyond[-1]
