"""A difference in years, with what can be said of it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum
from typing import Any, NamedTuple, Self

from howold.ages.student_t import critical_value

_POWER = 0.8


class Verdict(StrEnum):
    OLDER = "older"
    YOUNGER = "younger"
    NO_CHANGE = "no detectable change"


class Uncertainty(NamedTuple):
    variance: float
    freedom: float
    """Student's degrees of freedom: the fewer, the less surely the variance is known."""

    @classmethod
    def total(cls, parts: Sequence["Uncertainty"]) -> "Uncertainty":
        """Returns the uncertainty of a sum or difference of independent parts, by Welch and Satterthwaite."""
        variance = sum(part.variance for part in parts)
        doubt = sum(part.variance**2 / part.freedom for part in parts)
        return cls(variance, variance**2 / doubt if doubt else min(part.freedom for part in parts))


@dataclass(frozen=True)
class Difference:
    """A difference in years, with its confidence interval. Positive is older."""

    change: float
    low: float
    high: float
    smallest_detectable: float
    """A measured change must exceed this to be declared. A true change of this size is found half the time."""
    reliably_detectable: float
    """A true change of this size is found four times in five."""
    verdict: Verdict

    @classmethod
    def of(cls, change: float, uncertainty: Uncertainty, level: float, **more: Any) -> Self:
        error = math.sqrt(uncertainty.variance)
        margin = error * critical_value(level, uncertainty.freedom)
        reliable = margin + error * critical_value(2 * _POWER - 1, uncertainty.freedom)
        verdict = Verdict.NO_CHANGE if abs(change) <= margin else Verdict.OLDER if change > 0 else Verdict.YOUNGER
        return cls(change, change - margin, change + margin, margin, reliable, verdict, **more)


@dataclass(frozen=True)
class Change(Difference):
    """A difference between the mean ages `before` and `after`."""

    before: float
    after: float
    notes: tuple[str, ...] = ()


def shared_level(level: float, claims: int) -> float:
    """Returns the Bonferroni level for each of several claims, so that all hold together at `level`."""
    return 1 - (1 - level) / max(claims, 1)
