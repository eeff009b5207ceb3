"""The bundled age network: a large teacher is tuned on labels, and a small student learns to copy it."""

from pathlib import Path

import timm
import torch
from torch import Tensor, nn
from torch.nn.functional import cosine_similarity, interpolate, layer_norm

from howold.ages import AGE_COUNT
from howold.models.backend import digest
from howold.models.hardware import best_device
from howold.training import loop
from howold.training.data.augment import augment
from howold.training.data.cache import Cache
from howold.training.parts.backbones import load_backbone
from howold.training.parts.mobilenet import BUNDLED_BACKBONE
from howold.training.progress import Reporter
from tools.weights.checkpoint import in_steps, save_weights
from tools.weights.corpus import VAL_SETS, VIEW, Corpus, copying_loss, faces_of, unlabelled_faces
from tools.weights.networks import AgeNet

_SMALLER_SIDE = 160
# How often a face of each set is drawn, for the teacher and for the student.
TRAINING_SETS = {"utkface/train": (1, 1), "appa-real/train.csv": (2.2, 3.2), "fairface/train.csv": (0.55, 0.55)}
_UNLABELLED_WEIGHTS, _YOUNG_WEIGHT = (0, 1.6), 1.5
_LAYER_DECAY = 0.8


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
    parts = [*(faces_of(data / name, limit, cache, reporter) for name in TRAINING_SETS), unlabelled_faces(data, limit)]
    val = [face for name in VAL_SETS for face in faces_of(data / name, limit, cache, reporter)]
    corpus = Corpus(parts, val, cache, device := torch.device(best_device(None)))
    teacher_weights, student_weights = (
        corpus.weights(of_parts, _YOUNG_WEIGHT)
        for of_parts in zip(*TRAINING_SETS.values(), _UNLABELLED_WEIGHTS, strict=True)
    )

    torch.manual_seed(0)
    tower = load_backbone(teacher, VIEW.side).to(device)
    tower_head = nn.Linear(tower.width, 2 * AGE_COUNT).to(device)
    student = AgeNet(timm.create_model(f"{BUNDLED_BACKBONE}.ra_in1k", pretrained=True, num_classes=2 * AGE_COUNT))
    student.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
    projection = nn.Linear(student.backbone.classifier.in_features, tower.width).to(device)

    def teach(pixels: Tensor) -> tuple[Tensor, Tensor]:
        with loop.half_precision(device):
            features = tower(pixels).features
        return tower_head(features).unflatten(1, (2, AGE_COUNT)), features

    def student_loss(rows: Tensor, progress: float) -> Tensor:
        pixels, blended = augment(corpus.pixels(rows)), len(rows) // 4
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
        return copying_loss(logits, taught) + 3 * (1 - likeness) + 0.25 * corpus.loss(logits[blended:], rows[blended:])

    layers = next((m for m in tower.modules() if isinstance(m, nn.ModuleList)), nn.ModuleList())
    rates = {tower: _LAYER_DECAY ** len(layers)} | {layer: _LAYER_DECAY**n for n, layer in enumerate(reversed(layers))}
    run = digest([teacher, steps, batch, [face.key for face in corpus.faces]])[:16]
    loop.fit(
        nn.ModuleList([tower, tower_head]),
        lambda rows, progress: corpus.loss(teach(augment(corpus.pixels(rows)))[0], rows),
        lambda: corpus.error(lambda pixels: teach(pixels)[0]),
        teacher_weights,
        in_steps(steps[0], batch // 2, 1e-4),
        reporter,
        "teacher",
        rates={**rates, tower_head: 10},
        checkpoint=cache.folder / f"teacher-{run}.pt",
    )
    loop.fit(
        nn.ModuleList([student, projection]),
        student_loss,
        lambda: corpus.error(lambda pixels: student.logits_and_features(pixels)[0]),
        student_weights,
        in_steps(steps[1], batch, 2e-3 * (batch / 512) ** 0.5),
        reporter,
        "student",
        checkpoint=cache.folder / f"student-{run}.pt",
    )
    save_weights(student.backbone, out)
