"""How old is this face? Real and apparent age from photos, offline, with honest uncertainty."""

from howold.ages import Decision
from howold.errors import HowoldError, ModelError, PictureError
from howold.pipeline import Box, Estimator, Face, Result, draw, estimate

__version__ = "0.1.0"
__all__ = [
    "Box",
    "Decision",
    "Estimator",
    "Face",
    "HowoldError",
    "ModelError",
    "PictureError",
    "Result",
    "draw",
    "estimate",
]
