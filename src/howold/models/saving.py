"""Writing a model file, and checking beforehand that nothing of value would be replaced."""

import json
from pathlib import Path

from howold.errors import HowoldError, ModelError, needs_extra
from howold.files import check_replaceable, has_content, replacing
from howold.models.compositions import Calibrated
from howold.models.model import Model
from howold.models.onnx_model import FINGERPRINTS_KEY, NetworkModel
from howold.models.wrapper import Wrapper
from howold.network import CARD_KEY, Network


def save_model(model: Model, path: Path) -> None:
    check_save_path(model, path)
    base = model.base if isinstance(model, Calibrated) else model
    if not isinstance(base, NetworkModel):
        return model.as_wrapper().save(path)
    with needs_extra("bench"):
        import onnx

    calibrations = model.calibrations if isinstance(model, Calibrated) else {}
    card = base.card | {
        "description": model.description,
        "corrections": {kind: calibration.as_card() for kind, calibration in calibrations.items()},
        "evidence": model.evidence.as_card(),
        "exposure_known": model.exposure_known,  # a calibration's fingerprints say nothing of the training
    }
    metadata = {CARD_KEY: json.dumps(card)}
    if pictures := model.training_pictures():
        metadata[FINGERPRINTS_KEY] = pictures.as_text()
    onnx.helper.set_model_props(graph := onnx.load_from_string(base.network.content()), metadata)
    with replacing(path) as partial:
        partial.write_bytes(graph.SerializeToString())
    return None


def check_save_path(model: Model, path: Path) -> None:
    """Raises unless this model, or a calibration of it, can be saved there.

    Trained weights are replaced only by a calibration of themselves, so that a forgotten -m costs nothing.
    """
    base = model.base if isinstance(model, Calibrated) else model
    source = base.network if isinstance(base, NetworkModel) else base.as_wrapper()
    check_model_path(path, ".onnx" if isinstance(source, Network) else ".json")
    if has_content(path) and _training(_load(path)) not in (None, _training(source)):
        raise HowoldError(
            f"will not replace {path}, which is another model that was trained; "
            "to calibrate that one, name it with -m, or else choose another name"
        )


def check_model_path(path: Path, suffix: str) -> None:
    """Raises unless `path` has that suffix, and is free or holds a howold age model."""
    if path.suffix.lower() != suffix or path.is_dir():
        raise HowoldError(f"this model's file must be named NAME{suffix}, not {path}")
    check_replaceable(path, _is_model, "a howold age model")
    path.parent.mkdir(parents=True, exist_ok=True)


def _load(path: Path) -> Network | Wrapper:
    return Network(path, "age") if path.suffix.lower() == ".onnx" else Wrapper.load(path)


def _is_model(path: Path) -> bool:
    try:
        _load(path)
    except ModelError:
        return False
    return True


def _training(file: Network | Wrapper) -> object:
    """Returns what tells one result of `train` from another, or None for any other model."""
    if isinstance(file, Network):
        provenance = file.card.get("provenance", {})
        return provenance if "plan" in provenance else None
    return file.adapter
