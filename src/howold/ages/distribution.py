"""A probability distribution over ages, from which the age, its intervals and its probabilities are read."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from howold.errors import DataError

AGE_COUNT = 101
OLDEST = 120  # the highest label or reply that is believed
EDGES = np.arange(AGE_COUNT + 1) - 0.5  # between whole years, age a is taken to cover a - 0.5 to a + 0.5
BAND_STARTS = (0, 3, 13, 20, 30, 40, 50, 60, 70)  # the bands in which ages are calibrated and errors reported

LEVEL = 0.9


class Distribution:
    """The probability of each age in completed years, 0 to 100; the last stands for 100 and more."""

    __slots__ = ("_cumulative", "probabilities")

    def __init__(self, weights: ArrayLike) -> None:
        weights = np.asarray(weights, dtype=np.float64)
        if weights.shape != (AGE_COUNT,) or not (weights.min() >= 0 and 0 < weights.sum() < np.inf):
            raise ValueError(f"an age distribution needs {AGE_COUNT} finite weights, none negative and not all zero")
        self.probabilities: NDArray[np.float64] = weights / weights.sum()
        self.probabilities.flags.writeable = False
        self._cumulative = np.concatenate([[0], self.probabilities.cumsum()])

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Distribution) and np.array_equal(self.probabilities, other.probabilities)

    def __hash__(self) -> int:
        return hash(self.probabilities.tobytes())

    @property
    def age(self) -> float:
        """The median, which has the least expected absolute error."""
        return self.quantile(0.5)

    def quantile(self, share: float) -> float:
        return min(max(float(np.interp(share, self._cumulative, EDGES)), 0.0), AGE_COUNT - 1.0)

    def interval(self, level: float = LEVEL) -> tuple[float, float]:
        """Returns the central interval that holds the age with probability `level`."""
        check_level(level)
        return self.quantile((1 - level) / 2), self.quantile((1 + level) / 2)

    def probability_over(self, age: float) -> float:
        """Returns the probability of being `age` or older."""
        if not 0 <= age < AGE_COUNT:
            raise ValueError(f"age must be from 0 to {AGE_COUNT - 1}, not {age}")
        return max(1 - float(np.interp(age - 0.5, EDGES, self._cumulative)), 0.0)

    def stretched(self, factor: float, median: float | None = None) -> "Distribution":
        """Returns the distribution `factor` times as wide, around its own median or a new one."""
        own = self.age
        return self._from_cumulative(
            np.interp(own + (EDGES - (own if median is None else median)) / factor, EDGES, self._cumulative)
        )

    @classmethod
    def laplace(cls, median: float, scale: float) -> "Distribution":
        return cls._from_cumulative(0.5 - 0.5 * np.sign(EDGES - median) * np.expm1(-abs(EDGES - median) / scale))

    @classmethod
    def _from_cumulative(cls, cumulative: NDArray[np.float64]) -> "Distribution":
        """Builds one from the cumulative probability at each edge. Any mass beyond an end goes to that end."""
        cumulative[0], cumulative[-1] = 0, 1
        return cls(np.maximum(cumulative[1:] - cumulative[:-1], 0))


def check_level(level: float) -> None:
    if not 0 < level < 1:
        raise DataError(f"level must be between 0 and 1, such as 0.9, not {level}")
