"""An age network in an ONNX model file, such as the bundled one."""

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from howold.ages import ABSENT, Answer, Calibration, Distribution, Estimate, Evidence, Point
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
            self.evidence = Evidence.from_card(card.get("evidence", ()))
        except (KeyError, TypeError, ValueError) as error:
            raise ModelError(f"the card in {network.path} is incomplete: {error!r}") from error

    def answer(self, crop: Image.Image) -> Answer:
        estimates = self.uncalibrated(crop)
        if self.calibration:
            sharpness = detail(crop)
            estimates = {kind: getattr(self.calibration, kind)(e, sharpness) for kind, e in estimates.items()}
        uncorrected = estimates.get("real", ABSENT)
        estimates |= {kind: self.corrections[kind](e) for kind, e in estimates.items() if kind in self.corrections}
        real, apparent = (estimates.get(kind, ABSENT) for kind in ("real", "apparent"))
        return Answer(real, apparent, evidence=self.evidence, uncorrected=uncorrected)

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
