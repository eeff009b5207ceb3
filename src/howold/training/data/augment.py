"""The changes of a crop that leave its age alone. All act on a batch of RGB in 0..1."""

import math

import torch
from torch import Tensor
from torch.nn.functional import affine_grid, grid_sample, interpolate


def augment(pixels: Tensor, *, warp: bool = True, erase: bool = True) -> Tensor:
    """Mirror, turn, scale and shift; colour and grey; low resolution; noise; and an erased patch."""
    count, _, side, _ = pixels.shape

    def within(reach: float, *shape: int) -> Tensor:
        return reach * (2 * torch.rand(count, *shape, device=pixels.device) - 1)

    def some(share: float) -> Tensor:
        return torch.rand(count, device=pixels.device) < share

    if warp:
        turn, scale, mirror = within(math.radians(5)), 1 + within(0.1), torch.where(some(0.5), -1, 1)
        cos, sin = scale * turn.cos(), scale * turn.sin()
        theta = torch.stack([mirror * cos, -sin, within(0.05), mirror * sin, cos, within(0.05)], 1).view(-1, 2, 3)
        pixels = grid_sample(pixels, affine_grid(theta, list(pixels.shape), align_corners=False), align_corners=False)
    pixels = torch.addcmul(within(0.06, 1, 1, 1), pixels, 1 + within(0.2, 1, 1, 1) + within(0.06, 3, 1, 1))
    grey, noisy = some(1 / 9), some(1 / 8)
    pixels[grey] = pixels[grey].mean(1, keepdim=True)
    if (coarse := some(1 / 5)).any():
        small = interpolate(pixels[coarse], int(side * (0.3 + 0.4 * torch.rand(()))), mode="bilinear", antialias=True)
        pixels[coarse] = interpolate(small, side, mode="bilinear")
    pixels[noisy] += 0.02 * torch.randn_like(pixels[noisy])
    for row in some(erase / 4).nonzero()[:, 0].tolist():
        top, left = torch.randint(side * 3 // 4, (2,)).tolist()
        pixels[row, :, top : top + side // 5, left : left + side // 5] = 0.5
    return pixels.clamp_(0, 1).contiguous(memory_format=torch.channels_last)
