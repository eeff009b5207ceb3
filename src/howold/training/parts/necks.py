"""The layers between a backbone and a head's last layer. Each outputs [batch, width]."""

import torch
from torch import Tensor, nn
from torch.nn.functional import avg_pool2d

from howold.training.parts.records import THUMBNAIL_SIDE, BackboneOutput

HIDDEN = 256


class Neck(nn.Module):
    """Passes the features on unchanged."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.width = width

    def forward(self, inputs: BackboneOutput) -> Tensor:
        return inputs.features


class Standardised(Neck):
    mean: Tensor
    scale: Tensor

    def __init__(self, sample: Tensor) -> None:
        super().__init__(sample.shape[1])
        spread = sample.std(0)
        self.register_buffer("mean", sample.mean(0))
        self.register_buffer("scale", 1 / (spread + 0.1 * spread.mean() + 1e-6))  # a dead feature must stay small

    def forward(self, inputs: BackboneOutput) -> Tensor:
        return (inputs.features - self.mean) * self.scale


class Mlp(Neck):
    def __init__(self, inner: Neck, depth: int = 1) -> None:
        super().__init__(HIDDEN)
        self.layers = nn.Sequential(inner, nn.Dropout(0.2))
        for width in [inner.width, *[HIDDEN] * (depth - 1)]:
            self.layers.extend([nn.Linear(width, HIDDEN), nn.GELU()])

    def forward(self, inputs: BackboneOutput) -> Tensor:
        return self.layers(inputs)


class SmallCnn(Neck):
    """A small CNN on the thumbnail, downsampled by `shrink`."""

    def __init__(self, shrink: int = 1) -> None:
        super().__init__(64)
        self.shrink, self.layers = shrink, nn.Sequential()
        for inputs, outputs in ((3, 16), (16, 32), (32, 32)):
            self.layers.extend([nn.Conv2d(inputs, outputs, 3, 2, 1), nn.BatchNorm2d(outputs), nn.ReLU()])
        self.layers.extend([nn.Flatten(), nn.Linear(32 * (THUMBNAIL_SIDE // shrink // 8) ** 2, self.width), nn.ReLU()])

    def forward(self, inputs: BackboneOutput) -> Tensor:
        return self.layers(avg_pool2d(inputs.thumbnail.float() / 255 - 0.5, self.shrink))


class Concat(Neck):
    def __init__(self, *paths: Neck) -> None:
        super().__init__(sum(path.width for path in paths))
        self.paths = nn.ModuleList(paths)

    def forward(self, inputs: BackboneOutput) -> Tensor:
        return torch.cat([path(inputs) for path in self.paths], 1)
