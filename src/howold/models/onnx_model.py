"""An age network in an ONNX model file, such as the bundled one."""

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from howold.ages import ABSENT, Answer, Calibration, Distribution, Estimate, Point
from howold.ages.correction import Correction
from howold.errors import ModelError
from howold.faces import Framing, detail
from howold.media.fingerprints import Fingerprints
from howold.models.model import Model
from howold.network import Network, bundled

FINGERPRINTS_KEY = "howold.fingerprints"


class OnnxModel(Model):
    def __init__(self, network: Network) -> None:
        self.network, card = network, network.card
        self.detector_device = network.device
        self.exposure_known = card.get("exposure_known", network.metadata(FINGERPRINTS_KEY) is not None)
        try:
            self.description: str = card["description"]
            self.terms: str = card["terms"]
            self.view = Framing(card["input"]["side"], card["input"]["margin"])
            self.calibration = card["calibration"] and Calibration.from_card(card["calibration"])
            self._kinds: list[str] = card.get("ages", ["real", "apparent"])
            self.corrections = {kind: Correction(**fields) for kind, fields in card.get("corrections", {}).items()}
        except (KeyError, TypeError, ValueError) as error:
            raise ModelError(f"the card in {network.path} is incomplete: {error!r}") from error

    def answer(self, crop: Image.Image) -> Answer:
        estimates = self.uncalibrated(crop)
        sharpness = detail(crop) if self.calibration else 0
        for kind, estimate in estimates.items():
            if self.calibration:
                estimate = getattr(self.calibration, kind)(estimate, sharpness)
            estimates[kind] = self.corrections[kind](estimate) if kind in self.corrections else estimate
        return Answer(estimates.get("real", ABSENT), estimates.get("apparent", ABSENT))

    def uncalibrated(self, crop: Image.Image) -> dict[str, Estimate]:
        return dict(zip(self._kinds, map(estimate_of, self.network(np.asarray(crop))), strict=True))

    def features(self, crop: Image.Image) -> NDArray[np.float32]:
        """What the network's last layer sees of the face."""
        return self.network(np.asarray(crop), "features")

    def training_pictures(self) -> Fingerprints | None:
        text = self.network.metadata(FINGERPRINTS_KEY)
        return None if text is None else Fingerprints.from_text(text)


def estimate_of(output: NDArray[np.float32]) -> Estimate:
    return Point(float(output[0])) if len(output) == 1 else Distribution(output)


def bundled_model(device: str = "cpu") -> OnnxModel:
    return OnnxModel(bundled("age", device).result())
