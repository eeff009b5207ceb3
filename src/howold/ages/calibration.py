"""Widening a network's distributions until its intervals hold on photos unlike those that it learnt from."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from howold.ages.distribution import Distribution

# Sources count years differently (completed, nearest, infants as 1), so no age is sure to within one.
_LABEL_SLACK = np.array([0.2, 0.6, 0.2])
_ENOUGH_DETAIL = 8.0


def with_label_slack(distribution: Distribution) -> Distribution:
    chances = distribution.probabilities
    return Distribution(np.convolve(np.concatenate([chances[:1], chances, chances[-1:]]), _LABEL_SLACK, "valid"))


def blur(detail: float) -> float:
    """0 for a face with enough detail, rising as a small, blurred or dark one has less."""
    return math.log(_ENOUGH_DETAIL / min(max(detail, 0.1), _ENOUGH_DETAIL))


@dataclass(frozen=True)
class Widening:
    """Stretches a distribution by `factors` at the predicted `ages`, and by more for a face that lacks detail."""

    ages: list[float]
    factors: list[float]
    blur_slope: float

    def __call__(self, distribution: Distribution, detail: float) -> Distribution:
        distribution = with_label_slack(distribution)
        factor = float(np.interp(distribution.age, self.ages, self.factors))
        return distribution.stretched(factor * math.exp(self.blur_slope * blur(detail)))


@dataclass(frozen=True)
class Calibration:
    real: Widening
    apparent: Widening

    @classmethod
    def from_card(cls, fields: dict[str, Any]) -> "Calibration":
        return cls(Widening(**fields["real"]), Widening(**fields["apparent"]))
