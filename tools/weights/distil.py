"""The default network: it learns from `accurate`, and to give one face one age however the photo was taken."""

from collections.abc import Mapping
from functools import partial

import torch
from torch import Tensor, nn

from howold.ages import AGE_COUNT
from howold.files import replacing
from howold.models.backend import digest
from howold.progress import track
from howold.training import loop
from howold.training.accelerator import autocast, create_accelerator
from howold.training.data.augment import augment, random_affine
from howold.training.parts import targets
from howold.training.parts.mobilenet import folded_mobilenet
from tools.weights.age_data import VIEW, distillation_loss, label_loss, val_error
from tools.weights.corpus import ALL_AGES, FAIRFACE, Corpus
from tools.weights.damage import random_damage
from tools.weights.networks import AgeNet
from tools.weights.pruning import prune

_YOUNG_WEIGHT, _BOOST_FROM, _BOOST_YEARS = 2, 40, 30
_LABEL_WEIGHT, _CONSISTENCY_WEIGHT, _PRIOR_RATE = 0.5, 0.75, 1e-2
_PRUNING_BATCHES, _PRUNED_STAGES = 50, slice(3, -1)  # the earlier ones are too narrow to spare channels


def old_age_boost(ages: Tensor) -> Tensor:
    """Returns the extra weight of a face of each age. A steeper rise would overestimate the middle-aged."""
    return ((ages.nan_to_num(0).clamp(_BOOST_FROM, targets.OLDEST) - _BOOST_FROM) / _BOOST_YEARS).exp()


def distil(
    corpus: Corpus,
    head_logits: Tensor,
    start: Mapping[str, Tensor],
    schedule: loop.Schedule,
    *,
    pruned: float = 0,
    frozen_stages: int = 0,
) -> nn.Module:
    """Fine-tunes the network `start`. Its teacher is the geometric mean of `accurate`'s head and of `start` itself.

    Args:
        head_logits: The head's answer for each face of the corpus.
        pruned: The share of the later blocks' multiply-adds to remove first.
        frozen_stages: How many of the first stages stay as they are. Their backward pass is the slowest on a CPU.
    """
    dataset, accelerator = corpus.dataset, create_accelerator()
    real, apparent, device = dataset.labels("real"), dataset.labels("apparent"), accelerator.device
    student = AgeNet(folded_mobilenet(start)).to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]

    def logits_of(pixels: Tensor) -> Tensor:
        with autocast(accelerator):
            return student.logits_and_features(pixels.contiguous(memory_format=torch.channels_last))[0].float()

    @torch.no_grad()
    def mirror_averaged(rows: Tensor) -> Tensor:
        pixels = dataset.pixels(rows, VIEW)
        return (logits_of(pixels).log_softmax(2) + logits_of(pixels.flip(3)).log_softmax(2)) / 2

    run = digest([[face.key for face in dataset.faces], float(sum(map(torch.sum, start.values())))])[:16]
    if not (stored := dataset.cache.folder / f"start-{run}.pt").exists():
        batches = torch.arange(len(dataset)).split(schedule.batch_size)
        with replacing(stored) as path:
            torch.save(torch.cat([mirror_averaged(rows) for rows in track(batches, len(batches), "Teacher")]), path)
    teacher = torch.load(stored, device)
    taught = ~corpus.is_from(FAIRFACE)  # its bands serve instead, which spares computing its features
    teacher[taught] = (teacher[taught] + head_logits[taught].log_softmax(2)) / 2

    ages = torch.where(real.age.isnan(), targets.median(teacher[:, 0].softmax(1)).cpu(), real.age)
    weights = corpus.weights(lambda part: part.student_weight) * torch.where(
        (ages >= 5) & (ages < 20), _YOUNG_WEIGHT, 1
    )
    weights *= old_age_boost(ages)

    if pruned:
        _prune(student, corpus, torch.multinomial(weights, _PRUNING_BATCHES * schedule.batch_size, True), pruned)
    if frozen_stages:
        nn.ModuleList([student.backbone.conv_stem, student.backbone.blocks[:frozen_stages]]).requires_grad_(False)
    # This absorbs the age prior of All-Age-Faces and is then discarded, so that the network does not learn that prior.
    set_prior = nn.Embedding(2, AGE_COUNT, padding_idx=0, _weight=torch.zeros(2, AGE_COUNT)).to(device)
    has_own_prior = corpus.is_from(ALL_AGES).long().to(device)

    def loss(rows: Tensor, progress: float) -> Tensor:
        # Each face is seen twice, each time mirrored or not: as it is, and damaged.
        pixels, twice = dataset.pixels(rows, VIEW), rows.repeat(2)
        logits = logits_of(torch.cat([random_affine(pixels), random_damage(random_affine(pixels))]))
        clean, damaged = targets.mean(logits.softmax(2).flatten(0, 1)).chunk(2)
        inconsistency = ((clean - damaged).abs() / (1 + 0.06 * clean.detach())).mean()
        with_prior = logits + set_prior(has_own_prior[twice])[:, None]
        supervised = label_loss(with_prior, real.rows(twice), apparent.rows(twice))
        imitation = distillation_loss(logits, teacher[twice])
        return imitation + _LABEL_WEIGHT * supervised + _CONSISTENCY_WEIGHT * inconsistency

    loop.fit(
        nn.ModuleList([student, set_prior]),
        loss,
        lambda: val_error(corpus.val_rows, real.age, lambda rows: logits_of(dataset.pixels(rows, VIEW))),
        weights,
        schedule,
        "distilling",
        rate_factors={set_prior: _PRIOR_RATE / schedule.learning_rate},
        checkpoint=dataset.cache.folder / f"student-{digest([run, repr(schedule), pruned, frozen_stages])[:16]}.pt",
    )
    if not pruned:  # halfway back to the start keeps most of the gain, and is steadier than either end
        for tuned, first in zip(student.backbone.parameters(), folded_mobilenet(start).parameters(), strict=True):
            tuned.data.lerp_(first.data.to(device), 0.5)
    return student.backbone


def _prune(student: AgeNet, corpus: Corpus, rows: Tensor, share: float) -> None:
    def relative_ages(rows: Tensor) -> Tensor:
        ages = targets.mean(student(augment(corpus.dataset.pixels(rows, VIEW)))[:, 0])
        return ages / targets.real_tolerance(ages.detach())

    blocks = [block for stage in student.backbone.blocks[_PRUNED_STAGES] for block in stage]
    prune(blocks, (partial(relative_ages, batch) for batch in rows.chunk(_PRUNING_BATCHES)), share)
    student.to(memory_format=torch.channels_last)
