"""Builds the two bundled model files from their checkpoints."""

from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import onnx
from safetensors.torch import load_file

from howold.datasets import read_dataset
from howold.media import open_picture
from howold.media.fingerprints import Fingerprints, fingerprint
from howold.models import OnnxModel
from howold.network import Network
from howold.parallel import map_in_order
from howold.training import export
from howold.training.parts.mobilenet import ARCHITECTURE, folded_mobilenet
from tools.weights.age_data import VAL_SETS, VIEW
from tools.weights.calibration import fit_calibration
from tools.weights.checkpoint import sha256
from tools.weights.distil import TRAINING_SETS
from tools.weights.evidence import EVIDENCE_SETS, gather_evidence
from tools.weights.networks import STRIDES, AgeNet, FaceNet
from tools.weights.refine import NEW_SET

_TERMS = "non-commercial research only, because of the training data."

DETECTOR_CARD: dict[str, Any] = {
    "kind": "detector",
    "description": "Faces of 8 to 250 px at the input, with five landmarks.",
    "terms": _TERMS,
    "input": {"pixels": export.PIXELS, "multiple_of": max(STRIDES)},
    "output": "[batch, 16, cells]: score; left, top, right, bottom and five (x, y) landmarks in pixels; hidden share",
    "provenance": {
        "method": "trained from scratch, then tuned on covered, turned and dark faces; landmarks model-labelled",
        "data": [
            "WIDER FACE validation scenes, less 386 held out",
            "1,582 WIDER FACE training scenes",
            "2,000 MAFA scenes",
            "UTKFace, APPA-REAL and FairFace train",
            "ImageNet pictures with no face",
            "cats and dogs, from Kaggle",
        ],
    },
}
AGE_CARD: dict[str, Any] = {
    "kind": "age",
    "description": "Real and apparent age, calibrated (MobileNetV3).",
    "terms": _TERMS,
    "input": {"pixels": export.PIXELS, "side": VIEW.side, "margin": VIEW.margin},
    "output": "[batch, 2, 101]: the probability of each real age, then of each apparent age; `features` too",
    "calibration": None,
    "provenance": {
        "method": f"timm/{ARCHITECTURE}.ra_in1k distilled from SigLIP 2 tuned on age",
        "data": ["UTKFace train", "APPA-REAL train", "FairFace train", "WIDER FACE, unlabelled"],
        "calibrated_on": ["UTKFace val", "APPA-REAL val"],
    },
}


def write_detector(checkpoint: Path, out: Path) -> None:
    detector = FaceNet()
    detector.load_state_dict(load_file(checkpoint))
    export.save(export.to_onnx(detector, max(STRIDES), any_multiple=True), _signed(DETECTOR_CARD, checkpoint), out)


def write_age(checkpoint: Path, data: Path, out: Path) -> None:
    state, card = load_file(checkpoint), _signed(AGE_CARD, checkpoint)
    sets = [*TRAINING_SETS]
    if "bn1.weight" not in state:  # only `refine` writes one with no batch normalisation
        sets.append(NEW_SET)
        card["provenance"]["method"] += ", then pruned and refined"
        card["provenance"]["data"] = [*card["provenance"]["data"], "All-Age-Faces train"]
    trained_on = [read_dataset(data / name) for name in sets]
    paths = (dataset.source(sample) for dataset in trained_on for sample in dataset.samples)
    fingerprints = Fingerprints(map_in_order(lambda path: fingerprint(open_picture(path)), paths))

    graph = export.to_onnx(AgeNet(folded_mobilenet(state)), VIEW.side)
    export.expose_features(graph)
    with TemporaryDirectory() as scratch:
        export.save(graph, card, uncalibrated := Path(scratch, "age.onnx"), fingerprints)
        recalibrate(uncalibrated, data, out)


def recalibrate(source: Path, data: Path, out: Path) -> None:
    """Writes that age model with a new calibration and new evidence. Both depend on the package's detector."""
    model = OnnxModel(Network(source, "age"))
    model.calibrations = {}  # the new ones are fitted to its raw answers
    model.calibrations = fit_calibration(model, [read_dataset(data / name) for name in VAL_SETS])
    evidence = gather_evidence(model, [read_dataset(data / name) for name in EVIDENCE_SETS])
    calibrations = {kind: calibration.as_card() for kind, calibration in model.calibrations.items()}
    card = model.card | {"calibration": calibrations, "evidence": evidence.as_card()}
    export.save(onnx.load(source), card, out, model.training_pictures())


def _signed(card: dict[str, Any], checkpoint: Path) -> dict[str, Any]:
    return card | {"provenance": card["provenance"] | {"checkpoint_sha256": sha256(checkpoint)}}
