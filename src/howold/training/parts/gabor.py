"""Lu 2022: fused Gabor features, and a search for the ones worth keeping."""

import math
from collections.abc import Callable

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn.functional import avg_pool2d, conv2d

from howold.training.parts.necks import Neck
from howold.training.parts.records import THUMBNAIL_SIDE, BackboneOutput

Mask = NDArray[np.bool_]

_SCALES, _DIRECTIONS, _BLOCKS, _RADIUS = 5, 8, 6, 5


class Gabor(Neck):
    """Outputs, for each scale and block, how often each direction is the strongest."""

    filters: Tensor

    def __init__(self) -> None:
        super().__init__(_SCALES * _DIRECTIONS * _BLOCKS**2)
        y, x = torch.meshgrid(*[torch.arange(-_RADIUS, _RADIUS + 1.0)] * 2, indexing="ij")
        wave = (math.pi / 2 / 2 ** (torch.arange(_SCALES) / 2)).view(-1, 1, 1, 1)
        angle = (torch.arange(_DIRECTIONS) * math.pi / _DIRECTIONS).view(-1, 1, 1)
        filters = (
            torch.exp(-(wave**2) * (x**2 + y**2) / (2 * math.pi**2))
            * (wave * (x * angle.cos() + y * angle.sin())).cos()
        )
        self.register_buffer("filters", (filters - filters.mean((2, 3), keepdim=True)).flatten(0, 1)[:, None])

    def forward(self, inputs: BackboneOutput) -> Tensor:
        grey = inputs.thumbnail.float().mean(1, keepdim=True)
        strength = conv2d(grey, self.filters, padding=_RADIUS).abs().unflatten(1, (_SCALES, _DIRECTIONS))
        # On a flat patch only rounding would choose a direction, so there all of them count.
        strongest = (strength >= strength.amax(2, keepdim=True) - 0.01).float()
        return avg_pool2d(strongest.flatten(1, 2), THUMBNAIL_SIDE // _BLOCKS).flatten(1)


def atom_search(
    error: Callable[[Mask], float], width: int, rng: np.random.Generator, atoms: int = 8, steps: int = 10
) -> tuple[Mask, list[float]]:
    """Returns the best mask that atom search and then annealing find, and the best fitness after each step."""

    def fitness(mask: Mask) -> float:
        return 0.99 * error(mask) + 0.01 * mask.mean() if mask.any() else 1.0

    positions, velocities = rng.uniform(0.01, 0.99, (atoms, width)), np.zeros((atoms, width))
    for atom in range(1, atoms):
        positions[atom] = 4 * positions[atom - 1] * (1 - positions[atom - 1])  # a chaotic start
    best, history = positions[0], [math.inf]
    for step in range(1, steps + 1):
        scores = np.array([fitness(position > 0.5) for position in positions])
        best = positions[scores.argmin()].copy() if scores.min() < history[-1] else best
        history.append(min(scores.min(), history[-1]))
        masses = np.exp(-(scores - scores.min()) / (np.ptp(scores) + 1e-12))
        leaders = positions[np.argsort(scores)[: math.ceil(atoms - (atoms - 2) * math.sqrt(step / steps))]]
        towards = leaders - positions[:, None]
        distances = np.linalg.norm(towards, axis=2) + 1e-12
        to_centre = np.linalg.norm(positions - leaders.mean(axis=0), axis=1, keepdims=True) + 1e-12
        h = (distances / to_centre).clip(1.1 + 0.1 * math.sin(math.pi * step / (2 * steps)), 1.24)
        forces = rng.random(h.shape) * (1 - (step - 1) / steps) ** 3 * (6 * h**-7 - 12 * h**-13)
        push = 50 * ((forces / distances)[..., None] * towards).sum(axis=1) + 0.2 * (best - positions)
        velocities = (
            rng.random(velocities.shape) * velocities
            + math.exp(-20 * step / steps) * push / (masses / masses.sum())[:, None]
        )
        positions = (positions + velocities).clip(0, 1)

    kept = current = best > 0.5
    score, temperature = history[-1], 0.003
    for _ in range(4 * steps):
        flipped = current ^ (rng.random(width) < max(0.02, 1 / width))
        if (rise := fitness(flipped) - score) < 0 or rng.random() < math.exp(-rise / temperature):
            current, score = flipped, score + rise
        kept = current if score < history[-1] else kept
        history.append(min(score, history[-1]))
        temperature *= 0.95
    return kept, history[1:]
