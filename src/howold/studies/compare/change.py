"""A change in age, with what can be said of it."""

from dataclasses import dataclass
from enum import StrEnum


class Verdict(StrEnum):
    OLDER = "older"
    YOUNGER = "younger"
    NO_CHANGE = "no detectable change"


@dataclass(frozen=True)
class Change:
    """All in years."""

    before: float
    after: float
    change: float
    low: float
    high: float
    smallest_detectable: float
    verdict: Verdict
    notes: tuple[str, ...] = ()
