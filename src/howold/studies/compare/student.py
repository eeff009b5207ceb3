"""Student's t distribution, which the base install needs and only SciPy would bring."""

from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

_STEPS = 8000
_NEGLIGIBLE = 12  # standard deviations


def critical_value(level: float, freedom: float) -> float:
    """The t that |T| stays within with chance `level`."""
    angles, beyond = _tails(freedom)
    return float(np.sqrt(freedom) * np.tan(np.interp(1 - level, beyond, angles)))


def p_value(t: float, freedom: float) -> float:
    """Two-sided."""
    angles, beyond = _tails(freedom)
    return float(np.interp(-np.arctan(abs(t) / np.sqrt(freedom)), -angles, beyond))


@lru_cache(maxsize=16)
def _tails(freedom: float) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """Falling angles, and the chance of lying beyond each: atan(T / sqrt(freedom)) has density cos ** (freedom - 1)."""
    angles = np.linspace(min(np.pi / 2, _NEGLIGIBLE / np.sqrt(freedom)), 0, _STEPS + 1)
    area = (np.cos((angles[1:] + angles[:-1]) / 2) ** (freedom - 1)).cumsum()
    return angles, np.concatenate([[0], area / area[-1]])
