"""A model's answer for a face, its calibration, and the held-out evidence behind age checks."""

from howold.ages.answer import TARGETS, Answer, Status
from howold.ages.calibration import Calibration
from howold.ages.distribution import AGE_COUNT, BAND_STARTS, LEVEL, Distribution
from howold.ages.estimate import ABSENT, Estimate, Point
from howold.ages.evidence import FALSE_ACCEPT_RATE, Decision, Evidence, HeldOut, Ruling

__all__ = [
    "ABSENT",
    "AGE_COUNT",
    "BAND_STARTS",
    "FALSE_ACCEPT_RATE",
    "LEVEL",
    "TARGETS",
    "Answer",
    "Calibration",
    "Decision",
    "Distribution",
    "Estimate",
    "Evidence",
    "HeldOut",
    "Point",
    "Ruling",
    "Status",
]
