"""How old is this face? Real and apparent age from photos and video, offline, with honest uncertainty."""

from importlib import import_module
from typing import TYPE_CHECKING

from howold.errors import DataError as DataError
from howold.errors import HowoldError as HowoldError
from howold.errors import ModelError as ModelError
from howold.errors import PictureError as PictureError
from howold.errors import StoppedError as StoppedError

if TYPE_CHECKING:
    from howold.ages import Answer as Answer
    from howold.ages import Decision as Decision
    from howold.ages import Distribution as Distribution
    from howold.ages import Point as Point
    from howold.models import Calibrated as Calibrated
    from howold.models import Ensemble as Ensemble
    from howold.models import FunctionModel as FunctionModel
    from howold.models import Model as Model
    from howold.models import ViewAverage as ViewAverage
    from howold.models import load_model as load_model
    from howold.models import register_backend as register_backend
    from howold.pipeline import Box as Box
    from howold.pipeline import Check as Check
    from howold.pipeline import Estimator as Estimator
    from howold.pipeline import Face as Face
    from howold.pipeline import Person as Person
    from howold.pipeline import Result as Result
    from howold.pipeline import draw as draw
    from howold.pipeline import draw_video as draw_video
    from howold.scan import Checks as Checks
    from howold.scan import Results as Results
    from howold.scan import Summary as Summary
    from howold.scan import check as check
    from howold.scan import estimate as estimate

__version__ = "0.2.0"

# Each is imported on first use, so that the command can start loading its model before anything else.
_EXPORTS = {
    "ages": "Answer Decision Distribution Point",
    "errors": "DataError HowoldError ModelError PictureError StoppedError",
    "models": "Calibrated Ensemble FunctionModel Model ViewAverage load_model register_backend",
    "pipeline": "Box Check Estimator Face Person Result draw draw_video",
    "scan": "Checks Results Summary check estimate",
    "faces": "Detection Detector",
    "scoring": "Scores",
    "studies.bench": "bench",
    "studies.calibrate": "calibrate",
    "studies.compare.job": "compare",
    "studies.explain": "explain",
    "studies.score": "score",
    "training": "register_recipe train",
}
_HOMES = {name: module for module, names in _EXPORTS.items() for name in names.split()}
__all__ = sorted(_HOMES)


def __getattr__(name: str) -> object:
    if name in _HOMES:
        return getattr(import_module(f"howold.{_HOMES[name]}"), name)
    raise AttributeError(f"module 'howold' has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
