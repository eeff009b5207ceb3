"""An estimate of one kind of age: a distribution, or a bare point."""

from dataclasses import dataclass

from howold.ages.distribution import LEVEL, Distribution


@dataclass(frozen=True)
class Point:
    """A bare age. It reads like a `Distribution`, but claims no interval or probability."""

    age: float | None
    probabilities = None

    def interval(self, level: float = LEVEL) -> None:
        return None

    def probability_over(self, age: float) -> None:
        return None


Estimate = Distribution | Point
ABSENT = Point(None)
