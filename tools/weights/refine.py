"""The last stage of the age network: pruning, then fine-tuning with more real ages, worn photos and old faces."""

from copy import deepcopy
from functools import partial
from pathlib import Path

import torch
from safetensors.torch import load_file
from torch import Tensor, nn
from torch.nn.functional import cosine_similarity

from howold.ages import AGE_COUNT
from howold.models.backend import digest
from howold.progress import note
from howold.training import loop
from howold.training.accelerator import autocast, create_accelerator
from howold.training.data.augment import augment, random_affine, random_photometric, random_wear
from howold.training.data.cache import Cache
from howold.training.data.faces import FaceDataset
from howold.training.parts import targets
from howold.training.parts.mobilenet import folded_mobilenet
from tools.weights.age_data import (
    VAL_SETS,
    VIEW,
    distillation_loss,
    faces_of,
    label_loss,
    sampling_weights,
    unlabelled_faces,
    val_error,
    without_copies,
)
from tools.weights.checkpoint import in_steps, save_weights, sha256
from tools.weights.networks import AgeNet
from tools.weights.pruning import prune

NEW_SET = "all-age-faces/train.csv"
_WEIGHTS = {NEW_SET: 0.6, "utkface/train": 1, "appa-real/train.csv": 3, "fairface/train.csv": 0.4}
_HELD_OUT = (
    *VAL_SETS,
    "fgnet",
    "utkface/test",
    "appa-real/test.csv",
    "all-age-faces/val.csv",
    "all-age-faces/test.csv",
)
_UNLABELLED_WEIGHT, _YOUNG_WEIGHT, _BOOST_FROM, _BOOST_YEARS = 2, 2, 40, 30
_RATE, _PRIOR_RATE = 4e-5, 1e-2
_PRUNING_BATCHES, _PRUNED_STAGES = 50, slice(3, -1)  # the earlier ones are too narrow to spare channels


def old_age_boost(ages: Tensor) -> Tensor:
    """Returns the extra weight of a face of each age. A steeper rise would overestimate the middle-aged."""
    return ((ages.nan_to_num(0).clamp(_BOOST_FROM, targets.OLDEST) - _BOOST_FROM) / _BOOST_YEARS).exp()


def refine(
    data: Path,
    out: Path,
    start: Path,
    pruned: float,
    steps: int,
    batch: int,
    limit: int | None,
    cache: Cache,
) -> None:
    found = {name: faces_of(data / name, limit, cache) for name in _WEIGHTS}
    held_out = {name: faces_of(data / name, None, cache) for name in _HELD_OUT}
    fresh = without_copies(found[NEW_SET], [face for faces in held_out.values() for face in faces], cache)
    note(f"Left out of {NEW_SET}, as copies of val or test faces: {len(found[NEW_SET]) - len(fresh):,}.")
    parts = [*(found | {NEW_SET: fresh}).values(), unlabelled_faces(data, limit)]
    val = [face for name in VAL_SETS for face in held_out[name]]
    device = (accelerator := create_accelerator()).device
    dataset, sizes = FaceDataset([face for part in (*parts, val) for face in part], cache, device), [*map(len, parts)]
    real, apparent, val_rows = (
        dataset.labels("real"),
        dataset.labels("apparent"),
        torch.arange(sum(sizes), len(dataset)),
    )
    ages = real.age[: sum(sizes)]
    weights = sampling_weights(sizes, [*_WEIGHTS.values(), _UNLABELLED_WEIGHT], ages, _YOUNG_WEIGHT) * old_age_boost(
        ages
    )

    teacher = AgeNet(folded_mobilenet(load_file(start))).to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
    # By Bayes' rule, this is what it would have learnt from this sampling.
    teacher.backbone.classifier.bias.data += old_age_boost(torch.arange(float(AGE_COUNT))).log().repeat(2).to(device)
    student = deepcopy(teacher.requires_grad_(False))

    def relative_ages(rows: Tensor) -> Tensor:
        ages = targets.mean(student(augment(dataset.pixels(rows, VIEW)))[:, 0])
        return ages / targets.real_tolerance(ages.detach())

    torch.manual_seed(0)
    if pruned:
        batches = torch.multinomial(weights, _PRUNING_BATCHES * batch, replacement=True).split(batch)
        blocks = [block for stage in student.backbone.blocks[_PRUNED_STAGES].requires_grad_() for block in stage]
        prune(blocks, (partial(relative_ages, rows) for rows in batches), pruned)
    student.requires_grad_().to(memory_format=torch.channels_last)

    def forward_pass(network: AgeNet, pixels: Tensor) -> tuple[Tensor, Tensor]:
        with autocast(accelerator):
            return network.logits_and_features(pixels.contiguous(memory_format=torch.channels_last))

    # This absorbs the new set's age prior and is then discarded, so that the network does not learn that prior.
    set_prior = nn.Embedding(2, AGE_COUNT, padding_idx=0, _weight=torch.zeros(2, AGE_COUNT)).to(device)

    def loss(rows: Tensor, progress: float) -> Tensor:
        # The teacher sees the clean face, so the student learns that wear on a photo is no sign of age.
        teacher_logits, teacher_features = forward_pass(teacher, pixels := random_affine(dataset.pixels(rows, VIEW)))
        logits, features = forward_pass(student, random_wear(random_photometric(pixels)))
        # `train` and `bench` fit other heads on these features, so they are to stay general.
        similarity = cosine_similarity(features.float(), teacher_features.float()).mean()
        with_prior = logits + set_prior((rows < len(fresh)).long().to(device))[:, None]
        supervised = label_loss(with_prior, real.rows(rows), apparent.rows(rows))
        return supervised + distillation_loss(logits, teacher_logits) + 3 * (1 - similarity)

    run = digest([sha256(start), pruned, steps, batch, [face.key for face in dataset.faces]])[:16]
    loop.fit(
        nn.ModuleList([student, set_prior]),
        loss,
        lambda: val_error(dataset, val_rows, real.age, lambda pixels: forward_pass(student, pixels)[0].float()),
        weights,
        in_steps(steps, batch, _RATE),
        "refining",
        rate_factors={set_prior: _PRIOR_RATE / _RATE},
        checkpoint=cache.folder / f"refined-{run}.pt",
    )
    save_weights(student.backbone, out)
