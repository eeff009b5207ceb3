"""The networks that turn a crop into features. Each takes RGB in 0..1, of shape [batch, 3, side, side]."""

import hashlib
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import timm
import torch
from torch import Tensor, nn
from torch.nn.functional import avg_pool2d, interpolate

from howold.errors import ModelError, needs_extra
from howold.faces import Framing
from howold.models.hardware import pin
from howold.network import BUNDLED
from howold.training.config import BUNDLED_BACKBONE
from howold.training.parts.mobilenet import folded_mobilenet, weights_in
from howold.training.parts.records import THUMBNAIL_SIDE, BackboneOutput

MARGIN = 1.3


class Backbone(nn.Module):
    mean: Tensor
    scale: Tensor
    age_layer: dict[str, dict[str, Tensor]] | None = None
    """For the bundled network: the weights of its last layer, for real and for apparent age."""

    def __init__(
        self,
        name: str,
        network: nn.Module,
        side: int,
        *,
        weights: str | None,
        mean: Sequence[float] = (0.5,) * 3,
        std: Sequence[float] = (0.5,) * 3,
    ) -> None:
        """`weights` identifies pre-trained weights in cache keys. It is None for new or fine-tuned ones."""
        super().__init__()
        self.name, self.network, self.weights, self.view = name, network.eval(), weights, Framing(side, MARGIN)
        self.register_buffer("mean", torch.tensor(mean).view(3, 1, 1))
        self.register_buffer("scale", 1 / torch.tensor(std).view(3, 1, 1))
        with torch.no_grad():
            self.width: int = self(torch.zeros(1, 3, side, side)).features.shape[1]

    def forward(self, pixels: Tensor) -> BackboneOutput:
        return BackboneOutput(self.network((pixels - self.mean) * self.scale).float(), thumbnail(pixels))


def thumbnail(pixels: Tensor) -> Tensor:
    coarse = avg_pool2d(pixels, max(pixels.shape[2] // THUMBNAIL_SIDE, 1))
    # The offset keeps means of whole numbers away from a tie, which runtimes would round differently.
    return (255 * interpolate(coarse, THUMBNAIL_SIDE, mode="bilinear") + 0.501).to(torch.uint8)


def load_backbone(name: str, side: int | None = None) -> Backbone:
    """Loads `bundled`, `hf:REPO` for SigLIP or DINOv2, one of the papers' networks, or any timm model."""
    if name == BUNDLED_BACKBONE:
        return _bundled(side or 192)
    if name in PAPER_NETWORKS:
        return Backbone(name, PAPER_NETWORKS[name](), side or 224, weights=None)
    if name.startswith("hf:"):
        return _from_hub(name, side)
    try:
        network: Any = timm.create_model(name, pretrained=True, num_classes=0)
        config = timm.data.resolve_model_data_config(network)  # type: ignore[attr-defined,no-untyped-call]
        weights = f"timm {network.pretrained_cfg['hf_hub_id']}"
        return Backbone(
            name, network, side or config["input_size"][1], weights=weights, mean=config["mean"], std=config["std"]
        )
    except Exception as error:  # timm and the Hub raise many kinds
        raise ModelError(f"cannot load the backbone {name}: {' '.join(str(error).split())}") from error


def _bundled(side: int) -> Backbone:
    file = (BUNDLED / "age.onnx").read_bytes()
    network = folded_mobilenet(state := weights_in(file))
    network.classifier = nn.Identity()
    mean, std = timm.data.IMAGENET_DEFAULT_MEAN, timm.data.IMAGENET_DEFAULT_STD
    backbone = Backbone(BUNDLED_BACKBONE, network, side, weights=hashlib.sha256(file).hexdigest(), mean=mean, std=std)
    rows = zip(
        ("real", "apparent"), state["classifier.weight"].chunk(2), state["classifier.bias"].chunk(2), strict=True
    )
    backbone.age_layer = {target: {"weight": weight, "bias": bias} for target, weight, bias in rows}
    return backbone


class _Pooled(nn.Module):
    def __init__(self, encoder: nn.Module, **options: bool) -> None:
        super().__init__()
        self.encoder, self.options = encoder, options

    def forward(self, pixels: Tensor) -> Tensor:
        return self.encoder(pixel_values=pixels, **self.options).pooler_output.flatten(1)


def _from_hub(name: str, side: int | None) -> Backbone:
    with needs_extra("hf"):
        from transformers import AutoImageProcessor, AutoModel
    repository, revision, weights = pin(name.removeprefix("hf:"))
    try:
        processor = AutoImageProcessor.from_pretrained(repository, revision=revision)
        model = AutoModel.from_pretrained(repository, revision=revision, dtype=torch.float32)
        encoder = getattr(model, "vision_model", model)
        native = min(getattr(encoder.config, "image_size", 224), 384 if encoder is not model else 224)
        pooled = _Pooled(
            encoder,
            **({"interpolate_pos_encoding": True} if encoder is not model and side not in (None, native) else {}),
        )
        return Backbone(
            name, pooled, side or native, weights=weights, mean=processor.image_mean, std=processor.image_std
        )
    except Exception as error:  # transformers raises many kinds
        raise ModelError(f"cannot load the backbone {name}: {' '.join(str(error).split())}") from error


def _convolution(inputs: int, outputs: int) -> list[nn.Module]:
    return [nn.Conv2d(inputs, outputs, 3, padding=1, bias=False), nn.BatchNorm2d(outputs), nn.ReLU(inplace=True)]


def _thin_vgg(share: float) -> nn.Sequential:
    """ThinAgeNet and TinyAgeNet (Gao 2018): VGG-16's convolutions at a share of their width."""
    layers, inputs = nn.Sequential(), 3
    for width, count in ((64, 2), (128, 2), (256, 3), (512, 3), (512, 3)):
        for _ in range(count):
            layers.extend(_convolution(inputs, inputs := round(width * share)))
        layers.append(nn.MaxPool2d(2))
    return layers.extend([nn.AdaptiveAvgPool2d(1), nn.Flatten()])


def _kjaerran() -> nn.Sequential:
    """Five convolutions and two dense layers; the head is the third."""
    layers, inputs = nn.Sequential(), 3
    for width in (32, 64, 128, 256, 512):
        layers.extend([*_convolution(inputs, inputs := width), nn.MaxPool2d(2)])
    dense = [nn.Linear(512, 256), nn.ReLU(), nn.Dropout(0.2), nn.Linear(256, 128), nn.ReLU()]
    return layers.extend([nn.AdaptiveAvgPool2d(1), nn.Flatten(), *dense])


def _pixels_only() -> nn.Sequential:
    """A placeholder, for a method that computes its native features from the thumbnail."""
    return nn.Sequential(nn.AdaptiveAvgPool2d(1), nn.Flatten())


PAPER_NETWORKS: dict[str, Callable[[], nn.Module]] = {
    "thinagenet": partial(_thin_vgg, 0.5),
    "tinyagenet": partial(_thin_vgg, 0.25),
    "kjaerran": _kjaerran,
    "none": _pixels_only,
}
