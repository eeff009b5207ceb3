"""Fitting a model's bias and intervals to one source of labelled photos. It turns a bare point into a distribution."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from howold.ages.distribution import AGE_COUNT, LEVEL, Distribution
from howold.ages.estimate import Estimate

Array = NDArray[np.float64]

FEWEST_ANSWERS = 20
_ANSWERS_A_KNOT, _MOST_KNOTS, _FOLDS = 40, 8, 5
_LEAST_ERROR = 0.5  # whole years are no finer
_FADE_YEARS, _FAR, _UNSEEN_ROOM, _OLDEST_CHILD = 5, 200, 2, 12


@dataclass(frozen=True)
class Correction:
    """At each of the predicted `ages`: the `corrected` age, and the `factors` by which its interval is stretched."""

    ages: list[float]
    corrected: list[float]
    factors: list[float]

    def __post_init__(self) -> None:
        table = np.array([self.ages, self.corrected, self.factors], dtype=float)
        if not (table.size and np.isfinite(table).all() and (np.diff(table[0]) > 0).all() and (table[2] > 0).all()):
            raise ValueError("a correction needs rising ages, each with a corrected age and a factor above 0")

    def __call__(self, estimate: Estimate) -> Estimate:
        if estimate.age is None:
            return estimate
        median, factor = (float(np.interp(estimate.age, self.ages, at)) for at in (self.corrected, self.factors))
        median = min(max(median, 0), AGE_COUNT - 1)
        if isinstance(estimate, Distribution):
            return estimate.stretched(factor, median)
        return Distribution.laplace(median, factor / -math.log(1 - LEVEL))

    @classmethod
    def fit(cls, estimates: Sequence[Estimate], truths: Sequence[float], *, keep_ages: bool = False) -> "Correction":
        """Needs `FEWEST_ANSWERS` that have an age. The intervals' width is set on answers left out of each fit."""
        ages, reaches = np.array([(e.age, _reach(e)) for e in estimates], dtype=float).T
        labels, folds = np.array(truths, dtype=float), np.arange(len(ages)) % _FOLDS
        needed = np.empty(len(ages))
        for fold in range(_FOLDS):
            out = folds == fold
            part = cls._fit_shape(ages[~out], reaches[~out], labels[~out], keep_ages)
            errors = abs(labels[out] - np.interp(ages[out], part.ages, part.corrected))
            needed[out] = errors.clip(min=_LEAST_ERROR) / reaches[out] / np.interp(ages[out], part.ages, part.factors)
        room = np.quantile(needed, min(LEVEL * (1 + 1 / len(needed)), 1))
        whole = cls._fit_shape(ages, reaches, labels, keep_ages)
        return replace(whole, factors=(room * np.array(whole.factors)).round(4).tolist())

    @classmethod
    def _fit_shape(cls, ages: Array, reaches: Array, labels: Array, keep_ages: bool) -> "Correction":
        """A line, then in each range of predicted age the median and the mean size of what the line leaves."""
        intercept, slope = (0, 1) if keep_ages else least_absolute(ages[:, None], labels)
        count = min(max(len(ages) // _ANSWERS_A_KNOT, 1), _MOST_KNOTS)
        ranges = np.searchsorted(np.quantile(ages, np.arange(1, count) / count), ages)
        knots = []
        for inside in (ranges == index for index in np.unique(ranges)):
            left = labels[inside] - intercept - slope * ages[inside]
            offset = 0 if keep_ages else np.median(left)
            spread = (abs(left - offset).clip(min=_LEAST_ERROR) / reaches[inside]).mean()
            knots.append((np.median(ages[inside]), offset, spread))
        places, offsets, spreads = np.array(knots).T
        first, last = np.quantile(ages, [0.03, 0.97])
        at = np.unique(np.round([first, *places[(first < places) & (places < last)], last], 4))
        corrected, factors = intercept + slope * at + np.interp(at, places, offsets), np.interp(at, places, spreads)

        # Beyond the answers seen, the line says nothing: a fit to adults alone would make every child an adult.
        below, above = at[0] - _FADE_YEARS, at[-1] + _FADE_YEARS
        shift_below, shift_above = corrected[0] - at[0], corrected[-1] - at[-1]
        shift_below = min(shift_below, 0) if labels.min() > _OLDEST_CHILD else shift_below
        at = np.array([below - _FAR, below, *at, above, above + _FAR])
        corrected = np.concatenate([at[:2] + shift_below, corrected, at[-2:] + shift_above])
        factors = np.concatenate([[_UNSEEN_ROOM * factors[0]] * 2, factors, [_UNSEEN_ROOM * factors[-1]] * 2])
        return cls(at.round(4).tolist(), np.maximum.accumulate(corrected).round(4).tolist(), factors.tolist())


def _reach(estimate: Estimate) -> float:
    """Half of its interval; for a point, the unit in which the factors then count years."""
    low, high = estimate.interval(LEVEL) or (0, 2)
    return max((high - low) / 2, _LEAST_ERROR)


def least_absolute(columns: Array, labels: Array) -> Array:
    """The intercept and weights with the least absolute error, by reweighted least squares."""
    centre = columns.mean(axis=0)
    design, weights = np.column_stack([np.ones(len(labels)), columns - centre]), np.ones(len(labels))
    for _ in range(30):
        fit = np.linalg.lstsq(design * weights[:, None], labels * weights)[0]
        weights = 1 / np.sqrt(abs(labels - design @ fit).clip(min=0.05))
    return np.concatenate([[fit[0] - centre @ fit[1:]], fit[1:]])
