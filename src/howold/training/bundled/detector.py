"""Training the bundled face detector, from scratch or on from a checkpoint."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from safetensors.torch import load_file
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy

from howold.datasets import read_dataset
from howold.datasets.sampling import stratified_order
from howold.faces import MIN_SCORE, Detector
from howold.models.backend import digest
from howold.models.hardware import best_device
from howold.parallel import map_in_order, map_list
from howold.training import loop
from howold.training.bundled import scenes
from howold.training.bundled.checkpoint import in_steps, save_weights, sha256
from howold.training.bundled.networks import STRIDES, FaceNet, cells_of
from howold.training.bundled.scenes import SIDE, Corners, Scene
from howold.training.data.augment import spoilt
from howold.training.data.cache import Cache
from howold.training.progress import Reporter

_SIZES_BY_STRIDE = {8: (8, 40), 16: (28, 96), 32: (68, np.inf)}
_SHARES = {"scenes": 0.5, "portraits": 0.3, "pets": 0.2}
_MOST_PORTRAITS, _LEAST_FALSE_SCORE = 8000, 0.3
_RATE, _RATE_FROM_CHECKPOINT = 4e-3, 1e-4
# In logits. Learning pets lowers the scores of doubtful faces too; this brings recall on val back to the checkpoint's.
_SCORE_SHIFT = 0.6
_CELLS = torch.cat(
    [cells_of(torch.empty(1, 1, SIDE // stride, SIDE // stride), stride) for stride in STRIDES], 1
).numpy()


def assign(faces: Corners) -> Tensor:
    """[14, cells]: the box and landmarks that each cell is to give, from the nearest face; NaN for the background."""
    wanted = np.full((14, _CELLS.shape[1]), np.nan, np.float32)
    if len(faces):
        box, strides = scenes.upright(faces), _CELLS[2]
        size = np.sqrt((box[:, 2] - box[:, 0]) * (box[:, 3] - box[:, 1]))[:, None]
        away = abs(faces[:, :2].mean(axis=1, keepdims=True) - (_CELLS[0] + 1j * _CELLS[1]) * strides)
        least, most = np.array([_SIZES_BY_STRIDE[stride] for stride in strides]).T
        away[(away > np.maximum(0.75 * strides, size / 4)) | (size < least) | (size > most)] = np.inf
        positive, rows = np.isfinite(away.min(axis=0)), np.hstack([box, np.ascontiguousarray(faces[:, 2:]).view(float)])
        wanted[:, positive] = rows[away.argmin(axis=0)[positive]].T
    return torch.from_numpy(wanted)


def detection_loss(cells: Tensor, wanted: Tensor) -> Tensor:
    """Quality focal loss on the score, which learns the box's IoU; then the box, and the landmarks."""
    positive = ~wanted[:, 0].isnan()
    given, true = cells[:, 1:].transpose(1, 2)[positive], wanted.transpose(1, 2)[positive]
    areas = [(box[:, 2:4] - box[:, :2]).prod(1) for box in (given, true)]
    shared = (
        (torch.minimum(given[:, 2:4], true[:, 2:4]) - torch.maximum(given[:, :2], true[:, :2])).clamp(min=0).prod(1)
    )
    iou, size = shared / (areas[0] + areas[1] - shared), areas[1].sqrt()

    score, quality = cells[:, 0], torch.zeros_like(cells[:, 0]).masked_scatter(positive, iou.detach().clamp(0, 1))
    focal = (binary_cross_entropy(score, quality, reduction="none") * (score - quality) ** 2).sum()
    off_centre = (given[:, :2] + given[:, 2:4] - true[:, :2] - true[:, 2:4]).abs().sum(1) / 2 / size
    landmarks = ((given[:, 4:] - true[:, 4:].nan_to_num()).abs() * ~true[:, 4:].isnan()).mean(1) / size
    return (2 * focal + 1.5 * (1 - iou + off_centre / 2).sum() + 5 * landmarks.sum()) / positive.sum().clamp(min=1)


def train_detector(
    data: Path,
    out: Path,
    start: Path | None,
    steps: int,
    batch: int,
    limit: int | None,
    cache: Cache,
    reporter: Reporter,
) -> None:
    def label(pictures: dict[Path, np.ndarray | None], min_score: float = MIN_SCORE) -> list[Scene]:
        labeller = Detector(min_score)
        return list(
            map_in_order(lambda path: scenes.labelled(path, pictures[path], labeller, cache), [*pictures][:limit])
        )

    def pets(split: str) -> list[Scene]:
        found = label(dict.fromkeys(scenes.pictures_in(data / "pets" / split)), _LEAST_FALSE_SCORE)
        return [replace(scene, false=True) for scene in found if len(scene.faces)]

    crowds, portraits = label({**scenes.wider_scenes(data)}), read_dataset(data / "utkface" / "train")
    faceless = [scene for scene in label(dict.fromkeys(scenes.object_pictures(data))) if not len(scene.faces)]
    chosen = map(portraits.path, stratified_order(portraits.samples, 0)[:_MOST_PORTRAITS])
    heads = [scene for scene in label(dict.fromkeys(chosen)) if len(scene.faces)]
    val = crowds[::20] + heads[::200] + pets("val")[::3]
    parts = {
        "scenes": [scene for n, scene in enumerate(crowds) if n % 20] + faceless,
        "portraits": [scene for n, scene in enumerate(heads) if n % 200],
        "pets": pets("train"),
    }
    train = [scene for part in parts.values() for scene in part]
    weights = [_SHARES[name] / len(part) for name, part in parts.items() for _ in part]

    torch.manual_seed(0)
    device = torch.device(best_device(None))
    network = FaceNet().to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
    for head in network.heads:
        nn.init.constant_(head[-1].bias[:1], -4.6)  # nearly every cell is background
    if start:
        network.load_state_dict(load_file(start))

    def loss_on(some: Sequence[Scene], seeds: Sequence[int]) -> Tensor:
        views = map_list(lambda n: scenes.view(some[n], faceless, np.random.default_rng(seeds[n])), range(len(some)))
        pixels = (
            torch.from_numpy(np.stack([np.asarray(image) for image, _ in views])).permute(0, 3, 1, 2).to(device) / 255
        )
        learning = torch.is_grad_enabled()
        network.train(learning and not start)  # small batches would spoil a checkpoint's batch statistics
        cells = network(spoilt(pixels, erase=False) if learning else pixels)
        return detection_loss(cells, torch.stack([assign(faces) for _, faces in views]).to(device))

    run = digest([start and sha256(start), steps, batch, [str(scene.path) for scene in train]])[:16]
    loop.fit(
        network,
        lambda rows, progress: loss_on([train[row] for row in rows], torch.randint(2**31, rows.shape).tolist()),
        lambda: float(loss_on(val * 3, range(3 * len(val)))),
        torch.tensor(weights),
        in_steps(steps, batch, _RATE_FROM_CHECKPOINT if start else _RATE),
        reporter,
        "detector",
        checkpoint=cache.folder / f"detector-{run}.pt",
    )
    if start:
        for head in network.heads:
            head[-1].bias.data[0] += _SCORE_SHIFT
    save_weights(network, out)
