"""The bundled age network: a large teacher is tuned on labels, and a small student learns to copy it."""

from collections.abc import Callable
from dataclasses import replace
from itertools import islice
from pathlib import Path

import numpy as np
import timm
import torch
from torch import Tensor, nn
from torch.nn.functional import cosine_similarity, interpolate, layer_norm

from howold.ages import AGE_COUNT
from howold.datasets import Sample, read_dataset
from howold.datasets.sampling import stratified_order
from howold.faces import Detector
from howold.media import open_picture
from howold.models.backend import digest
from howold.models.hardware import best_device
from howold.parallel import map_in_order
from howold.training import loop
from howold.training.bank import Bank
from howold.training.bundled.checkpoint import in_steps, save_weights
from howold.training.bundled.networks import BUNDLED_BACKBONE, AgeNet
from howold.training.bundled.scenes import wider_scenes
from howold.training.data.augment import augment
from howold.training.data.cache import Cache
from howold.training.data.faces import Face, find_faces, labels_of
from howold.training.parts import losses, targets
from howold.training.parts.backbones import load_backbone
from howold.training.parts.records import Labels
from howold.training.progress import Reporter

SIDE, _SMALLER_SIDE = 192, 160
# How often a face of each set is drawn, for the teacher and for the student.
TRAINING_SETS = {"utkface/train": (1, 1), "appa-real/train.csv": (2.2, 3.2), "fairface/train.csv": (0.55, 0.55)}
VAL_SETS = ("utkface/val", "appa-real/val.csv")
_UNLABELLED_WEIGHT, _YOUNG_WEIGHT, _LEAST_UNLABELLED_SIZE = 1.6, 1.5, 48
_LAYER_DECAY = 0.8


def label_loss(logits: Tensor, real: Labels, apparent: Labels) -> Tensor:
    """For [batch, 2, 101] logits. Each face adds what its labels allow: an age, a crowd's guess, or a band."""
    logs, banded = logits.float().log_softmax(2), ~real.band[:, 0].isnan()
    total = logs.sum() * 0
    rows = (
        (real.age, ~real.age.isnan() & ~banded, targets.real_spread(real.age), 4 + 0.15 * real.age, 0.3),
        (apparent.age, ~apparent.age.isnan(), apparent.spread / 2, 1 + apparent.spread, 0.7),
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


def distil(
    data: Path,
    out: Path,
    teacher: str,
    steps: tuple[int, int],
    batch: int,
    limit: int | None,
    cache: Cache,
    reporter: Reporter,
) -> None:
    def faces_of(name: str) -> list[Face]:
        dataset = read_dataset(data / name)
        return find_faces(replace(dataset, samples=stratified_order(dataset.samples, 0)[:limit]), None, cache, reporter)

    parts = [*map(faces_of, TRAINING_SETS), _unlabelled(data, limit)]
    weights = torch.tensor(
        [w for part, w in zip(parts, [*TRAINING_SETS.values(), (0, _UNLABELLED_WEIGHT)], strict=True) for _ in part]
    )
    faces = [face for part in (*parts, *map(faces_of, VAL_SETS)) for face in part]
    real, apparent = labels_of(faces, "real"), labels_of(faces, "apparent")
    weights *= torch.where((real.age >= 5) & (real.age <= 19), _YOUNG_WEIGHT, 1)[: len(weights), None]
    val, device = torch.arange(len(weights), len(faces)), torch.device(best_device(None))

    torch.manual_seed(0)
    tower = load_backbone(teacher, SIDE).to(device)
    tower_head, bank = nn.Linear(tower.width, 2 * AGE_COUNT).to(device), Bank(faces, tower, cache, reporter)
    student = AgeNet(BUNDLED_BACKBONE)
    student.backbone = timm.create_model(f"{BUNDLED_BACKBONE}.ra_in1k", pretrained=True, num_classes=2 * AGE_COUNT)
    student.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
    projection = nn.Linear(student.width, tower.width).to(device)

    def teach(pixels: Tensor) -> tuple[Tensor, Tensor]:
        with loop.half_precision(device):
            features = tower(pixels).features
        return tower_head(features).unflatten(1, (2, AGE_COUNT)), features

    def labelled(logits: Tensor, rows: Tensor) -> Tensor:
        return label_loss(logits, real.rows(rows).to(logits), apparent.rows(rows).to(logits))

    def student_loss(rows: Tensor, progress: float) -> Tensor:
        pixels, blended = augment(bank.pixels(rows)), len(rows) // 4
        pixels[:blended] = pixels[:blended].lerp(
            pixels.flip(0)[:blended], torch.rand(blended, 1, 1, 1, device=device) / 2
        )
        with torch.no_grad():
            taught, taught_features = teach(pixels)
        if torch.rand(()) < 0.5:
            pixels = interpolate(pixels, _SMALLER_SIDE, mode="bilinear", antialias=True)
        with loop.half_precision(device):
            logits, features = student.logits_and_features(pixels)
        likeness = cosine_similarity(projection(features.float()), layer_norm(taught_features, [tower.width])).mean()
        return copying_loss(logits, taught) + 3 * (1 - likeness) + 0.25 * labelled(logits[blended:], rows[blended:])

    def error(logits_of: Callable[[Tensor], tuple[Tensor, Tensor]]) -> float:
        ages = torch.cat([targets.median(logits_of(bank.pixels(rows))[0][:, 0].softmax(1)) for rows in val.split(32)])
        return float((ages.cpu() - real.age[val]).abs().mean())

    layers = next((m for m in tower.modules() if isinstance(m, nn.ModuleList)), nn.ModuleList())
    rates = {tower: _LAYER_DECAY ** len(layers)} | {layer: _LAYER_DECAY**n for n, layer in enumerate(reversed(layers))}
    run = digest([teacher, steps, batch, [face.key for face in faces]])[:16]
    loop.fit(
        nn.ModuleList([tower, tower_head]),
        lambda rows, progress: labelled(teach(augment(bank.pixels(rows)))[0], rows),
        lambda: error(teach),
        weights[:, 0],
        in_steps(steps[0], batch // 2, 1e-4),
        reporter,
        "teacher",
        rates={**rates, tower_head: 10},
        checkpoint=cache.folder / f"teacher-{run}.pt",
    )
    loop.fit(
        nn.ModuleList([student, projection]),
        student_loss,
        lambda: error(student.logits_and_features),
        weights[:, 1],
        in_steps(steps[1], batch, 2e-3),
        reporter,
        "student",
        checkpoint=cache.folder / f"student-{run}.pt",
    )
    save_weights(student.backbone, out)


def _unlabelled(data: Path, limit: int | None) -> list[Face]:
    """The larger faces of WIDER's scenes, for the student to see the teacher's word on."""
    detector = Detector()

    def faces(path: Path) -> list[Face]:
        return [
            Face(Sample(path.name), path, f"{path.resolve()} {n}", tuple(np.asarray(face.landmarks).view(float)), b"")
            for n, face in enumerate(detector.detect(open_picture(path)))
            if face.size >= _LEAST_UNLABELLED_SIZE
        ]

    return list(islice((face for found in map_in_order(faces, wider_scenes(data)) for face in found), limit))
