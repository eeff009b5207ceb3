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
from howold.network import BUNDLED, Network, bundled

if TYPE_CHECKING:
    from howold.models.encoder import Encoder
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
    """A howold ONNX file, which gives an age or 101 probabilities for each kind of age in its card.

    It takes RGB bytes or, if its card names an `encoder`, that encoder's features.
    """

    def __init__(self, network: Network) -> None:
        super().__init__(network, card := network.card)
        self.view = Framing(card["input"]["side"], card["input"]["margin"])
        self.detector = "yunet" if card.get("detector") == "yunet" else "default"
        self._kinds: list[str] = card.get("ages", TARGETS)
        self.calibrations = read_calibrations(card["calibration"])
        """The calibrations that training stored. A user's calibration is applied after them."""
        self.encoder: Encoder | None = None
        if "encoder" in card:
            from howold.models.encoder import shared_encoder

            self.encoder = shared_encoder(card["encoder"], network.device)

    def check(self) -> None:
        if self.encoder:
            self.encoder.fetch()

    def answer(self, crop: Image.Image) -> Answer:
        return self._calibrated(self.uncalibrated(crop), crop)

    def uncalibrated(self, crop: Image.Image) -> Answer:
        return self._read(self._run(crop, "output"))

    def features(self, crop: Image.Image) -> NDArray[np.float32]:
        """Returns the input of the network's last layer."""
        return self._run(crop, "features")

    def answer_and_features(self, crop: Image.Image) -> tuple[Answer, NDArray[np.float32]]:
        """Returns both from one run of the network."""
        tensor = self.encoder(crop) if self.encoder else np.asarray(crop)
        (output,), (features,) = self.network.run(tensor[None], ["output", "features"])
        return self._calibrated(self._read(output), crop), features

    def _read(self, output: NDArray[np.float32]) -> Answer:
        estimates: dict[str, Any] = dict(zip(self._kinds, map(estimate_of, output), strict=True))
        return Answer(**estimates)

    def _calibrated(self, answer: Answer, crop: Image.Image) -> Answer:
        if self.calibrations:
            answer = apply_calibrations(answer, self.calibrations, detail(crop))
        return replace(answer, evidence=self.evidence, uncorrected=answer.real)

    def _run(self, crop: Image.Image, output: str) -> NDArray[np.float32]:
        if self.encoder:
            return self.network.run(self.encoder(crop)[None], [output])[0][0]
        return self.network(np.asarray(crop), output)


def read_calibrations(fields: dict[str, Any] | None) -> dict[str, Calibration]:
    return {kind: Calibration(**{"corrected": [], "smooth": True} | one) for kind, one in (fields or {}).items()}


def estimate_of(output: NDArray[np.float32]) -> Estimate:
    return Point(float(output[0])) if len(output) == 1 else Distribution(output)


def bundled_model(device: str = "cpu", name: str = "default") -> OnnxModel:
    """Opens the default network, or the head of `accurate` or `open`."""
    network = bundled("age", device).result() if name == "default" else Network(BUNDLED / f"{name}.onnx", "age", device)
    model = OnnxModel(network)
    model.name = name
    return model
