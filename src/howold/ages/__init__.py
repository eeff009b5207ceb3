"""What a model says of a face, and the calibration that makes it honest."""

from howold.ages.answer import ABSENT, Answer, Estimate, Point, Status
from howold.ages.calibration import Calibration, Widening
from howold.ages.distribution import AGE_COUNT, BAND_STARTS, FALSE_ACCEPT_RATE, LEVEL, Decision, Distribution

__all__ = [
    "ABSENT",
    "AGE_COUNT",
    "BAND_STARTS",
    "FALSE_ACCEPT_RATE",
    "LEVEL",
    "Answer",
    "Calibration",
    "Decision",
    "Distribution",
    "Estimate",
    "Point",
    "Status",
    "Widening",
]
