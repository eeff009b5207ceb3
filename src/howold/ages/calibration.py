"""Calibration, which shifts an estimate and scales its interval by amounts that depend on the predicted age."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from howold.ages.answer import Answer, Status
from howold.ages.distribution import AGE_COUNT, LEVEL, Distribution
from howold.ages.estimate import ABSENT, Estimate

Array = NDArray[np.float64]

FEWEST_ANSWERS = 20
_ANSWERS_PER_KNOT, _MOST_KNOTS, _FOLDS = 40, 8, 5
_MIN_ERROR = 0.5  # labels in whole years are no finer
_FADE_YEARS, _FAR, _UNSEEN_WIDENING, _OLDEST_CHILD = 5, 200, 2, 12
# Sources count years differently (completed, nearest, infants as 1), so no age is sure to within one.
_SMOOTHING = np.array([0.2, 0.6, 0.2])
_ENOUGH_DETAIL = 8.0


@dataclass(frozen=True)
class Calibration:
    """Maps an estimate to a calibrated distribution. Between the predicted `ages`, its tables are interpolated."""

    ages: list[float]
    corrected: list[float]
    """The age to report at each predicted age. If it is empty, ages stay as they are."""
    factors: list[float]
    """How many times wider a distribution becomes. For a bare point, half the width of its 90% interval in years."""
    blur_slope: float = 0
    """How much further the interval widens for a face that is small, blurred or dark."""
    smooth: bool = False
    """Whether each year first shares its probability with its two neighbours."""

    def __post_init__(self) -> None:
        table = np.array([self.ages, self.corrected or self.ages, self.factors], dtype=float)
        if not (table.size and np.isfinite(table).all() and (np.diff(table[0]) > 0).all() and (table[2] > 0).all()):
            raise ValueError("a calibration needs rising ages, each with a corrected age and a factor above 0")

    def __call__(self, estimate: Estimate, detail: float = _ENOUGH_DETAIL) -> Estimate:
        if self.smooth and isinstance(estimate, Distribution):
            estimate = smoothed(estimate)
        if (age := estimate.age) is None:
            return estimate
        factor = float(np.interp(age, self.ages, self.factors)) * math.exp(self.blur_slope * blur(detail))
        median = float(np.interp(age, self.ages, self.corrected)) if self.corrected else age
        median = min(max(median, 0), AGE_COUNT - 1)
        if isinstance(estimate, Distribution):
            return estimate.stretched(factor, median)
        return Distribution.laplace(median, factor / -math.log(1 - LEVEL))

    def as_card(self) -> dict[str, Any]:
        """Returns the fields that a model file stores."""
        return {f.name: value for f in fields(self) if (value := getattr(self, f.name)) != f.default}

    @classmethod
    def fit(cls, estimates: Sequence[Estimate], labels: Sequence[float], *, keep_ages: bool = False) -> "Calibration":
        """Fits the bias and the intervals to at least `FEWEST_ANSWERS` estimates that have an age.

        The intervals' width is set by cross-validation. With `keep_ages`, only the intervals are fitted.
        """
        ages, half_widths = np.array([(e.age, _half_width(e)) for e in estimates], dtype=float).T
        truth, folds = np.array(labels, dtype=float), np.arange(len(ages)) % _FOLDS
        needed = np.empty(len(ages))
        for fold in range(_FOLDS):
            out = folds == fold
            part = cls._fit_shape(ages[~out], half_widths[~out], truth[~out], keep_ages)
            errors = abs(truth[out] - np.interp(ages[out], part.ages, part.corrected))
            needed[out] = errors.clip(min=_MIN_ERROR) / half_widths[out] / np.interp(ages[out], part.ages, part.factors)
        widening = np.quantile(needed, min(LEVEL * (1 + 1 / len(needed)), 1))
        whole = cls._fit_shape(ages, half_widths, truth, keep_ages)
        return replace(whole, factors=(widening * np.array(whole.factors)).round(4).tolist())

    @classmethod
    def _fit_shape(cls, ages: Array, half_widths: Array, labels: Array, keep_ages: bool) -> "Calibration":
        """Fits a line, then the median and the mean size of its residuals in each range of predicted age."""
        intercept, slope = (0, 1) if keep_ages else least_absolute(ages[:, None], labels)
        count = min(max(len(ages) // _ANSWERS_PER_KNOT, 1), _MOST_KNOTS)
        ranges = np.searchsorted(np.quantile(ages, np.arange(1, count) / count), ages)
        knots = []
        for inside in (ranges == index for index in np.unique(ranges)):
            residuals = labels[inside] - intercept - slope * ages[inside]
            offset = 0 if keep_ages else np.median(residuals)
            spread = (abs(residuals - offset).clip(min=_MIN_ERROR) / half_widths[inside]).mean()
            knots.append((np.median(ages[inside]), offset, spread))
        knot_ages, offsets, spreads = np.array(knots).T
        first, last = np.quantile(ages, [0.03, 0.97])
        at = np.unique(np.round([first, *knot_ages[(first < knot_ages) & (knot_ages < last)], last], 4))
        corrected, factors = (
            intercept + slope * at + np.interp(at, knot_ages, offsets),
            np.interp(at, knot_ages, spreads),
        )

        # Beyond the answers seen, the line says nothing: a fit to adults alone would make every child an adult.
        below, above = at[0] - _FADE_YEARS, at[-1] + _FADE_YEARS
        shift_below, shift_above = corrected[0] - at[0], corrected[-1] - at[-1]
        shift_below = min(shift_below, 0) if labels.min() > _OLDEST_CHILD else shift_below
        at = np.array([below - _FAR, below, *at, above, above + _FAR])
        corrected = np.concatenate([at[:2] + shift_below, corrected, at[-2:] + shift_above])
        factors = np.concatenate([[_UNSEEN_WIDENING * factors[0]] * 2, factors, [_UNSEEN_WIDENING * factors[-1]] * 2])
        return cls(at.round(4).tolist(), np.maximum.accumulate(corrected).round(4).tolist(), factors.tolist())


def _half_width(estimate: Estimate) -> float:
    """Returns half the width of the 90% interval. For a point that is 1, so that its fitted factors are in years."""
    low, high = estimate.interval(LEVEL) or (0, 2)
    return max((high - low) / 2, _MIN_ERROR)


def least_absolute(columns: Array, labels: Array) -> Array:
    """Returns the intercept and weights with the least absolute error, by reweighted least squares."""
    centre = columns.mean(axis=0)
    design, weights = np.column_stack([np.ones(len(labels)), columns - centre]), np.ones(len(labels))
    for _ in range(30):
        fit = np.linalg.lstsq(design * weights[:, None], labels * weights)[0]
        weights = 1 / np.sqrt(abs(labels - design @ fit).clip(min=0.05))
    return np.concatenate([[fit[0] - centre @ fit[1:]], fit[1:]])


def apply_calibrations(
    answer: Answer, calibrations: Mapping[str, Calibration], detail: float = _ENOUGH_DETAIL
) -> Answer:
    """Calibrates each kind of age that has a calibration, from the other kind if the answer has only that."""
    if answer.status != Status.OK:
        return answer
    # A model's only age that was calibrated as the other kind is not reported a second time, uncalibrated.
    stood_in = any(answer.stand_in(kind) != kind for kind in calibrations)
    real, apparent = (
        calibrations[kind](answer.estimate(kind), detail) if kind in calibrations else ABSENT if stood_in else own
        for kind, own in (("real", answer.real), ("apparent", answer.apparent))
    )
    return replace(answer, real=real, apparent=apparent)


def smoothed(distribution: Distribution) -> Distribution:
    years = distribution.probabilities
    return Distribution(np.convolve(np.concatenate([years[:1], years, years[-1:]]), _SMOOTHING, "valid"))


def blur(detail: float) -> float:
    """Returns 0 for a face with enough detail, and more as a small, blurred or dark one has less."""
    return math.log(_ENOUGH_DETAIL / min(max(detail, 0.1), _ENOUGH_DETAIL))
