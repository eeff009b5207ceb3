"""The two bundled networks in PyTorch. Each takes RGB in 0..1, of shape [batch, 3, height, width]."""

from typing import Any

import timm
import torch
from torch import Tensor, nn
from torch.nn.functional import interpolate

from howold.ages import AGE_COUNT

STRIDES = (8, 16, 32)


def _conv(inputs: int, outputs: int, kernel: int = 1, stride: int = 1, groups: int = 1) -> nn.Sequential:
    conv = nn.Conv2d(inputs, outputs, kernel, stride, (kernel - 1) // 2, groups=groups, bias=False)
    return nn.Sequential(conv, nn.BatchNorm2d(outputs))


def _separable(inputs: int, outputs: int, stride: int = 1) -> nn.Sequential:
    return nn.Sequential(_conv(inputs, inputs, 3, stride, groups=inputs), _conv(inputs, outputs).append(nn.ReLU()))


class _Residual(nn.Module):
    def __init__(self, width: int, kernel: int) -> None:
        super().__init__()
        self.body = nn.Sequential(
            _conv(width, width, kernel, groups=width),
            _conv(width, 2 * width).append(nn.ReLU()),
            _conv(2 * width, width),
        )

    def forward(self, features: Tensor) -> Tensor:
        return features + self.body(features)


def _stage(inputs: int, width: int, kernels: tuple[int, ...]) -> list[nn.Module]:
    return [_separable(inputs, width, stride=2), *(_Residual(width, kernel) for kernel in kernels)]


class FaceNet(nn.Module):
    """An anchor-free face detector for pictures whose sides are multiples of 32.

    Outputs [batch, 16, cells]: each cell's score; its box (left, top, right, bottom) and five (x, y) landmarks, in
    pixels; and the share of its face that is hidden.
    """

    def __init__(self) -> None:
        super().__init__()
        stem = [nn.Conv2d(3, 32, 4, stride=4, bias=False), nn.BatchNorm2d(32), nn.ReLU(), _separable(32, 32)]
        self.s8 = nn.Sequential(*stem, *_stage(32, 48, (3, 3)))
        self.s16 = nn.Sequential(*_stage(48, 80, (5, 3, 3)))
        self.s32 = nn.Sequential(*_stage(80, 128, (5, 5, 3)))
        self.lateral = nn.ModuleList([_conv(48, 48), _conv(80, 64), _conv(128, 96)])
        self.narrow = nn.ModuleList([_conv(64, 48), _conv(96, 64)])
        self.heads = nn.ModuleList(
            nn.Sequential(_separable(width, width), _separable(width, width), nn.Conv2d(width, 16, 1))
            for width in (48, 64, 96)
        )

    def forward(self, pixels: Tensor) -> Tensor:
        c8 = self.s8(pixels)
        c16 = self.s16(c8)
        p32 = self.lateral[2](self.s32(c16))
        p16 = self.lateral[1](c16) + interpolate(self.narrow[1](p32), scale_factor=2.0)
        p8 = self.lateral[0](c8) + interpolate(self.narrow[0](p16), scale_factor=2.0)
        levels = (p8, p16, p32)
        raw = torch.cat([head(level).flatten(2) for head, level in zip(self.heads, levels, strict=True)], 2).float()
        cells = torch.cat([cells_of(level, stride) for level, stride in zip(levels, STRIDES, strict=True)], 1)
        places, strides = cells[:2], cells[2:]
        # The heads give offsets from each cell, and sizes, in units of its stride.
        centre, half = places + raw[:, 1:3], 1.5 * raw[:, 3:5].clamp(max=4).exp()
        decoded = torch.cat([centre - half, centre + half, places.repeat(5, 1) + raw[:, 5:15]], 1)
        return torch.cat([raw[:, :1].sigmoid(), decoded * strides, raw[:, 15:].sigmoid()], 1)


def cells_of(level: Tensor, stride: int) -> Tensor:
    """Returns [3, cells]: each cell's centre x and y, in strides, and the stride."""
    rows, columns = (torch.arange(count, device=level.device) + 0.5 for count in level.shape[2:])
    x, y = torch.meshgrid(columns, rows, indexing="xy")
    return torch.stack([x, y, torch.full_like(x, stride)]).flatten(1)


class AgeNet(nn.Module):
    """A MobileNetV3 that gives [batch, 2, 101]: the probability of each real age, then of each apparent age."""

    mean: Tensor
    std: Tensor

    def __init__(self, backbone: Any) -> None:
        super().__init__()
        self.backbone = backbone
        self.register_buffer("mean", torch.tensor(timm.data.IMAGENET_DEFAULT_MEAN).view(3, 1, 1))
        self.register_buffer("std", torch.tensor(timm.data.IMAGENET_DEFAULT_STD).view(3, 1, 1))

    def forward(self, pixels: Tensor) -> Tensor:
        return self.logits_and_features(pixels)[0].softmax(2)

    def logits_and_features(self, pixels: Tensor) -> tuple[Tensor, Tensor]:
        maps = self.backbone.forward_features((pixels - self.mean) * self.std.reciprocal())
        features = self.backbone.forward_head(maps, pre_logits=True)
        return self.backbone.classifier(features).unflatten(1, (2, AGE_COUNT)), features
