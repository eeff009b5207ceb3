"""Training the bundled face detector, from scratch or from a checkpoint."""

from collections.abc import Iterable, Sequence
from dataclasses import asdict, replace
from pathlib import Path

import numpy as np
import torch
from safetensors.torch import load_file
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy

from howold.datasets import read_dataset
from howold.datasets.sampling import stratified_order
from howold.faces import BundledDetector, boxes
from howold.media import open_picture
from howold.media.fingerprints import Fingerprints, fingerprint
from howold.models.backend import digest
from howold.network import BUNDLED
from howold.parallel import map_list
from howold.training import loop
from howold.training.accelerator import autocast, create_accelerator
from howold.training.data.augment import random_photometric
from howold.training.data.cache import Cache
from tools.weights import scenes
from tools.weights.checkpoint import save_weights, sha256
from tools.weights.networks import STRIDES, FaceNet, cells_of
from tools.weights.scenes import Faces, Scene
from tools.weights.views import INSET_SIDE, SIDE, View, mosaic, view, with_insets

_SIZES_BY_STRIDE = {8: (7, 40), 16: (28, 96), 32: (68, np.inf)}
_SHARES = {"scenes": 0.44, "covered": 0.14, "portraits": 0.22, "faceless": 0.04, "hard_negatives": 0.16}
_PORTRAITS = {"appa-real/train.csv": 4000, "utkface/train": 2500, "fairface/train.csv": 2500}
_LEAST_FALSE_SCORE, _MOST_FACES_BESIDE_NEGATIVES, _VAL_EVERY = 0.3, 3, 30
_CELLS = torch.cat(
    [cells_of(torch.empty(1, 1, SIDE // stride, SIDE // stride), stride) for stride in STRIDES], 1
).numpy()
_LEAST, _MOST = np.array([_SIZES_BY_STRIDE[stride] for stride in _CELLS[2]]).T


def assign(faces: Faces) -> Tensor:
    """Returns [15, cells] targets: the box, landmarks and hidden share of each cell's nearest face, or NaN."""
    targets = np.full((15, _CELLS.shape[1]), np.nan, np.float32)
    if len(faces):
        size, strides = np.sqrt(boxes.areas(faces["box"]))[:, None], _CELLS[2]
        centres = faces["box"].clip(0, SIDE).view(complex).mean(axis=1, keepdims=True)
        away = abs(centres - (_CELLS[0] + 1j * _CELLS[1]) * strides)
        away[(away > np.maximum(0.75 * strides, size / 4)) | (size < _LEAST) | (size > _MOST)] = np.inf
        positive = np.isfinite(away.min(axis=0))
        targets[:, positive] = faces.view(float).reshape(-1, 15)[away.argmin(axis=0)[positive]].T
    return torch.from_numpy(targets)


def detection_loss(cells: Tensor, targets: Tensor) -> Tensor:
    """Quality focal loss on the score, which learns the box's IoU; then the box, landmarks and hidden share."""
    positive = ~targets[:, 0].isnan()
    given, true = cells[:, 1:].transpose(1, 2)[positive], targets.transpose(1, 2)[positive]
    known, true = ~true.isnan(), true.nan_to_num()
    areas = [(box[:, 2:4] - box[:, :2]).prod(1) for box in (given, true)]
    shared = (
        (torch.minimum(given[:, 2:4], true[:, 2:4]) - torch.maximum(given[:, :2], true[:, :2])).clamp(min=0).prod(1)
    )
    iou, size = shared / (areas[0] + areas[1] - shared), areas[1].sqrt()

    score, quality = cells[:, 0], torch.zeros_like(cells[:, 0]).masked_scatter(positive, iou.detach().clamp(0, 1))
    focal = (binary_cross_entropy(score, quality, reduction="none") * (score - quality) ** 2).sum()
    off_centre = (given[:, :2] + given[:, 2:4] - true[:, :2] - true[:, 2:4]).abs().sum(1) / 2 / size
    landmarks = ((given - true).abs() * known)[:, 4:14].mean(1) / size
    hidden = binary_cross_entropy(given[:, 14], true[:, 14], reduction="none") * known[:, 14]
    per_face = 1.5 * (1 - iou + off_centre / 2) + 5 * landmarks + hidden
    return (2 * focal + per_face.sum()) / positive.sum().clamp(min=1)


def read_scenes(data: Path, limit: int | None, cache: Cache) -> dict[str, list[Scene]]:
    """Returns the training scenes of each kind in `_SHARES`."""

    def detect(paths: Iterable[Path], detector: BundledDetector, key: str = "faces") -> dict[Path, Faces]:
        paths = list(paths)[:limit]
        return dict(zip(paths, map_list(lambda path: scenes.detected(path, detector, cache, key), paths), strict=True))

    def labelled(known: dict[Path, Faces], *, complete: bool = False) -> list[Scene]:
        """Unless the boxes are `complete`, the other faces that the detector sees are added."""
        found = []
        for path, detections in detect(known, labeller).items():
            unboxed = detections[:0] if complete else scenes.apart_from(known[path], detections)
            found.append(Scene(path, np.concatenate([scenes.with_landmarks(known[path], detections), unboxed])))
        return found

    labeller, (covered, plain) = BundledDetector(), scenes.voc_scenes(data)
    tests = Fingerprints(fingerprint(open_picture(path)) for path in scenes.pictures_in(data / "masks" / "images"))
    covered = {path: faces for path, faces in covered.items() if fingerprint(open_picture(path)) not in tests}
    portraits: dict[Path, Faces] = {}
    for name, count in _PORTRAITS.items():
        dataset = read_dataset(data / name)
        samples = stratified_order(dataset.samples, 0)[:count]
        portraits |= detect((dataset.folder / sample.name for sample in samples), labeller)
    objects = [
        path for path, detections in detect(scenes.object_pictures(data), labeller).items() if not len(detections)
    ]
    pets = scenes.pictures_in(data / "pets" / "train")[:limit]
    faceless = [Scene(path, np.empty(0, scenes.FACE)) for path in objects + pets]
    crowds = labelled(scenes.wider_scenes(data), complete=True)

    # Hard negatives: the current detector's false positives. Crowds are skipped, since their labels may miss faces.
    clear = {scene.path: scene for scene in faceless + crowds if len(scene.faces) <= _MOST_FACES_BESIDE_NEGATIVES}
    suspected = detect(clear, BundledDetector(_LEAST_FALSE_SCORE, thorough=True), sha256(BUNDLED / "detector.onnx"))
    false = {path: scenes.apart_from(clear[path].faces, detections) for path, detections in suspected.items()}
    return {
        "scenes": crowds + labelled(plain),
        "covered": labelled(covered),
        "portraits": [Scene(path, detections) for path, detections in portraits.items() if len(detections)],
        "faceless": faceless,
        "hard_negatives": [
            replace(clear[path], hard_negatives=detections) for path, detections in false.items() if len(detections)
        ],
    }


def train_detector(
    data: Path,
    out: Path,
    start: Path | None,
    schedule: loop.Schedule,
    limit: int | None,
    cache: Cache,
) -> None:
    """Trains the detector. Each picture of a batch gives one large view, four small ones and an inset."""
    parts = read_scenes(data, limit, cache)
    textures = [open_picture(scene.path).fitted(2 * SIDE).resize((SIDE, SIDE)) for scene in parts["faceless"][:600]]
    val = [scene for part in parts.values() for scene in part[::_VAL_EVERY]]
    val_paths = {scene.path for scene in val}
    parts = {name: [scene for scene in part if scene.path not in val_paths] for name, part in parts.items()}
    train = [scene for part in parts.values() for scene in part]
    weights = [_SHARES[name] / len(part) for name, part in parts.items() for _ in part]

    torch.manual_seed(0)
    device = (accelerator := create_accelerator()).device
    network = FaceNet().to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
    for head in network.heads:
        nn.init.constant_(head[-1].bias, -4.6)  # nearly every cell is background, and nearly every face in full view
        nn.init.zeros_(head[-1].bias[1:15])
    if start:  # a checkpoint may lack the last output, the hidden share
        for name, value in load_file(start).items():
            network.state_dict()[name][*map(slice, value.shape)] = value

    def views_of(scene: Scene, seed: int) -> list[View]:
        picture, rng = open_picture(scene.path), np.random.default_rng(seed)
        return [view(scene, picture, side, textures, rng) for side in (SIDE, *[SIDE // 2] * 4, INSET_SIDE)]

    def loss_on(some: Sequence[Scene], seeds: Sequence[int]) -> Tensor:
        drawn = map_list(lambda n: views_of(some[n], seeds[n]), range(len(some)), torch.get_num_threads())
        rng = np.random.default_rng(seeds)
        views = [
            with_insets(whole, [drawn[n][-1] for n in rng.integers(len(drawn), size=rng.integers(4))], rng)
            for whole, *_ in drawn
        ]
        views += [
            mosaic([drawn[n - corner][1 + corner] for corner in range(min(4, len(drawn)))]) for n in range(len(drawn))
        ]
        pixels = (
            torch.from_numpy(np.stack([np.asarray(view.image) for view in views])).permute(0, 3, 1, 2).to(device) / 255
        )
        with autocast(accelerator):
            cells = network(random_photometric(pixels, erase=False) if network.training else pixels)
        return detection_loss(cells, torch.stack([assign(view.faces) for view in views]).to(device))

    def val_loss() -> float:
        groups = np.array_split(np.random.default_rng(0).permutation(len(val)), max(len(val) // 16, 1))
        return float(np.mean([float(loss_on([val[n] for n in group], group.tolist())) for group in groups]))

    run = digest([start and sha256(start), asdict(schedule), [str(scene.path) for scene in train]])[:16]
    loop.fit(
        network,
        lambda rows, progress: loss_on([train[row] for row in rows], torch.randint(2**31, rows.shape).tolist()),
        val_loss,
        torch.tensor(weights),
        schedule,
        "detector",
        checkpoint=cache.folder / f"detector-{run}.pt",
    )
    save_weights(network, out)
