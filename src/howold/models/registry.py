"""From the name that a user gives to a loaded model."""

import os
from pathlib import Path

from howold.errors import ModelError
from howold.models.onnx_model import OnnxModel
from howold.network import Network, bundled

DEFAULT = "default"


def load_model(name: str | os.PathLike[str], device: str = "cpu") -> OnnxModel:
    if name == DEFAULT:
        return OnnxModel(bundled("age", device).result())
    if not Path(name).is_file():
        raise ModelError(f"no model {os.fspath(name)!r}: give {DEFAULT} or the path of a model file")
    return OnnxModel(Network(Path(name), "age", device))
