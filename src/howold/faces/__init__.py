"""Finding faces, and cropping them as a model wants to see them."""

from howold.faces.align import ALIGNED, LOOSE, WHOLE, Framing
from howold.faces.bundled import BundledDetector
from howold.faces.detection import Detection, Detector
from howold.faces.finder import MIN_SCORE, FaceFinder
from howold.faces.loading import DetectorLike, load_detector
from howold.faces.location import FaceLocation, main_face
from howold.faces.quality import MIN_SIZE, detail, quality_issue

__all__ = [
    "ALIGNED",
    "LOOSE",
    "MIN_SCORE",
    "MIN_SIZE",
    "WHOLE",
    "BundledDetector",
    "Detection",
    "Detector",
    "DetectorLike",
    "FaceFinder",
    "FaceLocation",
    "Framing",
    "detail",
    "load_detector",
    "main_face",
    "quality_issue",
]
