"""The three models that come with howold, by name."""

from collections.abc import Callable

from howold.models.cascade import Cascade
from howold.models.model import Model
from howold.models.onnx_model import OnnxModel, bundled_model

DEFAULT = "default"


def _accurate(device: str) -> Model:
    return Cascade(bundled_model(device), bundled_model(device, "accurate"))


def _open(device: str) -> OnnxModel:
    return bundled_model(device, "open")


SHIPPED: dict[str, Callable[[str], Model]] = {DEFAULT: bundled_model, "accurate": _accurate, "open": _open}
"""Each takes the device. None downloads anything until its `check` or its first answer."""
