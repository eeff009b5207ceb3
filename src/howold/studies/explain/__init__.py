"""Which regions make a face read older or younger, found by hiding each in turn, so that any model serves."""

from howold.studies.explain.drawing import draw_explanation
from howold.studies.explain.explanation import Explanation, explain
from howold.studies.explain.regions import Region

__all__ = ["Explanation", "Region", "draw_explanation", "explain"]
