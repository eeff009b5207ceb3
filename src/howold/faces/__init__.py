"""Finding faces, and cropping them as a model wants to see them."""

from howold.faces.align import ALIGNED, LOOSE, WHOLE, Framing
from howold.faces.detection import Detection, subject
from howold.faces.detector import MIN_SCORE, Detector
from howold.faces.quality import MIN_SIZE, detail, obstacle

__all__ = [
    "ALIGNED",
    "LOOSE",
    "MIN_SCORE",
    "MIN_SIZE",
    "WHOLE",
    "Detection",
    "Detector",
    "Framing",
    "detail",
    "obstacle",
    "subject",
]
