"""SigLIP 2's features of face crops, computed once and kept in the cache."""

import hashlib
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image
from torch import Tensor

from howold import hub
from howold.faces import Framing
from howold.media import open_picture
from howold.models.encoder import Encoder
from howold.parallel import map_in_order
from howold.progress import track
from howold.training.data.cache import Cache
from howold.training.data.faces import LabelledFace
from tools.weights.damage import as_old_print


class CachedEncoder(Encoder):
    """On a CPU it runs the very graph that is shipped. On a GPU it runs PyTorch's, which is not quantised."""

    def __init__(self, cache: Cache, device: torch.device) -> None:
        super().__init__("cpu")
        self._cache, self._torch_device = cache, device
        self._torch_model: Any = None if device.type == "cpu" else _torch_encoder(device)

    def __call__(self, crop: Image.Image) -> NDArray[np.float32]:
        return self._cached(hashlib.sha256(crop.tobytes()).hexdigest(), lambda: crop)

    def of_faces(self, faces: Sequence[LabelledFace], view: Framing, *, as_prints: bool = False) -> Tensor:
        def one(face: LabelledFace) -> NDArray[np.float32]:
            def crop() -> Image.Image:
                return view.crop(open_picture(face.source), face.points)

            if as_prints:
                return self(as_old_print(crop(), seed=int.from_bytes(face.fingerprint)))
            return self._cached(f"{face.key} {view}", crop)

        rows = list(track(map_in_order(one, faces), len(faces), "SigLIP features"))
        return torch.from_numpy(np.stack(rows)).to(self._torch_device)

    def _cached(self, key: str, crop: Callable[[], Image.Image]) -> NDArray[np.float32]:
        key = f"siglip {key}" if self._torch_model is None else f"siglip bfloat16 {key}"
        if not (stored := self._cache.get(key)):
            features = super().__call__(crop()) if self._torch_model is None else self._with_torch(crop())
            self._cache.put([(key, stored := features.tobytes())])
        return np.frombuffer(stored, np.float32)

    @torch.inference_mode()
    def _with_torch(self, crop: Image.Image) -> NDArray[np.float32]:
        pixels = torch.tensor(np.asarray(crop), device=self._torch_device).permute(2, 0, 1)[None] / 127.5 - 1
        return self._torch_model(pixels.bfloat16()).pooler_output[0].float().cpu().numpy()


def _torch_encoder(device: torch.device) -> Any:
    from transformers import SiglipVisionModel

    model: Any = SiglipVisionModel.from_pretrained(hub.SIGLIP.repository, revision=hub.SIGLIP.revision)
    return model.to(device, torch.bfloat16)
