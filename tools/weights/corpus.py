"""The faces that the bundled age network learns from, and how its two rows of logits are judged."""

from collections.abc import Callable, Sequence
from itertools import islice
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import avg_pool2d, normalize

from howold.datasets import Sample, read_dataset
from howold.datasets.sampling import sampled
from howold.faces import BundledDetector, Framing
from howold.media import open_picture
from howold.parallel import map_in_order
from howold.training.data.cache import Cache
from howold.training.data.faces import Face, crops, find_faces, labels_of
from howold.training.loop import MOST_SHARES
from howold.training.parts import losses, targets
from howold.training.parts.records import Labels
from howold.training.progress import Reporter
from tools.weights.scenes import wider_scenes

VIEW = Framing(side=192, margin=1.3)
VAL_SETS = ("utkface/val", "appa-real/val.csv")
_LEAST_UNLABELLED_SIZE = 48
_INNER_FACE = slice(40, 152)  # of the view: what even the tightest crop of a photo still shows
_LIKENESS_OF_COPY = 0.75  # copies reach 0.85 and more; a few strangers are lost with them


def faces_of(data: Path, limit: int | None, cache: Cache, reporter: Reporter) -> list[Face]:
    return find_faces(sampled(read_dataset(data), limit, 0), None, cache, reporter)


def unlabelled_faces(data: Path, limit: int | None) -> list[Face]:
    """The larger faces of WIDER's scenes, for the student to see the teacher's word on."""
    detector = BundledDetector()

    def faces(path: Path) -> list[Face]:
        return [
            Face(Sample(path.name), path, f"{path.resolve()} {n}", tuple(np.asarray(face.landmarks).view(float)), b"")
            for n, face in enumerate(detector.detect(open_picture(path)))
            if face.size >= _LEAST_UNLABELLED_SIZE
        ]

    return list(islice((face for found in map_in_order(faces, wider_scenes(data)) for face in found), limit))


def unlike(faces: Sequence[Face], others: Sequence[Face], cache: Cache) -> list[Face]:
    """Those that are no copy of one of `others`. Sets crop a photo differently, so the aligned faces are compared."""

    def detail(face: Face) -> Tensor:
        grey = avg_pool2d(crops([face], VIEW, cache)[0, :, _INNER_FACE, _INNER_FACE].float().mean(0, keepdim=True), 7)
        return (grey - avg_pool2d(grey, 5, 1, 2, count_include_pad=False)).flatten()

    details = normalize(torch.stack([detail(face) for face in (*faces, *others)]))
    ours, theirs = normalize(details - details.mean(0)).split([len(faces), len(others)])
    likeness = torch.cat([(part @ theirs.T).amax(1) for part in ours.split(1024)])
    return [face for face, value in zip(faces, likeness, strict=True) if value < _LIKENESS_OF_COPY]


class Corpus:
    """The rows of the training `parts` come first, then those of `val`."""

    def __init__(
        self, parts: Sequence[Sequence[Face]], val: Sequence[Face], cache: Cache, device: torch.device
    ) -> None:
        self._sizes, self._cache, self._device = torch.tensor(list(map(len, parts))), cache, device
        self.faces = [face for part in (*parts, val) for face in part]
        self._real, self._apparent = labels_of(self.faces, "real"), labels_of(self.faces, "apparent")
        self.ages = self._real.age[: self._sizes.sum()]
        """The real ages of the training rows."""

    def weights(self, of_parts: Sequence[float], young: float) -> Tensor:
        """How often each training row is drawn; `young` multiplies that for ages 5 to 19."""
        weights = torch.tensor(of_parts).repeat_interleave(self._sizes)
        return weights * torch.where((self.ages >= 5) & (self.ages <= 19), young, 1)

    def pixels(self, rows: Tensor) -> Tensor:
        return crops([self.faces[row] for row in rows.tolist()], VIEW, self._cache).to(self._device) / 255

    def loss(self, logits: Tensor, rows: Tensor) -> Tensor:
        return label_loss(logits, self._real.rows(rows).to(logits), self._apparent.rows(rows).to(logits))

    def error(self, logits_of: Callable[[Tensor], Tensor]) -> list[float]:
        """The mean error of real ages on val, in shares, so that no early epoch is kept for its luck."""
        val = torch.arange(len(self.ages), len(self.faces))
        ages = torch.cat([targets.median(logits_of(self.pixels(rows))[:, 0].softmax(1)) for rows in val.split(16)])
        errors = (ages.cpu() - self._real.age[val]).abs() / len(val)
        return [float(share.sum()) for share in errors.chunk(MOST_SHARES)]


def label_loss(logits: Tensor, real: Labels, apparent: Labels) -> Tensor:
    """For [batch, 2, 101] logits. Each face adds what its labels allow: an age, a crowd's guess, or a band."""
    logs, banded = logits.float().log_softmax(2), ~real.band[:, 0].isnan()
    total, crowd = logs.sum() * 0, apparent.spread.nan_to_num(0)
    rows = (
        (real.age, ~real.age.isnan() & ~banded, targets.real_spread(real.age), targets.real_tolerance(real.age), 0.3),
        (apparent.age, ~apparent.age.isnan(), crowd / 2, 1 + crowd, 0.7),
    )
    inside = targets.between(*real.band[banded].T) > 0
    for row, (age, known, spread, tolerance, band_weight) in zip(logs.unbind(1), rows, strict=True):
        total = total - (targets.gauss(age[known], spread[known]) * row[known]).sum()
        total = total + ((targets.mean(row[known].exp()) - age[known]).abs() / tolerance[known]).sum()
        total = total - band_weight * (0.01 + (row[banded].exp() * inside).sum(1)).log().sum()
    return total / len(logits)


def copying_loss(logits: Tensor, taught: Tensor) -> Tensor:
    logs, chances = logits.float().log_softmax(2).flatten(0, 1), taught.float().softmax(2).flatten(0, 1)
    age = targets.mean(chances)
    return losses.cross_entropy(logs, chances) + losses.l1((targets.mean(logs.exp()) - age) / (1 + 0.06 * age))
