"""Models that turn a face into an answer."""

from howold.models.model import Model
from howold.models.onnx_model import OnnxModel
from howold.models.registry import DEFAULT, load_model
from howold.models.settings import Settings

__all__ = ["DEFAULT", "Model", "OnnxModel", "Settings", "load_model"]
