"""The network that video runs on every sampled face, whichever model gives the ages that are reported."""

from howold.models import Model
from howold.models.onnx_model import OnnxModel, bundled_model


def screening_model(model: Model) -> OnnxModel:
    """Returns the cheap local network that accompanies `model`. Video loads weights of its own nowhere else.

    The tracker tells faces apart by its `features`, with thresholds in `faces/track.py` that were fitted to the
    bundled network. A thorough scan also takes its `answer` for each frame, to find a track's youngest stretch.
    """
    return bundled_model(model.detector_device)
