"""From whatever a user gives as a detector to a loaded one."""

import os
from collections.abc import Callable
from copy import copy
from pathlib import Path

from PIL import Image

from howold.errors import DataError, ModelError
from howold.faces.bundled import BundledDetector
from howold.faces.detection import Detections, Detector
from howold.faces.finder import CustomDetector, FaceFinder
from howold.network import Network

DetectorLike = str | os.PathLike[str] | Detector | FaceFinder | Callable[[Image.Image], Detections] | None
"""The path of a YuNet or howold detector file, a `Detector`, a function like its `detect`, or None for the default."""


def load_detector(
    detector: DetectorLike = None, *, min_score: float | None = None, thorough: bool = False, device: str = "cpu"
) -> FaceFinder:
    """Loads a face detector once, so that several jobs can share it as their `detector`.

    Args:
        detector: The path of a YuNet ONNX file or a howold detector file, an object with a `detect` method, or a
            function from a PIL image to boxes. None and "default" are the bundled detector, and "yunet" is
            OpenCV Zoo's YuNet, which is downloaded once.
        min_score: The lowest confidence that counts as a face. By default 0.6, or what a loaded detector has.
        thorough: Also search for faces that are small for their picture, or unclear.
        device: Where an ONNX file runs.

    Returns:
        The detector, ready for the pipeline.

    Raises:
        ModelError: if the file is missing, or holds no detector that howold can run.
    """
    if min_score is not None and not 0 <= min_score <= 1:
        raise DataError(f"min_score must be from 0 to 1, not {min_score}")
    finder = _open(detector, device)
    finder.min_score, finder.thorough = finder.min_score if min_score is None else min_score, thorough
    return finder


def _open(detector: DetectorLike, device: str) -> FaceFinder:
    if detector is None or (isinstance(detector, str) and detector == "default"):
        return BundledDetector(device=device)
    if isinstance(detector, str) and detector == "yunet":
        return _open_file(_fetch_yunet(), device)
    if isinstance(detector, FaceFinder):
        return copy(detector)  # shares the weights, but not the settings
    if isinstance(detector, str | os.PathLike):
        return _open_file(Path(detector), device)
    if isinstance(detector, type):
        raise ModelError(f"{detector.__name__} is a class; give an instance, as in {detector.__name__}()")
    if not (callable(detector) or hasattr(detector, "detect")):
        raise ModelError(f"a detector is a path, a function or has a detect method, not {type(detector).__name__}")
    return CustomDetector(detector)


def _fetch_yunet() -> Path:
    from howold import hub

    try:
        return hub.fetch(hub.YUNET)
    except ModelError as error:
        raise ModelError(f"{error}; or name the file once, with -m open --detector FILE") from error


def _open_file(path: Path, device: str) -> FaceFinder:
    from howold.faces.yunet import YuNet

    if not os.path.isfile(path):  # noqa: PTH113 (Path.is_file raises on names that cannot exist)
        raise ModelError(f"there is no detector file {path}")
    network = Network(path, None, device)
    if not network.card:
        return YuNet(network)
    if network.card["kind"] != "detector":
        raise ModelError(f"{path} holds a model of kind {network.card['kind']!r}, where 'detector' is needed")
    return BundledDetector(network=network)
