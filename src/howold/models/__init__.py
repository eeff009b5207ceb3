"""Models that turn a face into an answer."""

from howold.models.onnx_model import OnnxModel
from howold.models.registry import DEFAULT, load_model

__all__ = ["DEFAULT", "OnnxModel", "load_model"]
