"""The evidence for age checks: a model's estimates for held-out people of known age.

The false-accept rate is a promise about people: of those in the five years under a limit, at most that share are called
over it, and of those in the five years from the limit on, at most that share are called under it. It is kept by a
threshold that few enough of the held-out people of those ages get past, as in split conformal prediction.
"""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any, NamedTuple

import numpy as np

from howold.ages.distribution import AGE_COUNT
from howold.ages.estimate import Estimate
from howold.errors import DataError

FALSE_ACCEPT_RATE = 0.01
NEAR_YEARS = 5
_COMMON_LIMITS = (13, 16, 18, 21)


class Decision(StrEnum):
    """The outcome of an age check."""

    OVER = "over"
    UNDER = "under"
    UNDETERMINED = "undetermined"


class Ruling(NamedTuple):
    """A decision with its reason."""

    decision: Decision
    reason: str


def bounds(estimate: Estimate) -> tuple[float, float]:
    """Returns what is compared with the thresholds: the ends of the 90% interval, or a bare age twice."""
    assert estimate.age is not None
    return estimate.interval() or (estimate.age, estimate.age)


def people_needed(rate: float) -> int:
    """Returns the fewest held-out people who can show a false-accept rate this low."""
    return math.ceil(round(1 / rate, 9)) - 1


@dataclass(frozen=True, repr=False)
class HeldOut:
    """For each face of one data set: a number for its person, the true age, and the `bounds` that it was given."""

    name: str
    people: list[int] = field(default_factory=list)
    ages: list[int] = field(default_factory=list)
    lows: list[float] = field(default_factory=list)
    highs: list[float] = field(default_factory=list)

    def __post_init__(self) -> None:
        if not np.isfinite(np.array([self.people, self.ages, self.lows, self.highs], float)).all():
            raise ValueError("the evidence for age checks holds a value that is not a number")

    @classmethod
    def of(cls, name: str, faces: Iterable[tuple[object, float, Estimate]]) -> "HeldOut":
        """Builds one from each face's person, true age and estimate. People's names are not kept."""
        numbers: dict[object, int] = {}
        held = cls(name)
        for person, age, estimate in faces:
            held.add(numbers.setdefault(person, len(numbers)), age, *bounds(estimate))
        return held

    def add(self, person: int, age: float, low: float, high: float) -> None:
        self.people.append(person)
        self.ages.append(math.floor(age))
        self.lows.append(math.ceil(10 * low) / 10)  # rounded to the strict side
        self.highs.append(math.floor(10 * high) / 10)

    def threshold(self, decision: Decision, limit: int, rate: float) -> tuple[float, int]:
        """Returns how many years beyond `limit` a bound must lie, and the number of people behind that figure."""
        ages = np.array(self.ages, int)
        if decision == Decision.OVER:
            years_away, margins, years = limit - 1 - ages, np.array(self.lows) - limit, min(NEAR_YEARS, limit)
        else:
            years_away, margins, years = ages - limit, limit - np.array(self.highs), NEAR_YEARS
        near = (years_away >= 0) & (years_away < years)
        people, years_away, margins = np.array(self.people, int)[near], years_away[near], margins[near]
        # Those nearest the limit are the hardest, so people count only as far as those ages have their share.
        count = min(len(set(people[years_away < n])) * years // n for n in range(1, years + 1))
        order = np.argsort(-margins)
        worst_of_each = margins[order][np.sort(np.unique(people[order], return_index=True)[1])]
        may_pass = max(math.floor(round(rate * (count + 1), 9)) - 1, 0)
        return float(worst_of_each[may_pass]) if len(people) else -math.inf, count


@dataclass(frozen=True)
class Evidence:
    """A model's held-out data sets. At least one must be large enough for the rate, and the strictest one counts."""

    sets: Sequence[HeldOut] = ()
    _thresholds: dict[tuple[Decision, int, float], tuple[float, int]] = field(
        default_factory=dict, init=False, compare=False, repr=False
    )

    @classmethod
    def from_card(cls, sets: Iterable[dict[str, Any]]) -> "Evidence":
        return cls([HeldOut(**fields) for fields in sets])

    def as_card(self) -> list[dict[str, Any]]:
        return [vars(held) for held in self.sets]

    def with_set(self, held: HeldOut) -> "Evidence":
        return Evidence([*self.sets, held]) if held.ages and held not in self.sets else self

    def why_undecidable(self, decision: Decision, limit: int, rate: float) -> str | None:
        """Returns why there is too little evidence to give any face that decision, or None if there is enough."""
        if (people := self._threshold(decision, limit, rate)[1]) >= people_needed(rate):
            return None
        first, last = (limit - NEAR_YEARS, limit - 1) if decision == Decision.OVER else (limit, limit + NEAR_YEARS - 1)
        return (
            f"the model lacks evidence to call anyone {decision} {limit} at a false-accept rate of {100 * rate:g}%: "
            f"that needs {people_needed(rate):,} held-out people spread over ages {max(first, 0)} to {last}, "
            f"and it has {people or 'none'} (howold calibrate can add people from your own photos)"
        )

    def summary(self) -> str:
        """Returns, in words, which of the common age limits the model can check."""
        lines = []
        for rate in (FALSE_ACCEPT_RATE, 0.05):
            if lacking := [str(limit) for limit in _COMMON_LIMITS if self.why_undecidable(Decision.OVER, limit, rate)]:
                lines.append(
                    f"At a false-accept rate of {rate:.0%}, the model passes nobody for a limit of "
                    f"{' or '.join(lacking)}: that needs {people_needed(rate)} held-out people "
                    "in the five years under the limit."
                )
        return " ".join(lines) or f"The model can check ages at limits of {', '.join(map(str, _COMMON_LIMITS))}."

    def supports(self, decision: Decision, estimate: Estimate, limit: int, rate: float) -> bool:
        (low, high), (threshold, people) = bounds(estimate), self._threshold(decision, limit, rate)
        return (
            people >= people_needed(rate) and (low - limit if decision == Decision.OVER else limit - high) > threshold
        )

    def _threshold(self, decision: Decision, limit: int, rate: float) -> tuple[float, int]:
        if (key := (decision, limit, rate)) not in self._thresholds:
            thresholds, counts = zip((-math.inf, 0), *(held.threshold(*key) for held in self.sets), strict=True)
            self._thresholds[key] = max(thresholds), max(counts)
        return self._thresholds[key]


NO_EVIDENCE = Evidence()


def check_limit(limit: float, rate: float) -> None:
    if isinstance(limit, bool | str) or not 0 < limit <= AGE_COUNT - 1:
        raise DataError(f"the age limit must be a number above 0 and at most {AGE_COUNT - 1}, not {limit!r}")
    check_rate(rate)


def check_rate(rate: float) -> None:
    if not 0 < rate < 0.5:
        raise DataError(f"false_accept_rate must be between 0 and 0.5, such as 0.01, not {rate}")
