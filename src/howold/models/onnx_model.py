"""An age network in one of howold's model files, such as the bundled one."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from howold.ages import TARGETS, Answer, Calibration, Distribution, Estimate, Evidence, Point
from howold.ages.calibration import apply_calibrations
from howold.faces import Framing, detail
from howold.media.fingerprints import Fingerprints
from howold.models.model import Model
from howold.network import Network, bundled

if TYPE_CHECKING:
    from howold.models.wrapper import Wrapper

FINGERPRINTS_KEY = "howold.fingerprints"


class NetworkModel(Model):
    """A model that is one ONNX file, described by its card."""

    def __init__(self, network: Network, card: dict[str, Any]) -> None:
        self.network, self.card = network, card
        self.name, self.description, self.terms = network.name, card["description"], card["terms"]
        self.detector_device = network.device
        self.exposure_known = card.get("exposure_known", network.metadata(FINGERPRINTS_KEY) is not None)
        self.evidence = Evidence.from_card(card.get("evidence", ()))

    def training_pictures(self) -> Fingerprints | None:
        text = self.network.metadata(FINGERPRINTS_KEY)
        return None if text is None else Fingerprints.from_text(text)

    def as_wrapper(self) -> "Wrapper":
        from howold.models.wrapper import NETWORK, Wrapper

        options = {"preprocessing": self.card["preprocessing"]} if "preprocessing" in self.card else {}
        return Wrapper(NETWORK, terms=self.terms, options=options, network=self.network.content())


class OnnxModel(NetworkModel):
    """A howold ONNX file. It maps RGB bytes to an age or 101 probabilities, for each kind of age in its card."""

    def __init__(self, network: Network) -> None:
        super().__init__(network, card := network.card)
        self.view = Framing(card["input"]["side"], card["input"]["margin"])
        self._kinds: list[str] = card.get("ages", TARGETS)
        self.calibrations = {
            kind: Calibration(**{"corrected": [], "smooth": True} | fields)
            for kind, fields in (card["calibration"] or {}).items()
        }
        """The calibrations that training stored. A user's calibration is applied after them."""

    def answer(self, crop: Image.Image) -> Answer:
        answer = self.uncalibrated(crop)
        if self.calibrations:
            answer = apply_calibrations(answer, self.calibrations, detail(crop))
        return replace(answer, evidence=self.evidence, uncorrected=answer.real)

    def uncalibrated(self, crop: Image.Image) -> Answer:
        estimates: dict[str, Any] = dict(
            zip(self._kinds, map(estimate_of, self.network(np.asarray(crop))), strict=True)
        )
        return Answer(**estimates)

    def features(self, crop: Image.Image) -> NDArray[np.float32]:
        """Returns the input of the network's last layer."""
        return self.network(np.asarray(crop), "features")


def estimate_of(output: NDArray[np.float32]) -> Estimate:
    return Point(float(output[0])) if len(output) == 1 else Distribution(output)


def bundled_model(device: str = "cpu") -> OnnxModel:
    model = OnnxModel(bundled("age", device).result())
    model.name = "default"
    return model
