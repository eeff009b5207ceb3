"""From anyone's predictions to figures with intervals."""

from howold.scoring.predictions import read_predictions
from howold.scoring.scores import Scores, score

__all__ = ["Scores", "read_predictions", "score"]
