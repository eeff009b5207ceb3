"""Training models. It needs the `train` extra, but importing this package does not import PyTorch."""

import os
from typing import TYPE_CHECKING

from howold.training import catalogue as catalogue  # registers the built-in recipes
from howold.training.registry import register_recipe

if TYPE_CHECKING:
    from howold.training.job import train
    from howold.training.trained_model import TrainedModel
    from howold.training.trainer import Trainer

# timm and transformers send telemetry with their downloads unless this is set before their first import.
os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")

__all__ = ["TrainedModel", "Trainer", "register_recipe", "train"]
_LAZY = {"train": "job", "TrainedModel": "trained_model", "Trainer": "trainer"}


def __getattr__(name: str) -> object:
    from importlib import import_module

    if name in _LAZY:
        return getattr(import_module(f"{__name__}.{_LAZY[name]}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
