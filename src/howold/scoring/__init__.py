"""Scoring predicted ages against labels: metrics, their intervals, and age checks."""

from howold.scoring.predictions import read_predictions
from howold.scoring.scores import Scores, score

__all__ = ["Scores", "read_predictions", "score"]
