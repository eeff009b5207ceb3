"""Finding faces, and cropping them as a model wants to see them."""

from howold.faces.align import Framing
from howold.faces.detect import MIN_SCORE, Detection, Detector, subject
from howold.faces.quality import detail

__all__ = ["MIN_SCORE", "Detection", "Detector", "Framing", "detail", "subject"]
