"""Labelled photos as aligned crops, found by the same detector and cut by the same routine as in `estimate`."""

import json
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from howold import __version__
from howold.datasets import DataSet, Sample
from howold.datasets.dataset import band_middle
from howold.errors import PictureError
from howold.faces import BundledDetector, Framing, main_face
from howold.media import open_picture
from howold.media.fingerprints import fingerprint
from howold.media.sources import Source
from howold.models.backend import digest
from howold.parallel import map_in_order
from howold.scoring.pairing import has_label
from howold.training.data.cache import Cache
from howold.training.parts.records import Labels
from howold.training.progress import Reporter

_ATTRIBUTES = {"gender": ("gender", "sex"), "race": ("race", "ethnicity")}
_SPELLINGS = {"m": "male", "man": "male", "f": "female", "woman": "female"}


@dataclass(frozen=True, slots=True)
class Face:
    sample: Sample
    path: Source
    key: str
    """Of the file's place, size and time."""
    landmarks: tuple[float, ...]
    fingerprint: bytes

    @property
    def points(self) -> np.ndarray:
        return np.array(self.landmarks).view(np.complex128)

    def crop(self, view: Framing, cache: Cache) -> NDArray[np.uint8]:
        """RGB bytes, [side, side, 3]."""
        if not (pixels := cache.get(key := f"{self.key} {view}")):
            cache.put([(key, pixels := view.crop(open_picture(self.path), self.points).tobytes())])
        return np.frombuffer(pixels, np.uint8).reshape(view.side, view.side, 3)


def attribute(sample: Sample, name: str) -> str | None:
    """Its gender or race, in one spelling."""
    value = next((sample.groups[c].casefold() for c in _ATTRIBUTES[name] if c in sample.groups), None)
    return _SPELLINGS.get(value or "", value)


def find_faces(dataset: DataSet, target: str | None, cache: Cache, reporter: Reporter) -> list[Face]:
    """The large central face of each picture. Those that cannot be used are listed, each with its cause."""
    detector = BundledDetector()

    def find(sample: Sample) -> Face | str:
        if target and not has_label(sample, target):
            return f"it has no {target} age"
        try:
            path, key = dataset.source(sample), digest([dataset.picture_key(sample), __version__])[:32]
            if not (found := cache.get(key)):
                face = main_face(detector.detect(picture := open_picture(path)), picture)
                found = json.dumps(face and [face.landmarks.view(float).tolist(), fingerprint(picture).hex()]).encode()
                cache.put([(key, found)])
        except (OSError, PictureError) as error:
            return getattr(error, "strerror", None) or str(error)
        landmarks, mark = json.loads(found) or (None, "")
        return Face(sample, path, key, tuple(landmarks), bytes.fromhex(mark)) if landmarks else "no face was found"

    outcomes = list(reporter.track(map_in_order(find, dataset.samples), len(dataset.samples), "Finding faces"))
    faults = [(sample, why) for sample, why in zip(dataset.samples, outcomes, strict=True) if isinstance(why, str)]
    if faults:
        reporter.tell(f"{len(faults):,} of the {len(outcomes):,} pictures of {dataset.name} cannot be used:")
    for sample, why in sorted(faults, key=lambda fault: (fault[0].line or 0, fault[0].name)):
        reporter.tell(f"  {sample}: {why}")
    return [face for face in outcomes if isinstance(face, Face)]


def crops(faces: Sequence[Face], view: Framing, cache: Cache) -> Tensor:
    """RGB bytes, [faces, 3, side, side], with the channels last in memory."""
    return torch.from_numpy(np.stack([face.crop(view, cache) for face in faces])).permute(0, 3, 1, 2)


def labels_of(faces: Sequence[Face], target: str) -> Labels:
    def column(values: Sequence[object]) -> Tensor:
        return torch.tensor(np.array(values, dtype=np.float32))  # None becomes NaN

    def classes(name: str) -> Tensor:
        values = [attribute(face.sample, name) for face in faces]
        numbers = {value: number for number, value in enumerate(sorted(set(filter(None, values))))}
        return column([numbers.get(value or "") for value in values])

    def offsets(face: Face, unit: Framing = Framing(100, 1.3)) -> np.ndarray:  # noqa: B008 (it is frozen)
        step, origin = unit.place(face.points)
        return ((face.points - origin) / step - unit.landmarks).view(float)

    samples = [face.sample for face in faces]
    bands = [s.band if target == "real" and s.age is None else None for s in samples]
    return Labels(
        column([band_middle(b) if b else s.label(target) for s, b in zip(samples, bands, strict=True)]),
        column([(sample.apparent_std or None) if target == "apparent" else None for sample in samples]),
        column([band or (None, None) for band in bands]),
        classes("gender"),
        classes("race"),
        column([offsets(face) for face in faces]),
    )
