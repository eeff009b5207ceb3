"""The faces that the `accurate` head and the default network learn from."""

import random
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

import torch
from torch import Tensor

from howold.datasets import DataSet, Sample, read_dataset
from howold.datasets.sampling import sampled
from howold.progress import note
from howold.training.data.cache import Cache
from howold.training.data.faces import FaceDataset, FaceLoader, LabelledFace
from tools.weights import age_data
from tools.weights.age_data import faces_of, unlabelled_faces, without_copies


class Part(NamedTuple):
    most_per_age: int | None
    head_weight: float
    student_weight: float
    """How often each of its faces is drawn, for the head and for the default network."""


APPA_REAL, ALL_AGES, FAIRFACE = "appa-real/train.csv", "all-age-faces/train.csv", "fairface/train.csv"
LFW, WIDER = "lfw", "wider"
PARTS = {
    APPA_REAL: Part(None, 3, 3),
    "utkface/train": Part(350, 1, 1),
    ALL_AGES: Part(130, 0.7, 0.7),
    FAIRFACE: Part(800, 0, 0.7),
    LFW: Part(None, 0, 1.2),
    WIDER: Part(None, 0, 2),
}
VAL_SETS = (*age_data.VAL_SETS, "all-age-faces/val.csv")
_TEST_SETS = ("fgnet", "utkface/test", "appa-real/test.csv", "all-age-faces/test.csv")
_LFW_PHOTOS_HELD_OUT = 6  # `compare`'s noise is measured on the people who have this many


@dataclass(frozen=True)
class Corpus:
    dataset: FaceDataset
    parts: Tensor
    """For each face, the number of its set in `PARTS`, or -1 if it is for validation."""

    @property
    def val_rows(self) -> Tensor:
        return (self.parts < 0).nonzero()[:, 0]

    def is_from(self, name: str) -> Tensor:
        return self.parts == list(PARTS).index(name)

    def weights(self, of_part: Callable[[Part], float]) -> Tensor:
        return torch.tensor([*map(of_part, PARTS.values()), 0.0])[self.parts]


def read_corpus(data: Path, limit: int | None, cache: Cache, device: torch.device) -> Corpus:
    def labelled(name: str) -> list[LabelledFace]:
        return FaceLoader(cache).find(sampled(capped(read_dataset(data / name), PARTS[name].most_per_age), limit, 0))

    found = {name: labelled(name) for name in PARTS if name not in (LFW, WIDER)}
    found |= {LFW: FaceLoader(cache).find(_lfw(data / LFW, limit)), WIDER: unlabelled_faces(data, limit)}
    val = [face for name in VAL_SETS for face in faces_of(data / name, limit, cache)]
    held_out = val + [face for name in _TEST_SETS for face in faces_of(data / name, limit, cache)]
    fresh = without_copies(found[ALL_AGES], held_out, cache)
    note(f"Left out of {ALL_AGES}, as copies of val or test faces: {len(found[ALL_AGES]) - len(fresh):,}.")
    groups = [*((found | {ALL_AGES: fresh})[name] for name in PARTS), val]
    parts = torch.tensor([*range(len(PARTS)), -1]).repeat_interleave(torch.tensor([*map(len, groups)]))
    return Corpus(FaceDataset([face for group in groups for face in group], cache, device), parts)


def capped(dataset: DataSet, most: int | Callable[[Sample], int] | None) -> DataSet:
    """Keeps at most so many pictures of each age or band, since common ages add work and little else."""
    if most is None:
        return dataset
    samples, seen = list(dataset.samples), Counter[float]()
    random.Random(0).shuffle(samples)

    def has_room(sample: Sample) -> bool:
        seen[sample.any_age] += 1
        return seen[sample.any_age] <= (most(sample) if callable(most) else most)

    return replace(dataset, samples=list(filter(has_room, samples)))


def _lfw(folder: Path, limit: int | None) -> DataSet:
    paths = sorted(folder.rglob("*.jpg"))
    photos = Counter(people := [path.stem.rpartition("_")[0] for path in paths])
    kept = [path for path, person in zip(paths, people, strict=True) if photos[person] < _LFW_PHOTOS_HELD_OUT]
    return DataSet("LFW", folder, [Sample(str(path.relative_to(folder))) for path in kept[:limit]], "none")
