"""The training faces of the bundled age network, and the losses on its real and apparent logits."""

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
from howold.training.data.faces import FaceLoader, LabelledFace
from howold.training.loop import VAL_GROUPS
from howold.training.parts import losses, targets
from howold.training.parts.records import Labels
from tools.weights.scenes import wider_scenes

VIEW = Framing(side=192, margin=1.3)
VAL_SETS = ("utkface/val", "appa-real/val.csv")
_LEAST_UNLABELLED_SIZE = 48
_INNER_FACE = slice(40, 152)  # of the view: what even the tightest crop of a photo still shows
_COPY_SIMILARITY = 0.75  # copies reach 0.85 and more; a few strangers are lost with them


def faces_of(data: Path, limit: int | None, cache: Cache) -> list[LabelledFace]:
    return FaceLoader(cache).find(sampled(read_dataset(data), limit, 0))


def unlabelled_faces(data: Path, limit: int | None) -> list[LabelledFace]:
    """Returns the larger faces of WIDER's scenes, on which the student learns from the teacher alone."""
    detector = BundledDetector()

    def faces(path: Path) -> list[LabelledFace]:
        return [
            LabelledFace(
                Sample(path.name), path, f"{path.resolve()} {n}", tuple(np.asarray(face.landmarks).view(float)), b""
            )
            for n, face in enumerate(detector.detect(open_picture(path)))
            if face.size >= _LEAST_UNLABELLED_SIZE
        ]

    return list(islice((face for found in map_in_order(faces, wider_scenes(data)) for face in found), limit))


def without_copies(faces: Sequence[LabelledFace], others: Sequence[LabelledFace], cache: Cache) -> list[LabelledFace]:
    """Returns the faces that copy none of `others`. It compares aligned faces, since sets crop differently."""

    def detail(face: LabelledFace) -> Tensor:
        grey = avg_pool2d(torch.tensor(face.crop(VIEW, cache)[_INNER_FACE, _INNER_FACE]).float().mean(2)[None], 7)
        return (grey - avg_pool2d(grey, 5, 1, 2, count_include_pad=False)).flatten()

    details = normalize(torch.stack([detail(face) for face in (*faces, *others)]))
    ours, theirs = normalize(details - details.mean(0)).split([len(faces), len(others)])
    similarity = torch.cat([(part @ theirs.T).amax(1) for part in ours.split(1024)])
    return [face for face, value in zip(faces, similarity, strict=True) if value < _COPY_SIMILARITY]


def sampling_weights(sizes: Sequence[int], of_sets: Sequence[float], ages: Tensor, young: float) -> Tensor:
    """Returns each training face's weight: that of its set, times `young` for ages 5 to 19."""
    weights = torch.tensor(of_sets).repeat_interleave(torch.tensor(sizes))
    return weights * torch.where((ages >= 5) & (ages <= 19), young, 1)


def val_error(rows: Tensor, ages: Tensor, logits_of: Callable[[Tensor], Tensor]) -> list[float]:
    """Returns the mean error of real ages on those rows, split into the terms that `loop.fit` takes."""
    logits = torch.cat([logits_of(batch)[:, 0] for batch in rows.split(32)])
    errors = (targets.median(logits.float().softmax(1)).cpu() - ages[rows]).abs() / len(rows)
    return [float(term.sum()) for term in errors.chunk(VAL_GROUPS)]


def label_loss(logits: Tensor, real: Labels, apparent: Labels) -> Tensor:
    """Returns the loss of [batch, 2, 101] logits on whichever labels each face has: real age, apparent age or band."""
    real, apparent = real.to(logits), apparent.to(logits)
    log_probs, banded = logits.float().log_softmax(2), ~real.band[:, 0].isnan()
    total, vote_spread = log_probs.sum() * 0, apparent.spread.nan_to_num(0)
    rows = (
        (real.age, ~real.age.isnan() & ~banded, targets.real_spread(real.age), targets.real_tolerance(real.age), 0.3),
        (apparent.age, ~apparent.age.isnan(), vote_spread / 2, 1 + vote_spread, 0.7),
    )
    inside = targets.between(*real.band[banded].T) > 0
    for row, (age, known, spread, tolerance, band_weight) in zip(log_probs.unbind(1), rows, strict=True):
        total = total - (targets.gauss(age[known], spread[known]) * row[known]).sum()
        total = total + ((targets.mean(row[known].exp()) - age[known]).abs() / tolerance[known]).sum()
        total = total - band_weight * (0.01 + (row[banded].exp() * inside).sum(1)).log().sum()
    return total / len(logits)


def distillation_loss(logits: Tensor, teacher_logits: Tensor) -> Tensor:
    log_probs, probabilities = (
        logits.float().log_softmax(2).flatten(0, 1),
        teacher_logits.float().softmax(2).flatten(0, 1),
    )
    age = targets.mean(probabilities)
    return losses.cross_entropy(log_probs, probabilities) + losses.l1(
        (targets.mean(log_probs.exp()) - age) / (1 + 0.06 * age)
    )
