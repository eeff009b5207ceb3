from dataclasses import dataclass

from howold.ages.distribution import Distribution


@dataclass(frozen=True)
class Answer:
    """A model's word on one face: how old the person is, and how old a crowd would guess."""

    real: Distribution
    apparent: Distribution
