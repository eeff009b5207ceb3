"""Builds the two bundled model files from their checkpoints."""

from dataclasses import asdict
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from safetensors.torch import load_file

from howold.ages import Calibration
from howold.datasets import read_dataset
from howold.media import open_picture
from howold.media.fingerprints import Fingerprints, fingerprint
from howold.parallel import map_in_order
from howold.training import export
from howold.training.bundled.checkpoint import sha256
from howold.training.bundled.corpus import VAL_SETS, VIEW
from howold.training.bundled.distil import TRAINING_SETS
from howold.training.bundled.networks import BUNDLED_BACKBONE, STRIDES, AgeNet, FaceNet, folded_mobilenet
from howold.training.bundled.refine import NEW_SET
from howold.training.bundled.widening import fit_calibration

_TERMS = "non-commercial research only, because of the training data."

DETECTOR_CARD: dict[str, Any] = {
    "kind": "detector",
    "description": "Faces of 8 to 250 px at the input, with five landmarks.",
    "terms": _TERMS,
    "input": {"pixels": export.PIXELS, "multiple_of": max(STRIDES)},
    "output": "[batch, 15, cells]: score, left, top, right, bottom and five (x, y) landmarks, in input pixels",
    "provenance": {
        "method": "trained from scratch, then tuned against pets; landmarks model-labelled by YuNet and by itself",
        "data": [
            "WIDER FACE validation scenes, less 386 held out",
            "ImageNet pictures with no face",
            "face crops",
            "Dogs vs. Cats",
        ],
    },
}
AGE_CARD: dict[str, Any] = {
    "kind": "age",
    "description": "Real and apparent age, calibrated (MobileNetV3).",
    "terms": _TERMS,
    "input": {"pixels": export.PIXELS, "side": VIEW.side, "margin": VIEW.margin},
    "output": "[batch, 2, 101]: the chance of each real age, then of each apparent age; `features` too",
    "calibration": None,
    "provenance": {
        "method": f"timm/{BUNDLED_BACKBONE}.ra_in1k distilled from SigLIP 2 tuned on age",
        "data": ["UTKFace train", "APPA-REAL train", "FairFace train", "WIDER FACE, unlabelled"],
        "calibrated_on": ["UTKFace val", "APPA-REAL val"],
    },
}


def write_detector(checkpoint: Path, out: Path) -> None:
    detector = FaceNet()
    detector.load_state_dict(load_file(checkpoint))
    export.save(export.to_onnx(detector, max(STRIDES), any_multiple=True), _signed(DETECTOR_CARD, checkpoint), out)


def write_age(checkpoint: Path, data: Path, out: Path) -> Calibration:
    state, card = load_file(checkpoint), _signed(AGE_CARD, checkpoint)
    sets = [*TRAINING_SETS]
    if "bn1.weight" not in state:  # only `refine` writes one with no batch normalisation
        sets.append(NEW_SET)
        card["provenance"]["method"] += ", then pruned and refined"
        card["provenance"]["data"] = [*card["provenance"]["data"], "All-Age-Faces train"]
    trained_on, val = ([read_dataset(data / name) for name in names] for names in (sets, VAL_SETS))
    paths = (dataset.path(sample) for dataset in trained_on for sample in dataset.samples)
    fingerprints = Fingerprints(map_in_order(lambda path: fingerprint(open_picture(path)), paths))

    graph = export.to_onnx(AgeNet(folded_mobilenet(state)), VIEW.side)
    export.expose_features(graph)
    with TemporaryDirectory() as scratch:
        export.save(graph, card, uncalibrated := Path(scratch, "age.onnx"))
        calibration = fit_calibration(uncalibrated, val)
    export.save(graph, card | {"calibration": asdict(calibration)}, out, fingerprints)
    return calibration


def _signed(card: dict[str, Any], checkpoint: Path) -> dict[str, Any]:
    return card | {"provenance": card["provenance"] | {"checkpoint_sha256": sha256(checkpoint)}}
