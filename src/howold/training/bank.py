"""All the faces of a training, and what the backbone makes of them."""

import tempfile
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from howold.models.backend import digest
from howold.training.data.cache import Cache
from howold.training.data.faces import Face, crops
from howold.training.parts.backbones import Backbone, thumbnail
from howold.training.parts.records import THUMBNAIL_SIDE, Seen
from howold.training.progress import Reporter

_CROPS_AT_ONCE, _FEATURES_AT_ONCE = 8, 512


class Shelf:
    """Rows of one shape in a temporary file, of which only those in use are in memory."""

    def __init__(self, parts: Iterator[Tensor], count: int, cache: Cache) -> None:
        with tempfile.TemporaryFile(dir=cache.folder) as file:
            for part in parts:
                file.write((rows := part.cpu().contiguous().numpy()).data)
            file.flush()
            self._rows = np.memmap(file, rows.dtype, "r", shape=(count, *rows.shape[1:])).view(np.ndarray)

    def __getitem__(self, rows: Tensor) -> Tensor:
        return torch.from_numpy(self._rows[rows.numpy()])


class Bank:
    def __init__(self, faces: Sequence[Face], backbone: Backbone, cache: Cache, reporter: Reporter) -> None:
        self.faces, self.backbone, self.cache, self.reporter = faces, backbone, cache, reporter
        self.device = backbone.mean.device

    def pixels(self, rows: Tensor) -> Tensor:
        chosen = crops([self.faces[row] for row in rows.tolist()], self.backbone.view, self.cache)
        return chosen.to(self.device).float().div_(255)

    def seen(self, rows: Tensor) -> Seen:
        return Seen(self._features[rows].to(self.device), self._thumbnails[rows].to(self.device))

    def through(self, embedder: Callable[[Seen], Tensor]) -> Callable[[Tensor], Seen]:
        """`seen`, with the features that `embedder` makes."""
        with torch.no_grad():
            parts = (embedder(self.seen(rows)) for rows in torch.arange(len(self.faces)).split(_FEATURES_AT_ONCE))
            shelf = Shelf(parts, len(self.faces), self.cache)
        return lambda rows: Seen(shelf[rows].to(self.device), self._thumbnails[rows].to(self.device))

    @cached_property
    def _features(self) -> Shelf:
        """Read only once the backbone has stopped changing."""
        self.backbone.eval()
        blank = torch.empty(self.backbone.width)
        return self._shelf(self.backbone.weights, lambda pixels: self.backbone(pixels).features, blank, "Features")

    @cached_property
    def _thumbnails(self) -> Shelf:
        return self._shelf("thumbnail", thumbnail, torch.empty(3, *[THUMBNAIL_SIDE] * 2, dtype=torch.uint8), "Crops")

    def _shelf(self, name: str | None, compute: Callable[[Tensor], Tensor], like: Tensor, title: str) -> Shelf:
        """What has a `name` is kept in the cache."""
        suffix = digest([name, str(self.backbone.view)])[:16]

        def part(rows: Tensor) -> Tensor:
            keys = [f"{self.faces[row].key} {suffix}" for row in rows.tolist()]
            found = {key: value for key in keys if name and (value := self.cache.get(key))}
            if missing := [n for n, key in enumerate(keys) if key not in found]:
                values = compute(self.pixels(rows[missing])).cpu().contiguous().numpy()
                found |= (new := {keys[n]: value.tobytes() for n, value in zip(missing, values, strict=True)})
                self.cache.put(new.items() if name else ())
            return torch.frombuffer(bytearray().join(found[key] for key in keys), dtype=like.dtype).view(
                -1, *like.shape
            )

        batches = torch.arange(len(self.faces)).split(_CROPS_AT_ONCE * (1 if self.device.type == "cpu" else 16))
        with torch.no_grad():
            return Shelf(map(part, self.reporter.track(batches, len(batches), title)), len(self.faces), self.cache)
