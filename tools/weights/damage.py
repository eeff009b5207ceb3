"""What photography does to a face without changing its age. A tensor is a batch of RGB crops in 0..1."""

from io import BytesIO

import numpy as np
import torch
from PIL import Image, ImageFilter
from torch import Tensor

from howold.parallel import map_list
from howold.training.data.augment import random_photometric, random_wear


def random_damage(pixels: Tensor) -> Tensor:
    pixels = random_wear(random_photometric(pixels))
    for change, share in ((_backlit, 0.2), (_close_up, 0.2), (_compressed, 0.4)):
        if (chosen := torch.rand(len(pixels)) < share).any():
            pixels[chosen] = change(pixels[chosen])
    return pixels


def as_old_print(crop: Image.Image, seed: int) -> Image.Image:
    """Returns one crop as a scan of an old print might show it: soft, grainy, and grey, sepia or faded."""
    rng = np.random.default_rng(seed)
    pixels = np.asarray(crop.filter(ImageFilter.GaussianBlur(rng.uniform(0, 1.5))), np.float32) / 255
    grey = pixels.mean(2, keepdims=True)
    pixels = grey + (pixels - grey) * max(rng.uniform(-1, 0.8), 0)
    pixels = pixels ** np.exp(rng.uniform(-0.3, 0.3) + max(rng.uniform(-0.15, 0.25), 0) * np.array([-1, 0, 1]))
    pixels = 0.5 + (pixels - 0.5) * rng.uniform(0.7, 1.25)
    grain = Image.fromarray(
        rng.normal(0, rng.uniform(0, 0.05), (int(crop.width * rng.uniform(0.4, 1)),) * 2).astype("f")
    )
    pixels = pixels + np.asarray(grain.resize(crop.size, Image.Resampling.BILINEAR))[..., None]
    return Image.fromarray((255 * pixels.clip(0, 1)).astype(np.uint8))


def _backlit(pixels: Tensor) -> Tensor:
    """An underexposed face, with the haze of a bright light behind it."""
    gain, gamma, haze = torch.rand(3, len(pixels), 1, 1, 1, device=pixels.device)
    return (0.3 + 0.5 * gain) * pixels ** (1 + 0.8 * gamma) + 0.2 * haze**2


def _close_up(pixels: Tensor) -> Tensor:
    """The photo ends just around the face, or cuts into it, and the crop is black beyond."""
    places = torch.linspace(0, 1, pixels.shape[2], device=pixels.device)
    tightness, offsets = torch.rand(len(pixels), 1), torch.rand(4, len(pixels), 1)
    left, right, top, bottom = (0.03 + 0.13 * tightness + 0.08 * offsets).to(pixels.device)
    columns, rows = (places > left) & (places < 1 - right), (places > top) & (places < 1 - bottom)
    return pixels * (rows[:, None, :, None] & columns[:, None, None, :])


def _compressed(pixels: Tensor) -> Tensor:
    """Saved as a poor JPEG, at the crop's size or smaller."""
    side = pixels.shape[2]
    crops = (255 * pixels).round().byte().permute(0, 2, 3, 1).cpu().numpy()
    sides, qualities = torch.randint(side // 2, side + 1, (len(crops),)), torch.randint(20, 70, (len(crops),))

    def compress(number: int) -> np.ndarray:
        small = Image.fromarray(crops[number]).resize((int(sides[number]),) * 2, Image.Resampling.BILINEAR)
        small.save(file := BytesIO(), "JPEG", quality=int(qualities[number]))
        return np.asarray(Image.open(file).resize((side, side), Image.Resampling.BILINEAR))

    compressed = np.stack(map_list(compress, range(len(crops)), 1 if pixels.is_cpu else None))
    return torch.from_numpy(compressed).to(pixels.device).permute(0, 3, 1, 2) / 255
