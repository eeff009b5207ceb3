"""From the name that a user gives to a loaded model."""

import os
from functools import cache
from pathlib import Path

from howold.errors import ModelError
from howold.models.onnx_model import OnnxModel
from howold.network import BUNDLED

DEFAULT = "default"
_BUNDLED_FILES = {DEFAULT: "age.onnx"}


def bundled_names() -> list[str]:
    return list(_BUNDLED_FILES)


def load_model(name: str | os.PathLike[str], device: str = "cpu") -> OnnxModel:
    if isinstance(name, str) and name in _BUNDLED_FILES:
        return _load_bundled(name, device)
    if not Path(name).is_file():
        raise ModelError(f"no model {os.fspath(name)!r}: give {', '.join(bundled_names())} or the path of a model file")
    return OnnxModel(Path(name), device)


@cache  # a user's own file is not cached, because it may be replaced
def _load_bundled(name: str, device: str) -> OnnxModel:
    return OnnxModel(BUNDLED / _BUNDLED_FILES[name], device)
