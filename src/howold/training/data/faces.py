"""Labelled photos as aligned crops, found and cropped exactly as `estimate` does it."""

import hashlib
import json
import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from howold import __version__
from howold.datasets import DataSet, Sample
from howold.datasets.dataset import band_middle
from howold.datasets.predict import NO_FACE, Portrait
from howold.errors import PictureError
from howold.faces import DetectorLike, Framing, load_detector
from howold.media import open_picture
from howold.media.fingerprints import fingerprint
from howold.media.sources import Source
from howold.models.backend import digest
from howold.parallel import map_in_order
from howold.progress import track, warn
from howold.scoring.pairing import has_label
from howold.training.data.cache import Cache
from howold.training.parts.records import Labels

_ATTRIBUTE_COLUMNS = {"gender": ("gender", "sex"), "race": ("race", "ethnicity")}
_SPELLINGS = {"m": "male", "man": "male", "f": "female", "woman": "female"}
_PERCENT_FRAME = Framing(100, 1.3)


@dataclass(frozen=True, slots=True)
class LabelledFace:
    sample: Sample
    source: Source
    key: str
    """Its key in the cache, which changes with the picture and with the landmarks."""
    landmarks: tuple[float, ...]
    fingerprint: bytes

    @property
    def points(self) -> np.ndarray:
        return np.array(self.landmarks).view(np.complex128)

    def crop(self, view: Framing, cache: Cache) -> NDArray[np.uint8]:
        """Returns RGB bytes of shape [side, side, 3]."""
        if not (pixels := cache.get(key := f"{self.key} {view}")):
            cache.put([(key, pixels := view.crop(open_picture(self.source), self.points).tobytes())])
        return np.frombuffer(pixels, np.uint8).reshape(view.side, view.side, 3)


class FaceLoader:
    """Finds the large central face of each picture. What a detector file finds is cached."""

    def __init__(self, cache: Cache, detector: DetectorLike = None) -> None:
        self.detector, self._cache = load_detector(detector), cache
        self._detector_key = (
            None if detector not in (None, "default") else "bundled"
        )  # Python code may change between runs
        if isinstance(detector, str | os.PathLike) and Path(detector).is_file():
            self._detector_key = hashlib.sha256(Path(detector).read_bytes()).hexdigest()

    def find(self, dataset: DataSet, target: str | None = None) -> list[LabelledFace]:
        """Returns the usable faces, and lists each other picture with its cause."""
        results = map_in_order(lambda sample: self._find(dataset, sample, target), dataset.samples)
        outcomes = list(track(results, len(dataset.samples), "Finding faces"))
        faults = [(sample, why) for sample, why in zip(dataset.samples, outcomes, strict=True) if isinstance(why, str)]
        if faults:
            warn(f"{len(faults):,} of the {len(outcomes):,} pictures of {dataset.name} cannot be used:")
        for sample, why in sorted(faults, key=lambda fault: (fault[0].line or 0, fault[0].name)):
            warn(f"  {sample}: {why}")
        return [face for face in outcomes if isinstance(face, LabelledFace)]

    def _find(self, dataset: DataSet, sample: Sample, target: str | None) -> LabelledFace | str:
        if target and not has_label(sample, target):
            return f"it has no {target} age"
        try:
            key = digest([dataset.picture_key(sample), self._detector_key, __version__])[:32]
            if not (found := self._cache.get(key)):
                face = (portrait := Portrait(dataset, sample, self.detector)).face()
                record = face and [face.landmarks.view(float).tolist(), fingerprint(portrait.picture()).hex()]
                found = json.dumps(record).encode()
                self._cache.put([(key, found)] if self._detector_key else ())
        except (OSError, PictureError) as error:
            return getattr(error, "strerror", None) or str(error)
        if not (record := json.loads(found)):
            return NO_FACE
        key = digest([key, record[0]])[:32]
        return LabelledFace(sample, dataset.source(sample), key, tuple(record[0]), bytes.fromhex(record[1]))


@dataclass(frozen=True)
class FaceDataset:
    """A list of faces, as batches of tensors."""

    faces: Sequence[LabelledFace]
    cache: Cache
    device: torch.device

    def __len__(self) -> int:
        return len(self.faces)

    def pixels(self, rows: Tensor, view: Framing) -> Tensor:
        """Returns RGB in 0..1 on the device, of shape [rows, 3, side, side], with the channels last in memory."""
        crops = np.stack([self.faces[row].crop(view, self.cache) for row in rows.tolist()])
        return torch.from_numpy(crops).permute(0, 3, 1, 2).to(self.device).float().div_(255)

    def labels(self, target: str) -> Labels:
        """Returns the labels of every face, with "real" or "apparent" ages."""
        samples = [face.sample for face in self.faces]

        def column(values: Sequence[object]) -> Tensor:
            return torch.tensor(np.array(values, dtype=np.float32))  # None becomes NaN

        def classes(name: str) -> Tensor:
            values = [attribute(sample, name) for sample in samples]
            numbers = {value: number for number, value in enumerate(sorted(set(filter(None, values))))}
            return column([numbers.get(value or "") for value in values])

        def offsets(face: LabelledFace) -> np.ndarray:
            step, origin = _PERCENT_FRAME.place(face.points)
            return ((face.points - origin) / step - _PERCENT_FRAME.landmarks).view(float)

        bands = [s.band if target == "real" and s.age is None else None for s in samples]
        return Labels(
            column([band_middle(b) if b else s.label(target) for s, b in zip(samples, bands, strict=True)]),
            column([(sample.apparent_std or None) if target == "apparent" else None for sample in samples]),
            column([band or (None, None) for band in bands]),
            classes("gender"),
            classes("race"),
            column([offsets(face) for face in self.faces]),
        )


def attribute(sample: Sample, name: str) -> str | None:
    """Returns the sample's "gender" or "race" label, in one spelling."""
    value = next((sample.groups[c].casefold() for c in _ATTRIBUTE_COLUMNS[name] if c in sample.groups), None)
    return _SPELLINGS.get(value or "", value)
