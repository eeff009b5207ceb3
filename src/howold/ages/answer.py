"""What a model says of one face: a stated failure, or a real and an apparent estimate."""

import math
from collections.abc import Collection
from dataclasses import dataclass, field
from enum import StrEnum

from howold.ages.estimate import ABSENT, Estimate
from howold.ages.evidence import FALSE_ACCEPT_RATE, NO_EVIDENCE, Decision, Evidence, Ruling, check_limit
from howold.ages.shares import round_down
from howold.errors import DataError

TARGETS = ("real", "apparent")
"""The two kinds of age."""


def check_target(target: str | None, *, required: bool = False) -> None:
    if target not in TARGETS and (required or target is not None):
        raise DataError(f"target must be real or apparent, not {target!r}")


def stand_in(target: str, given: Collection[str]) -> str:
    """Returns the kind of age to use for `target`: that kind or, if only the other is `given`, the other."""
    check_target(target, required=True)
    return target if target in given or not given else next(iter(given))


class Status(StrEnum):
    """Whether a model gave an age and, if not, why."""

    OK = "ok"
    REFUSED = "refused"
    BLOCKED = "blocked"  # by the provider's filter
    TRUNCATED = "truncated"
    UNREADABLE = "unreadable"
    FAILED = "failed"  # no reply came


@dataclass(frozen=True)
class Answer:
    """A model's output for one face: a real and an apparent age, or the reason why there is none."""

    real: Estimate = ABSENT
    """How old the person is."""
    apparent: Estimate = ABSENT
    """How old a crowd would guess."""
    status: Status = Status.OK
    message: str | None = None
    """Why there is no age."""
    evidence: Evidence = field(default=NO_EVIDENCE, compare=False, repr=False)
    """The model's results on held-out people, which set the thresholds of an age check."""
    uncorrected: Estimate = field(default=ABSENT, compare=False, repr=False)
    """The real age before any fit to a user's photos. The evidence is about this, so no such fit can loosen a check."""

    @classmethod
    def of(cls, target: str, estimate: Estimate) -> "Answer":
        """Returns an answer with only that kind of age."""
        return cls(apparent=estimate) if target == "apparent" else cls(real=estimate)

    def stand_in(self, target: str) -> str:
        """Returns the kind of age that `estimate` gives for `target`."""
        return stand_in(target, [kind for kind in TARGETS if getattr(self, kind).age is not None])

    def estimate(self, target: str) -> Estimate:
        """Returns the "real" or the "apparent" estimate. If the model gives only the other, that stands in."""
        return getattr(self, self.stand_in(target))

    def ruling(self, limit: float, rate: float = FALSE_ACCEPT_RATE) -> Ruling:
        """Returns over or under only if that has a probability of `1 - rate` or more, and the evidence supports it."""
        check_limit(limit, rate)
        if reason := self.why_undecidable(limit, rate):
            return Ruling(Decision.UNDETERMINED, reason)
        side, years = self._side_of(limit), math.ceil(limit)  # ages are completed years
        over = [share for e in (self.real, self.uncorrected) if (share := e.probability_over(years)) is not None]
        confidence = min((share if side == Decision.OVER else 1 - share for share in over), default=1)
        words = f"{limit:g} or over" if side == Decision.OVER else f"under {limit:g}"
        if confidence < 1 - rate:
            shown = 100 * round_down(confidence, 3)
            return Ruling(
                Decision.UNDETERMINED,
                f"the chance of being {words} is {shown:g}%, and {100 - 100 * rate:g}% is needed to say so",
            )
        if not self.evidence.supports(side, self.uncorrected, years, rate):
            return Ruling(
                Decision.UNDETERMINED, f"probably {words}, but short of the threshold that keeps the false-accept rate"
            )
        return Ruling(side, f"the face is {words}")

    def why_undecidable(self, limit: float, rate: float) -> str | None:
        """Returns why the model cannot decide at this limit however clear the face is, or None if it can."""
        if self.real.age is None:
            return (
                "the model gives no real age" if self.status == Status.OK else f"the model gave no age ({self.status})"
            )
        return self.evidence.why_undecidable(self._side_of(limit), math.ceil(limit), rate)

    def _side_of(self, limit: float) -> Decision:
        return Decision.OVER if (self.real.age or 0) >= limit else Decision.UNDER
