"""The pipeline that every interface shares: read, detect, align, estimate, calibrate."""

from howold.ages import Decision
from howold.models import load_model
from howold.pipeline.estimator import Estimator, estimate
from howold.pipeline.face import Box, Face, Result
from howold.pipeline.labels import draw

__all__ = ["Box", "Decision", "Estimator", "Face", "Result", "draw", "estimate", "load_model"]
