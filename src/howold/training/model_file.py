"""From a fitted recipe to the model file that every job loads."""

from dataclasses import asdict

import numpy as np
import torch
from torch import Tensor, nn

from howold.errors import HowoldError, needs_extra
from howold.media.fingerprints import Fingerprints
from howold.models.onnx_model import bundled_model, estimate_of
from howold.models.wrapper import Wrapper
from howold.network import Network
from howold.training import export
from howold.training.config import BUNDLED_BACKBONE
from howold.training.experiment import Experiment, FittedRecipe
from howold.training.parts.backbones import PAPER_NETWORKS
from howold.training.registry import LORA, Recipe
from howold.training.trained_model import BUNDLED, CONSTANT, UNTUNED, TrainedModel, Validation

_MAX_EXPORT_GAP = 0.5  # years, for the median face, because a hard gate may flip for a single one


class _EndToEnd(nn.Module):
    """Maps pixels to [batch, 1, 101] probabilities or, for a method that predicts a point, [batch, 1, 1] ages."""

    def __init__(self, fitted: FittedRecipe) -> None:
        super().__init__()
        self.backbone, self.predictor = fitted.trainer.state.backbone, fitted.predictor

    def forward(self, pixels: Tensor) -> Tensor:
        ages, probabilities = self.predictor(self.backbone(pixels))
        return ages[:, None, None] if probabilities is None else probabilities[:, None]


def train_model(experiment: Experiment, recipe: Recipe | None) -> TrainedModel:
    """Trains one model and measures it against the baselines. With no recipe, it tunes a language model by LoRA."""
    (train, val), sets, ages = experiment.split(experiment.train), experiment.sets, experiment.labels.age
    bundled = torch.tensor([estimate.age for estimate in experiment.bundled_estimates(sets.val or sets.train, val)])
    guesses = {BUNDLED: bundled, CONSTANT: ages[train].median()}
    baselines = {name: float((guess - ages[val]).abs().mean()) for name, guess in guesses.items()}
    file: bytes | Wrapper
    if recipe:
        fitted = experiment.fit(recipe, experiment.train)
        error, curves, file = fitted.val_error(), fitted.trainer.state.curves, export_model(experiment, fitted)
    else:
        with needs_extra("hf"):
            from howold.training.lora import train_lora

        file, error, curve = train_lora(experiment, train, val)
        curves, baselines = {LORA: curve}, {UNTUNED: curve[0].error} | baselines
    validation = Validation(len(val), error, baselines)
    return TrainedModel(file, recipe.name if recipe else LORA, validation, curves, experiment.config.device)


def export_model(experiment: Experiment, fitted: FittedRecipe) -> bytes:
    """Returns the contents of an ONNX model file, once it has loaded and agreed with the PyTorch model."""
    recipe, val, backbone, sets = fitted.recipe, fitted.trainer.val, fitted.trainer.state.backbone, experiment.sets
    name, view, is_bundled = backbone.name, backbone.view, backbone.name == BUNDLED_BACKBONE
    data = [dataset.name for dataset in (*sets.pretrain, sets.train, sets.auxiliary) if dataset]
    inherited = (
        "." if name in PAPER_NETWORKS else f", and of {name}{f': {bundled_model().terms}' if is_bundled else '.'}"
    )
    card = {
        "kind": "age",
        "description": f"{experiment.target.capitalize()} age by {recipe.name} ({recipe.source}), calibrated.",
        "terms": f"those of its training data ({', '.join(data)}){inherited}",
        "input": {"pixels": export.PIXELS, "side": view.side, "margin": view.margin},
        "output": "[batch, 1, 101] probabilities, or [batch, 1, 1] ages",
        "ages": [experiment.target],
        "exposure_known": is_bundled or name in PAPER_NETWORKS,
        "calibration": None,
        "corrections": {experiment.target: fitted.calibration().as_card()},
        "evidence": experiment.evidence(val.tolist(), fitted.estimates(val)).as_card(),
        "provenance": {"method": recipe.name, "backbone": name, "data": data, "plan": asdict(experiment.config)},
    }
    inherited_pictures = bundled_model().training_pictures() if is_bundled else None
    known = Fingerprints.union([Fingerprints(face.fingerprint for face in experiment.faces), inherited_pictures])

    rows = val[:16]
    expected = np.array([estimate.age for estimate in fitted.estimates(rows)])
    whole = _EndToEnd(fitted).to("cpu", memory_format=torch.contiguous_format)  # type: ignore[call-overload]
    content = export.serialize(export.to_onnx(whole, view.side, float16_module="network.backbone"), card, known)
    network = Network(content, "age")
    crops = [experiment.faces[row].crop(view, experiment.cache) for row in rows.tolist()]
    found = np.array([estimate_of(network(crop)[0]).age for crop in crops])
    if not np.median(abs(found - expected)) <= _MAX_EXPORT_GAP:
        raise HowoldError(f"the ONNX export of {name} does not agree with what was trained, so no model was made")
    return content
