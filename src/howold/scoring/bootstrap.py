"""Uncertainty from drawing people, not pictures: one person's photos share their errors."""

import math
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from howold.ages.student_t import two_sided_p
from howold.scoring.metrics import Array

Key = TypeVar("Key", bound=Hashable)
People = NDArray[np.intp]
"""Who is in each picture, numbered from 0."""

DRAWS = 2000
_FEWEST_PEOPLE = 5
_CELLS_AT_ONCE = 1_000_000


@dataclass(frozen=True)
class Figure:
    """A value with its 95% interval and the number of answers behind it. What is undefined is None."""

    value: float | None
    low: float | None
    high: float | None
    n: int

    @classmethod
    def of(cls, draws: Array, values: Array, people: People, *, is_percent: bool = False) -> "Figure":
        """`draws` starts with the value on the data as they are; `values` is NaN for pictures with no part."""
        n = int((~np.isnan(values)).sum())
        if not np.isfinite(draws[0]):
            return cls(None, None, None, n)
        defined = draws[1:][np.isfinite(draws[1:])]
        enough = len(defined) and count_people(values, people) >= _FEWEST_PEOPLE
        low, high = np.percentile(defined, [2.5, 97.5]).tolist() if enough else (None, None)
        if enough and is_percent and draws[0] in (0, 100):  # every draw agrees, so take the exact binomial bound
            reach = 100 * (1 - 0.025 ** (1 / count_people(values, people)))
            low, high = (0, reach) if draws[0] == 0 else (100 - reach, 100)
        return cls(float(draws[0]), low, high, n)


def number_people(names: Iterable[Hashable]) -> People:
    numbers: dict[Hashable, int] = {}
    return np.array([numbers.setdefault(name, len(numbers)) for name in names])


def count_people(values: Array, people: People) -> int:
    return int(np.count_nonzero(np.bincount(people[~np.isnan(values)])))


def resampled_means(terms: Mapping[Key, Array], people: People) -> dict[Key, Array]:
    """Each term's mean over its known pictures, then the same for every draw. The draws depend only on `people`."""
    count = int(np.max(people)) + 1
    totals = np.empty((2 * len(terms), count))
    for row, values in enumerate(terms.values()):
        totals[2 * row] = np.bincount(people, np.nan_to_num(values), count)
        totals[2 * row + 1] = np.bincount(people, ~np.isnan(values), count)

    rng, sums = np.random.default_rng(0), [totals.sum(axis=1, keepdims=True)]
    at_once = max(1, _CELLS_AT_ONCE // count)
    for start in range(0, DRAWS, at_once):
        drawn = [
            np.bincount(rng.integers(count, size=count), minlength=count) for _ in range(min(at_once, DRAWS - start))
        ]
        sums.append(totals @ np.array(drawn, dtype=np.float64).T)
    both = np.concatenate(sums, axis=1)
    with np.errstate(invalid="ignore"):
        return dict(zip(terms, both[0::2] / both[1::2], strict=True))


def p_value(draws: Array, people: int) -> float:
    """Two-sided, for a true value of zero, with the draws' spread as the standard error."""
    if people < _FEWEST_PEOPLE or draws[0] == 0:
        return 1.0
    error = float(np.nanstd(draws[1:])) * math.sqrt(people / (people - 1))
    return two_sided_p(draws[0] / max(error, 1e-12), people - 1)


def holm(p_values: Sequence[float]) -> list[float]:
    """Adjusts so that the chance of any false claim among all the tests is at most the chosen level."""
    order = np.argsort(p_values)
    adjusted = np.empty(len(order))
    adjusted[order] = np.maximum.accumulate(np.array(p_values)[order] * np.arange(len(order), 0, -1))
    return adjusted.clip(max=1).tolist()
