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
    from howold.datasets import read_dataset as read_dataset
    from howold.faces import Detection as Detection
    from howold.faces import Detector as Detector
    from howold.faces import load_detector as load_detector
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
    from howold.scoring import Scores as Scores
    from howold.studies.bench import DryRun as DryRun
    from howold.studies.bench import bench as bench
    from howold.studies.calibrate import CalibrationResult as CalibrationResult
    from howold.studies.calibrate import calibrate as calibrate
    from howold.studies.compare import Comparison as Comparison
    from howold.studies.compare.job import compare as compare
    from howold.studies.explain import Explanation as Explanation
    from howold.studies.explain import explain as explain
    from howold.studies.score import Report as Report
    from howold.studies.score import score as score
    from howold.training import TrainedModel as TrainedModel
    from howold.training import register_recipe as register_recipe
    from howold.training import train as train

__version__ = "0.2.0"

# Each is imported on first use, so that the command can start loading its model before anything else.
_EXPORTS = {
    "ages": "Answer Decision Distribution Point",
    "datasets": "read_dataset",
    "errors": "DataError HowoldError ModelError PictureError StoppedError",
    "faces": "Detection Detector load_detector",
    "models": "Calibrated Ensemble FunctionModel Model ViewAverage load_model register_backend",
    "pipeline": "Box Check Estimator Face Person Result draw draw_video",
    "scan": "Checks Results Summary check estimate",
    "scoring": "Scores",
    "studies.bench": "DryRun bench",
    "studies.calibrate": "CalibrationResult calibrate",
    "studies.compare": "Comparison",
    "studies.compare.job": "compare",
    "studies.explain": "Explanation explain",
    "studies.score": "Report score",
    "training": "TrainedModel register_recipe train",
}
_HOMES = {name: module for module, names in _EXPORTS.items() for name in names.split()}
__all__ = sorted(_HOMES)


def __getattr__(name: str) -> object:
    if name in _HOMES:
        return getattr(import_module(f"howold.{_HOMES[name]}"), name)
    raise AttributeError(f"module 'howold' has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
