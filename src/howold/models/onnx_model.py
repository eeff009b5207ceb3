"""An age network in an ONNX model file, such as the bundled one."""

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from howold.ages import Answer, Calibration, Distribution
from howold.errors import ModelError
from howold.faces import Framing, detail
from howold.media.fingerprints import Fingerprints
from howold.models.model import Model
from howold.network import Network

FINGERPRINTS_KEY = "howold.fingerprints"


class OnnxModel(Model):
    def __init__(self, network: Network) -> None:
        self._network, card = network, network.card
        self.detector_device = network.device
        try:
            self.description: str = card["description"]
            self.terms: str = card["terms"]
            self.view = Framing(card["input"]["side"], card["input"]["margin"])
            self.calibration = card["calibration"] and Calibration.from_card(card["calibration"])
        except (KeyError, TypeError) as error:
            raise ModelError(f"the card in {network.path} is incomplete: {error!r}") from error

    def answer(self, crop: Image.Image) -> Answer:
        real, apparent = self.distributions(crop)
        if not self.calibration:
            return Answer(real, apparent)
        sharpness = detail(crop)
        return Answer(self.calibration.real(real, sharpness), self.calibration.apparent(apparent, sharpness))

    def distributions(self, crop: Image.Image) -> tuple[Distribution, Distribution]:
        """Real and apparent, before calibration."""
        real, apparent = self._network(np.asarray(crop))
        return Distribution(real), Distribution(apparent)

    def features(self, crop: Image.Image) -> NDArray[np.float32]:
        """What the network's last layer sees of the face."""
        return self._network(np.asarray(crop), "features")

    def training_pictures(self) -> Fingerprints | None:
        """None if the file does not say."""
        text = self._network.metadata(FINGERPRINTS_KEY)
        return None if text is None else Fingerprints.from_text(text)
