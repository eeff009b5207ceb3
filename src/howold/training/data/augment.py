"""Data augmentation. Every function takes a batch of RGB crops in 0..1."""

import math

import torch
from torch import Tensor
from torch.nn.functional import affine_grid, grid_sample, interpolate


def augment(pixels: Tensor, *, warp: bool = True) -> Tensor:
    return random_photometric(random_affine(pixels) if warp else pixels)


def random_affine(pixels: Tensor) -> Tensor:
    """Mirrors, rotates, scales and shifts each crop."""
    angle, scale = _uniform(math.radians(5), pixels), 1 + _uniform(0.1, pixels)
    mirror, cos, sin = torch.where(_bernoulli(0.5, pixels), -1, 1), scale * angle.cos(), scale * angle.sin()
    rows = [mirror * cos, -sin, _uniform(0.05, pixels), mirror * sin, cos, _uniform(0.05, pixels)]
    grid = affine_grid(torch.stack(rows, 1).view(-1, 2, 3), list(pixels.shape), align_corners=False)
    return grid_sample(pixels, grid, align_corners=False)


def random_photometric(pixels: Tensor, *, erase: bool = True) -> Tensor:
    """Jitters the colours. Some crops also become grey, low in resolution or noisy, or have a patch erased."""
    side, offset = pixels.shape[2], _uniform(0.06, pixels, 1, 1, 1)
    pixels = torch.addcmul(offset, pixels, 1 + _uniform(0.2, pixels, 1, 1, 1) + _uniform(0.06, pixels, 3, 1, 1))
    grey, noisy = _bernoulli(1 / 9, pixels), _bernoulli(1 / 8, pixels)
    pixels[grey] = pixels[grey].mean(1, keepdim=True)
    if (coarse := _bernoulli(1 / 5, pixels)).any():
        small = interpolate(pixels[coarse], int(side * (0.3 + 0.4 * torch.rand(()))), mode="bilinear", antialias=True)
        pixels[coarse] = interpolate(small, side, mode="bilinear")
    pixels[noisy] += 0.02 * torch.randn_like(pixels[noisy])
    for row in _bernoulli(erase / 4, pixels).nonzero()[:, 0].tolist():
        top, left = torch.randint(side * 3 // 4, (2,)).tolist()
        pixels[row, :, top : top + side // 5, left : left + side // 5] = 0.5
    return pixels.clamp_(0, 1).contiguous(memory_format=torch.channels_last)


def random_wear(pixels: Tensor) -> Tensor:
    """Fades or tints some crops, and adds film grain, which a network could mistake for wrinkles."""
    pixels, side = pixels.clone(), pixels.shape[2]
    if (faded := _bernoulli(1 / 5, pixels)).any():
        colours = pixels[faded]
        paler = colours.lerp(colours.mean(1, keepdim=True), (0.8 + _uniform(0.5, colours, 1, 1, 1)).clamp(max=1))
        pixels[faded] = paler ** (_uniform(0.35, colours, 1, 1, 1) + _uniform(0.15, colours, 3, 1, 1)).exp()
    if (grainy := _bernoulli(1 / 4, pixels)).any():
        cells = int(side * (0.35 + 0.65 * torch.rand(())))
        grain = torch.randn(int(grainy.sum()), 1, cells, cells, device=pixels.device)
        pixels[grainy] += interpolate(grain * (0.03 + _uniform(0.025, grain, 1, 1, 1)), side, mode="bilinear")
    return pixels.clamp_(0, 1)


def _uniform(bound: float, batch: Tensor, *shape: int) -> Tensor:
    return bound * (2 * torch.rand(len(batch), *shape, device=batch.device) - 1)


def _bernoulli(probability: float, batch: Tensor) -> Tensor:
    return torch.rand(len(batch), device=batch.device) < probability
