"""A frozen backbone's features for every face, computed once and kept on disk."""

import tempfile
from collections.abc import Callable, Iterator
from functools import cached_property
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from howold.models.backend import digest
from howold.progress import track
from howold.training.data.faces import FaceDataset
from howold.training.parts.backbones import Backbone, thumbnail
from howold.training.parts.records import THUMBNAIL_SIDE, BackboneOutput

_CROP_BATCH, _FEATURE_BATCH = 8, 512


class _DiskArray:
    """A memory-mapped temporary file, so that memory does not grow with the data set."""

    def __init__(self, batches: Iterator[Tensor], count: int, folder: Path) -> None:
        with tempfile.TemporaryFile(dir=folder) as file:
            for batch in batches:
                file.write((rows := batch.cpu().contiguous().numpy()).data)
            file.flush()
            self._rows = np.memmap(file, rows.dtype, "r", shape=(count, *rows.shape[1:])).view(np.ndarray)

    def __getitem__(self, rows: Tensor) -> Tensor:
        return torch.from_numpy(self._rows[rows.numpy()])


class FeatureCache:
    """Gives the backbone's output for rows of a data set. The backbone must not change after the first lookup."""

    def __init__(self, dataset: FaceDataset, backbone: Backbone) -> None:
        self.dataset, self.backbone, self._device = dataset, backbone, dataset.device

    def __getitem__(self, rows: Tensor) -> BackboneOutput:
        return BackboneOutput(self._features[rows].to(self._device), self._thumbnails[rows].to(self._device))

    def embedded(self, embedder: Callable[[BackboneOutput], Tensor]) -> Callable[[Tensor], BackboneOutput]:
        """Returns a lookup in which the output of `embedder` replaces the features."""
        with torch.no_grad():
            batches = (embedder(self[rows]) for rows in torch.arange(len(self.dataset)).split(_FEATURE_BATCH))
            embeddings = _DiskArray(batches, len(self.dataset), self.dataset.cache.folder)
        return lambda rows: BackboneOutput(embeddings[rows].to(self._device), self._thumbnails[rows].to(self._device))

    @cached_property
    def _features(self) -> _DiskArray:
        self.backbone.eval()
        like = torch.empty(self.backbone.width)
        return self._compute(self.backbone.weights, lambda pixels: self.backbone(pixels).features, like, "Features")

    @cached_property
    def _thumbnails(self) -> _DiskArray:
        return self._compute("thumbnail", thumbnail, torch.empty(3, *[THUMBNAIL_SIDE] * 2, dtype=torch.uint8), "Crops")

    def _compute(self, name: str | None, function: Callable[[Tensor], Tensor], like: Tensor, title: str) -> _DiskArray:
        """Applies `function` to every crop. With a `name`, the results are also cached for later runs."""
        dataset, view = self.dataset, self.backbone.view
        suffix = digest([name, str(view)])[:16]

        def batch(rows: Tensor) -> Tensor:
            keys = [f"{dataset.faces[row].key} {suffix}" for row in rows.tolist()]
            found = {key: value for key in keys if name and (value := dataset.cache.get(key))}
            if missing := [n for n, key in enumerate(keys) if key not in found]:
                values = function(dataset.pixels(rows[missing], view)).cpu().contiguous().numpy()
                found |= (new := {keys[n]: value.tobytes() for n, value in zip(missing, values, strict=True)})
                dataset.cache.put(new.items() if name else ())
            content = bytearray().join(found[key] for key in keys)
            return torch.frombuffer(content, dtype=like.dtype).view(-1, *like.shape)

        batches = torch.arange(len(dataset)).split(_CROP_BATCH * (1 if self._device.type == "cpu" else 16))
        with torch.no_grad():
            return _DiskArray(map(batch, track(batches, len(batches), title)), len(dataset), dataset.cache.folder)
