"""An age network in an ONNX model file, such as the bundled one."""

import numpy as np
from PIL import Image

from howold.ages import Answer, Calibration, Distribution
from howold.errors import ModelError
from howold.faces import Framing, detail
from howold.network import Network


class OnnxModel:
    def __init__(self, network: Network) -> None:
        self._network, card = network, network.card
        try:
            self.description: str = card["description"]
            self.terms: str = card["terms"]
            self.view = Framing(card["input"]["side"], card["input"]["margin"])
            self.calibration = card["calibration"] and Calibration.from_card(card["calibration"])
        except (KeyError, TypeError) as error:
            raise ModelError(f"the card in {network.path} is incomplete: {error!r}") from error

    def answer(self, crop: Image.Image) -> Answer:
        """`crop` shows one face, framed as `view` says."""
        real, apparent = self._network(np.asarray(crop))
        answer = Answer(Distribution(real), Distribution(apparent))
        return self.calibration(answer, detail(crop)) if self.calibration else answer
