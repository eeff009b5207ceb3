"""The first stage of the bundled age network: fine-tune a large teacher, and distil it into a small student."""

from pathlib import Path

import timm
import torch
from torch import Tensor, nn
from torch.nn.functional import cosine_similarity, interpolate, layer_norm

from howold.ages import AGE_COUNT
from howold.models.backend import digest
from howold.training import loop
from howold.training.accelerator import autocast, create_accelerator
from howold.training.data.augment import augment
from howold.training.data.cache import Cache
from howold.training.data.faces import FaceDataset
from howold.training.parts.backbones import load_backbone
from howold.training.parts.mobilenet import ARCHITECTURE
from tools.weights.age_data import (
    VAL_SETS,
    VIEW,
    distillation_loss,
    faces_of,
    label_loss,
    sampling_weights,
    unlabelled_faces,
    val_error,
)
from tools.weights.checkpoint import in_steps, save_weights
from tools.weights.networks import AgeNet

_SMALLER_SIDE = 160
# How often a face of each set is drawn, for the teacher and for the student.
TRAINING_SETS = {"utkface/train": (1, 1), "appa-real/train.csv": (2.2, 3.2), "fairface/train.csv": (0.55, 0.55)}
_UNLABELLED_WEIGHTS, _YOUNG_WEIGHT = (0, 1.6), 1.5
_LAYER_DECAY = 0.8


def pretrain(
    data: Path,
    out: Path,
    teacher: str,
    steps: tuple[int, int],
    batch: int,
    limit: int | None,
    cache: Cache,
) -> None:
    parts = [*(faces_of(data / name, limit, cache) for name in TRAINING_SETS), unlabelled_faces(data, limit)]
    val = [face for name in VAL_SETS for face in faces_of(data / name, limit, cache)]
    device = (accelerator := create_accelerator()).device
    dataset, sizes = FaceDataset([face for part in (*parts, val) for face in part], cache, device), [*map(len, parts)]
    real, apparent, val_rows = (
        dataset.labels("real"),
        dataset.labels("apparent"),
        torch.arange(sum(sizes), len(dataset)),
    )
    teacher_weights, student_weights = (
        sampling_weights(sizes, of_parts, real.age[: sum(sizes)], _YOUNG_WEIGHT)
        for of_parts in zip(*TRAINING_SETS.values(), _UNLABELLED_WEIGHTS, strict=True)
    )

    torch.manual_seed(0)
    encoder = load_backbone(teacher, VIEW.side).to(device)
    encoder_head = nn.Linear(encoder.width, 2 * AGE_COUNT).to(device)
    student = AgeNet(timm.create_model(f"{ARCHITECTURE}.ra_in1k", pretrained=True, num_classes=2 * AGE_COUNT))
    student.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
    projection = nn.Linear(student.backbone.classifier.in_features, encoder.width).to(device)

    def supervised_loss(logits: Tensor, rows: Tensor) -> Tensor:
        return label_loss(logits, real.rows(rows), apparent.rows(rows))

    def run_teacher(pixels: Tensor) -> tuple[Tensor, Tensor]:
        with autocast(accelerator):
            features = encoder(pixels).features
        return encoder_head(features).unflatten(1, (2, AGE_COUNT)), features

    def student_loss(rows: Tensor, progress: float) -> Tensor:
        pixels, blended = augment(dataset.pixels(rows, VIEW)), len(rows) // 4
        pixels[:blended] = pixels[:blended].lerp(
            pixels.flip(0)[:blended], torch.rand(blended, 1, 1, 1, device=device) / 2
        )
        with torch.no_grad():
            teacher_logits, teacher_features = run_teacher(pixels)
        if torch.rand(()) < 0.5:
            pixels = interpolate(pixels, _SMALLER_SIDE, mode="bilinear", antialias=True)
        with autocast(accelerator):
            logits, features = student.logits_and_features(pixels)
        similarity = cosine_similarity(
            projection(features.float()), layer_norm(teacher_features, [encoder.width])
        ).mean()
        return (
            distillation_loss(logits, teacher_logits)
            + 3 * (1 - similarity)
            + 0.25 * supervised_loss(logits[blended:], rows[blended:])
        )

    layers = next((m for m in encoder.modules() if isinstance(m, nn.ModuleList)), nn.ModuleList())
    rates = {encoder: _LAYER_DECAY ** len(layers)} | {
        layer: _LAYER_DECAY**n for n, layer in enumerate(reversed(layers))
    }
    run = digest([teacher, steps, batch, [face.key for face in dataset.faces]])[:16]
    loop.fit(
        nn.ModuleList([encoder, encoder_head]),
        lambda rows, progress: supervised_loss(run_teacher(augment(dataset.pixels(rows, VIEW)))[0], rows),
        lambda: val_error(val_rows, real.age, lambda rows: run_teacher(dataset.pixels(rows, VIEW))[0]),
        teacher_weights,
        in_steps(steps[0], batch // 2, 1e-4),
        "teacher",
        rate_factors={**rates, encoder_head: 10},
        checkpoint=cache.folder / f"teacher-{run}.pt",
    )
    loop.fit(
        nn.ModuleList([student, projection]),
        student_loss,
        lambda: val_error(val_rows, real.age, lambda rows: student.logits_and_features(dataset.pixels(rows, VIEW))[0]),
        student_weights,
        in_steps(steps[1], batch, 2e-3 * (batch / 512) ** 0.5),
        "student",
        checkpoint=cache.folder / f"student-{run}.pt",
    )
    save_weights(student.backbone, out)
