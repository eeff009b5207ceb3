"""What each shipped model file says about itself, apart from its calibration and evidence."""

from typing import Any

from howold.hub import SIGLIP
from howold.models import encoder
from howold.training.export import PIXELS
from howold.training.parts.mobilenet import ARCHITECTURE
from tools.weights import accurate, age_data, open_head
from tools.weights.networks import STRIDES

Card = dict[str, Any]

_NON_COMMERCIAL = "non-commercial research only, because of the training data."
_BOTH_AGES = "[batch, 2, 101]: the probability of each real age, then of each apparent age; `features` too"
_LABELLED = ["UTKFace train", "APPA-REAL train", "All-Age-Faces train"]
_CALIBRATED_ON = ["UTKFace val", "APPA-REAL val"]

DETECTOR: Card = {
    "kind": "detector",
    "description": "Faces of 8 to 250 px at the input, with five landmarks.",
    "terms": _NON_COMMERCIAL,
    "input": {"pixels": PIXELS, "multiple_of": max(STRIDES)},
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
DEFAULT: Card = {
    "kind": "age",
    "description": "Real and apparent age, calibrated (MobileNetV3).",
    "terms": _NON_COMMERCIAL,
    "input": {"pixels": PIXELS, "side": age_data.VIEW.side, "margin": age_data.VIEW.margin},
    "output": _BOTH_AGES,
    "calibration": None,
    "provenance": {
        "method": f"timm/{ARCHITECTURE}.ra_in1k distilled from a tuned SigLIP 2, pruned, and distilled from accurate",
        "data": [*_LABELLED, "FairFace train", "WIDER FACE and LFW, unlabelled"],
        "calibrated_on": _CALIBRATED_ON,
    },
}
ENCODER: Card = {
    "kind": "encoder",
    "description": f"The graph of the vision encoder of {SIGLIP.repository}, without its weights.",
    "terms": "the weights are Google's, under Apache 2.0.",
}
ACCURATE: Card = {
    "kind": "age",
    "description": "The most accurate: SigLIP 2 together with the default network. Downloads 372 MB once.",
    "terms": _NON_COMMERCIAL,
    "encoder": encoder.SIGLIP,
    "input": {"side": accurate.VIEW.side, "margin": accurate.VIEW.margin},
    "output": _BOTH_AGES,
    "calibration": None,
    "exposure_known": False,  # SigLIP 2 learnt from pictures of the web that are not published
    "provenance": {"method": "two layers on frozen features", "data": _LABELLED, "calibrated_on": _CALIBRATED_ON},
}
OPEN: Card = {
    "kind": "age",
    "description": "From parts whose stated terms allow commercial use. Downloads 372 MB once.",
    "terms": (
        "SigLIP 2 (Google) is under Apache 2.0, FairFace (Kärkkäinen and Joo) under CC BY 4.0, and YuNet (OpenCV Zoo) "
        "and this head under MIT. Unknown: the rights in the pictures that SigLIP 2 learnt from, whether the terms of "
        "WIDER FACE (non-commercial), which YuNet learnt from, reach its weights, and the consent of the people in "
        "FairFace. This is no legal advice or promise."
    ),
    "encoder": encoder.SIGLIP,
    "detector": "yunet",
    "input": {"side": open_head.VIEW.side, "margin": open_head.VIEW.margin},
    "output": _BOTH_AGES,
    # FairFace's bands say how old people look. Real ages lie about as far again from that, which adds in quadrature.
    "calibration": {kind: {"ages": [0], "factors": [factor]} for kind, factor in (("real", 1.4), ("apparent", 1))},
    "exposure_known": False,
    "provenance": {
        "method": "ordinal regression on frozen features and on SigLIP 2's zero-shot estimate",
        "data": ["FairFace train, partly as old prints"],
        "selected_on": ["FairFace val"],
    },
}
