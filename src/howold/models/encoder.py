"""SigLIP 2's vision encoder, on which the heads of `accurate` and `open` run. Its weights come from the model hub."""

import threading
from functools import cache

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from howold import hub
from howold.errors import ModelError
from howold.network import BUNDLED, Network

SIGLIP = "siglip2-base-patch16-224"


class Encoder:
    """It is loaded when a face first needs it, which in an age check may be never. Thread-safe."""

    def __init__(self, device: str) -> None:
        self._device, self._lock = device, threading.Lock()
        self._network: Network | None = None
        self.fetch = cache(lambda: hub.fetch(hub.SIGLIP))

    def __reduce__(self) -> tuple[object, ...]:
        return shared_encoder, (SIGLIP, self._device)

    def __call__(self, crop: Image.Image) -> NDArray[np.float32]:
        with self._lock:
            if self._network is None:
                graph = (BUNDLED / f"{SIGLIP}.onnx").read_bytes()
                self._network = Network(graph, "encoder", self._device, weights_folder=self.fetch().parent)
        return self._network(np.asarray(crop), "features")


@cache
def shared_encoder(name: str, device: str) -> Encoder:
    """Returns the encoder that a model's card names. A card cannot make howold download anything else."""
    if name != SIGLIP:
        raise ModelError(f"this model needs the encoder {name!r}, which this howold does not have; upgrade howold")
    return Encoder(device)
