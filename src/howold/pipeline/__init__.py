"""The pipeline that every interface shares: read, detect, align, estimate, calibrate."""

from howold.ages import Decision
from howold.models import load_model
from howold.pipeline.estimator import Estimator, estimate
from howold.pipeline.face import Box, Face, Person, Result
from howold.pipeline.labels import draw, draw_video

__all__ = ["Box", "Decision", "Estimator", "Face", "Person", "Result", "draw", "draw_video", "estimate", "load_model"]
