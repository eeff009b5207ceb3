"""SigLIP 2's features of face crops, computed once and kept in the cache."""

import hashlib
from collections.abc import Callable, Sequence
from functools import cached_property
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


class CachedEncoder(Encoder):
    """On a CPU it runs the very graph that is shipped. On a GPU it runs PyTorch's, which is not quantised."""

    def __init__(self, cache: Cache, device: torch.device) -> None:
        super().__init__("cpu")
        self._cache, self._torch_device = cache, device

    def __call__(self, crop: Image.Image) -> NDArray[np.float32]:
        return self._cached(hashlib.sha256(crop.tobytes()).hexdigest(), lambda: crop)

    def of_faces(self, faces: Sequence[LabelledFace], view: Framing) -> Tensor:
        def one(face: LabelledFace) -> NDArray[np.float32]:
            return self._cached(f"{face.key} {view}", lambda: view.crop(open_picture(face.source), face.points))

        rows = list(track(map_in_order(one, faces), len(faces), "SigLIP features"))
        return torch.from_numpy(np.stack(rows)).to(self._torch_device)

    def _cached(self, key: str, crop: Callable[[], Image.Image]) -> NDArray[np.float32]:
        if not (stored := self._cache.get(f"siglip {key}")):
            features = super().__call__(crop()) if self._torch_device.type == "cpu" else self._with_torch(crop())
            self._cache.put([(f"siglip {key}", stored := features.tobytes())])
        return np.frombuffer(stored, np.float32)

    @torch.inference_mode()
    def _with_torch(self, crop: Image.Image) -> NDArray[np.float32]:
        pixels = torch.tensor(np.asarray(crop), device=self._torch_device).permute(2, 0, 1)[None] / 127.5 - 1
        return self._torch_model(pixels.bfloat16()).pooler_output[0].float().cpu().numpy()

    @cached_property
    def _torch_model(self) -> Any:
        from transformers import SiglipVisionModel

        source = hub.SIGLIP
        model: Any = SiglipVisionModel.from_pretrained(source.repository, revision=source.revision)
        return model.to(self._torch_device, torch.bfloat16)
