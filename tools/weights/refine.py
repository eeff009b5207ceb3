"""The age network's last stage, on a CPU: pruning, more real ages, worn photos, and more weight on old faces."""

from copy import deepcopy
from functools import partial
from pathlib import Path

import torch
from safetensors.torch import load_file
from torch import Tensor, nn
from torch.nn.functional import cosine_similarity

from howold.ages import AGE_COUNT
from howold.models.backend import digest
from howold.models.hardware import best_device
from howold.training import loop
from howold.training.data.augment import augment, reframed, spoilt, worn
from howold.training.data.cache import Cache
from howold.training.parts import targets
from howold.training.parts.mobilenet import folded_mobilenet
from howold.training.progress import Reporter
from tools.weights.checkpoint import in_steps, save_weights, sha256
from tools.weights.corpus import VAL_SETS, Corpus, copying_loss, faces_of, unlabelled_faces, unlike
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
_RATE, _LEAN_RATE = 4e-5, 1e-2
_PRUNING_BATCHES, _PRUNED_STAGES = 50, slice(3, -1)  # the earlier ones are too narrow to spare channels


def old_age_boost(ages: Tensor) -> Tensor:
    """How much more a face of each age counts. A steeper rise would read the middle-aged too old."""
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
    reporter: Reporter,
) -> None:
    found = {name: faces_of(data / name, limit, cache, reporter) for name in _WEIGHTS}
    held_out = {name: faces_of(data / name, None, cache, reporter) for name in _HELD_OUT}
    fresh = unlike(found[NEW_SET], [face for faces in held_out.values() for face in faces], cache)
    reporter.tell(f"Left out of {NEW_SET}, as copies of val or test faces: {len(found[NEW_SET]) - len(fresh):,}.")
    found[NEW_SET], device = fresh, torch.device(best_device(None))
    val = [face for name in VAL_SETS for face in held_out[name]]
    corpus = Corpus([*found.values(), unlabelled_faces(data, limit)], val, cache, device)
    weights = corpus.weights([*_WEIGHTS.values(), _UNLABELLED_WEIGHT], _YOUNG_WEIGHT) * old_age_boost(corpus.ages)

    teacher = AgeNet(folded_mobilenet(load_file(start))).to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
    # By Bayes' rule, this is what it would have learnt from such draws.
    teacher.backbone.classifier.bias.data += old_age_boost(torch.arange(float(AGE_COUNT))).log().repeat(2).to(device)
    student = deepcopy(teacher.requires_grad_(False))

    def relative_ages(rows: Tensor) -> Tensor:
        ages = targets.mean(student(augment(corpus.pixels(rows)))[:, 0])
        return ages / targets.real_tolerance(ages.detach())

    torch.manual_seed(0)
    if pruned:
        batches = torch.multinomial(weights, _PRUNING_BATCHES * batch, replacement=True).split(batch)
        blocks = [block for stage in student.backbone.blocks[_PRUNED_STAGES].requires_grad_() for block in stage]
        prune(blocks, (partial(relative_ages, rows) for rows in batches), pruned)
    student.requires_grad_().to(memory_format=torch.channels_last)

    def read(network: AgeNet, pixels: Tensor) -> tuple[Tensor, Tensor]:
        with loop.half_precision(device):
            return network.logits_and_features(pixels.contiguous(memory_format=torch.channels_last))

    # The new set's own lean to certain ages is learnt here and dropped, lest the network apply it to every snapshot.
    lean = nn.Embedding(2, AGE_COUNT, padding_idx=0, _weight=torch.zeros(2, AGE_COUNT)).to(device)

    def loss(rows: Tensor, progress: float) -> Tensor:
        # The teacher sees the face unspoilt, so the student learns that wear on a photo is no sign of age.
        taught, taught_features = read(teacher, pixels := reframed(corpus.pixels(rows)))
        logits, features = read(student, worn(spoilt(pixels)))
        # `train` and `bench` fit other heads on these features, so they are to stay general.
        likeness = cosine_similarity(features.float(), taught_features.float()).mean()
        leaning = logits + lean((rows < len(fresh)).long().to(device))[:, None]
        return corpus.loss(leaning, rows) + copying_loss(logits, taught) + 3 * (1 - likeness)

    run = digest([sha256(start), pruned, steps, batch, [face.key for face in corpus.faces]])[:16]
    loop.fit(
        nn.ModuleList([student, lean]),
        loss,
        lambda: corpus.error(lambda pixels: read(student, pixels)[0].float()),
        weights,
        in_steps(steps, batch, _RATE),
        reporter,
        "refining",
        rates={lean: _LEAN_RATE / _RATE},
        checkpoint=cache.folder / f"refined-{run}.pt",
    )
    save_weights(student.backbone, out)
