"""What a model says of one face: a stated failure, or a real and an apparent estimate."""

from dataclasses import dataclass
from enum import StrEnum

from howold.ages.distribution import FALSE_ACCEPT_RATE, LEVEL, Decision, Distribution


class Status(StrEnum):
    OK = "ok"
    REFUSED = "refused"
    BLOCKED = "blocked"  # by the provider's filter
    TRUNCATED = "truncated"
    UNREADABLE = "unreadable"
    FAILED = "failed"  # no reply came


@dataclass(frozen=True)
class Point:
    """A bare age. It reads like a `Distribution`, but claims no interval, chance or decision."""

    age: float | None
    probabilities = None

    def interval(self, level: float = LEVEL) -> None:
        return None

    def probability_over(self, age: float) -> None:
        return None

    def decide(self, age: float, false_accept_rate: float = FALSE_ACCEPT_RATE) -> Decision:
        return Decision.UNDETERMINED


Estimate = Distribution | Point
ABSENT = Point(None)


@dataclass(frozen=True)
class Answer:
    real: Estimate = ABSENT
    """How old the person is."""
    apparent: Estimate = ABSENT
    """How old a crowd would guess."""
    status: Status = Status.OK
    message: str | None = None
    """Why there is no age."""

    @classmethod
    def of(cls, target: str, estimate: Estimate) -> "Answer":
        """With only that kind of age."""
        return cls(apparent=estimate) if target == "apparent" else cls(real=estimate)
