"""The network whose features a job uses, whichever model gives the ages that are reported."""

from howold.models import Model
from howold.models.onnx_model import OnnxModel, bundled_model


def screening_model(*models: Model) -> OnnxModel:
    """Returns `open` if any of these models is or contains it, since its users may not load the default network.

    Otherwise it returns the default network. Video loads weights of its own nowhere else. Its tracker tells faces apart
    by the `features`, and a thorough scan also takes the `answer` for each frame, to find a track's youngest stretch.
    The thresholds in `faces/track.py` were fitted to the default network, and serve `open` as they are.
    """
    networks = (one for model in models for one in model.walk() if isinstance(one, OnnxModel))
    return next((one for one in networks if one.detector == "yunet"), None) or bundled_model(models[0].detector_device)
