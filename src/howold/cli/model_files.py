"""Checking where `train` and `calibrate` are to write a model, before the work."""

from pathlib import Path

from howold.errors import HowoldError, ModelError
from howold.files import check_replaceable, has_content
from howold.models import Model, OnnxModel
from howold.models.asked import AskedModel
from howold.models.wrapper import Wrapper
from howold.network import Network


def check_model_path(path: Path, suffix: str) -> None:
    if path.suffix.lower() != suffix or path.is_dir():
        raise HowoldError(f"this model's file must be named NAME{suffix}, not {path}")
    check_replaceable(path, _is_model, "a howold age model")
    path.parent.mkdir(parents=True, exist_ok=True)


def check_calibrated_path(path: Path, model: Model) -> None:
    """Trained weights are replaced only by a calibration of themselves, so that a forgotten -m costs nothing."""
    check_model_path(path, ".onnx" if isinstance(model, OnnxModel) else ".json")
    source = model.network if isinstance(model, OnnxModel) else model.wrapper if isinstance(model, AskedModel) else None
    if has_content(path) and _training(_load(path)) not in (None, _training(source)):
        raise HowoldError(
            f"will not replace {path}, which is another model that was trained; "
            "to calibrate that one, name it with -m, or else choose another name"
        )


def _load(path: Path) -> Network | Wrapper:
    return Network(path, "age") if path.suffix.lower() == ".onnx" else Wrapper.load(path)


def _is_model(path: Path) -> bool:
    try:
        _load(path)
    except ModelError:
        return False
    return True


def _training(file: Network | Wrapper | None) -> object:
    """What tells one result of `train` from another, or None for any other model."""
    if isinstance(file, Network):
        provenance = file.card.get("provenance", {})
        return provenance if "plan" in provenance else None
    return file and file.adapter
