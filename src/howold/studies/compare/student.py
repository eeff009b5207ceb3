"""Student's t distribution, which the base install needs and only SciPy would bring."""

import numpy as np

_STEPS = 4000
_NEGLIGIBLE = 12  # standard deviations


def critical_value(level: float, freedom: float) -> float:
    """The t that |T| stays within with chance `level`, for a `freedom` of 1 or more."""
    # The angle atan(T / sqrt(freedom)) is bounded and has the density cos ** (freedom - 1), so it is easily summed.
    angles = np.linspace(min(np.pi / 2, _NEGLIGIBLE / np.sqrt(freedom)), 0, _STEPS + 1)
    beyond = np.concatenate([[0], (np.cos((angles[1:] + angles[:-1]) / 2) ** (freedom - 1)).cumsum()])
    return float(np.sqrt(freedom) * np.tan(np.interp(1 - level, beyond / beyond[-1], angles)))
