"""How often an age check passes people of each true age. A person counts once, at their worst picture."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from howold.ages.evidence import NEAR_YEARS
from howold.scoring.binomial import exact_interval
from howold.scoring.bootstrap import People
from howold.scoring.metrics import Array

Mask = NDArray[np.bool_]


@dataclass(frozen=True)
class Rate:
    """`count` of `people`, in percent, with its exact 95% interval. With no people, those three are None."""

    value: float | None
    low: float | None
    high: float | None
    count: int
    people: int
    picture_count: int
    pictures: int
    unanswered: int
    """The number of those pictures that got no answer, and so never pass."""
    left_out: int
    """Further pictures, which the model was never asked about. They show nothing either way."""


@dataclass(frozen=True)
class PassRates:
    false_accepts: Rate
    """The people in the five years under the limit who pass."""
    held_back: Rate
    """The people at or over the limit who do not pass."""
    by_age: dict[str, Rate]
    """The people who pass, by true age."""


@dataclass(frozen=True)
class Cohort:
    """The labelled pictures, as seen from one age limit."""

    limit: int
    youngest: Array
    oldest: Array
    """The ends of each picture's real age, in completed years. They differ for a band, and are NaN for no label."""
    people: People
    asked: Mask
    """The pictures that count in a rate."""

    def aged(self, first: float, last: float = np.inf) -> Mask:
        return (first <= self.youngest) & (self.oldest <= last)

    @property
    def just_under(self) -> Mask:
        return self.aged(self.limit - NEAR_YEARS, self.limit - 1)

    @property
    def just_over(self) -> Mask:
        return self.aged(self.limit, self.limit + NEAR_YEARS - 1)

    @property
    def straddling(self) -> Mask:
        return (self.youngest < self.limit) & (self.limit <= self.oldest)

    def only(self, members: Mask) -> "Cohort":
        youngest, oldest = (np.where(members, ages, np.nan) for ages in (self.youngest, self.oldest))
        return replace(self, youngest=youngest, oldest=oldest)

    def rate(self, members: Mask, event: Mask, answered: Mask, *, every_picture: bool = False) -> Rate:
        """Returns the rate of members to whom `event` happens in any picture, or in every one."""
        members, left_out = members & self.asked, members & ~self.asked
        people = len(np.unique(self.people[members]))
        if every_picture:
            count = people - len(np.unique(self.people[members & ~event]))
        else:
            count = len(np.unique(self.people[members & event]))
        value, low, high = [100 * x for x in (count / people, *exact_interval(count, people))] if people else [None] * 3
        pictures = (int(mask.sum()) for mask in (members & event, members, members & ~answered, left_out))
        return Rate(value, low, high, count, people, *pictures)

    def errors(self, passed: Mask, answered: Mask) -> tuple[Rate, Rate]:
        """Returns the rates of minors who pass, and of adults who do not."""
        return self.rate(self.just_under, passed, answered), self.rate(self.aged(self.limit), ~passed, answered)

    def pass_rates(self, passed: Mask, answered: Mask) -> PassRates:
        by_age = {
            span_name(first, last): self.rate(members, passed, answered, every_picture=first >= self.limit)
            for first, last in self.spans()
            if not first < self.limit <= last and (members := self.aged(first, last)).any()
        }
        return PassRates(*self.errors(passed, answered), by_age)

    def spans(self) -> list[tuple[float, float]]:
        """Each year around the limit, and all the younger and the older; or the labels' own bands.

        One of them holds the limit, even if no picture is of that age.
        """
        if (self.youngest < self.oldest).any():
            bands = set(zip(self.youngest[self.aged(0)], self.oldest[self.aged(0)], strict=True))
            if not any(first <= self.limit <= last for first, last in bands):
                bands.add((self.limit, self.limit))
            return sorted(bands)
        first, end = self.limit - NEAR_YEARS, self.limit + 2 * NEAR_YEARS
        spans = [(0, first - 1), *((age, age) for age in range(first, end)), (end, np.inf)]
        return [span for span in spans if span[1] >= 0]


def span_name(first: float, last: float) -> str:
    first = max(first, 0)
    return f"{first:g}+" if last == np.inf else f"{first:g}" if first == last else f"{first:g}-{last:g}"
