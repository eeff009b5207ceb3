"""The pipeline that every interface shares: read, detect, align, estimate, calibrate."""

from howold.ages import Decision
from howold.models import load_model
from howold.pipeline.estimator import Estimator
from howold.pipeline.face import Box, Face, Person
from howold.pipeline.labels import draw, draw_video
from howold.pipeline.result import Check, Result

__all__ = [
    "Box",
    "Check",
    "Decision",
    "Estimator",
    "Face",
    "Person",
    "Result",
    "draw",
    "draw_video",
    "load_model",
]
