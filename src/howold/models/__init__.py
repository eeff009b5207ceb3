"""Models, which turn a face into an answer."""

from howold.models.compositions import Calibrated, Ensemble, ViewAverage
from howold.models.function_model import FunctionModel
from howold.models.model import Model
from howold.models.onnx_model import OnnxModel
from howold.models.registry import ModelLike, load_model, register_backend
from howold.models.settings import Settings
from howold.models.shipped import DEFAULT

__all__ = [
    "DEFAULT",
    "Calibrated",
    "Ensemble",
    "FunctionModel",
    "Model",
    "ModelLike",
    "OnnxModel",
    "Settings",
    "ViewAverage",
    "load_model",
    "register_backend",
]
