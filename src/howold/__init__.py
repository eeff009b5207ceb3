"""How old is this face? Real and apparent age from photos and video, offline, with honest uncertainty."""

from importlib import import_module
from typing import TYPE_CHECKING

from howold.errors import HowoldError, ModelError, PictureError, StoppedError

if TYPE_CHECKING:
    from howold.pipeline import (
        Box,
        Check,
        Decision,
        Estimator,
        Face,
        Person,
        Result,
        check,
        draw,
        draw_video,
        estimate,
        load_model,
    )

__version__ = "0.2.0"
__all__ = [
    "Box",
    "Check",
    "Decision",
    "Estimator",
    "Face",
    "HowoldError",
    "ModelError",
    "Person",
    "PictureError",
    "Result",
    "StoppedError",
    "check",
    "draw",
    "draw_video",
    "estimate",
    "load_model",
]


def __getattr__(name: str) -> object:
    # Imported on first use, so that the command can start loading its model before anything else.
    if name in __all__:
        return getattr(import_module("howold.pipeline"), name)
    raise AttributeError(f"module 'howold' has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
