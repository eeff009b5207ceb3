"""The architecture of the bundled age network."""

from collections.abc import Mapping
from typing import Any

import onnx
import timm
import torch
from timm.layers.norm_act import BatchNormAct2d
from torch import Tensor, nn
from torch.nn.utils.fusion import fuse_conv_bn_weights

from howold.ages import AGE_COUNT

ARCHITECTURE = "mobilenetv3_large_100"
_BATCH_NORM = ("running_mean", "running_var", "weight", "bias")


def weights_in(model_file: bytes) -> dict[str, Tensor]:
    """Returns the weights of an exported network, from which it can be trained further."""
    stored = {weight.name: weight for weight in onnx.load_from_string(model_file).graph.initializer}
    return {
        name.removeprefix("network.backbone.").removesuffix(".float16"): torch.tensor(
            onnx.numpy_helper.to_array(weight)
        ).float()
        for name, weight in stored.items()
    }


def folded_mobilenet(state: Mapping[str, Tensor]) -> nn.Module:
    """Builds the network from these weights, pruned or not. Folding batch normalisation in makes it train faster."""
    network = timm.create_model(ARCHITECTURE, num_classes=2 * AGE_COUNT)
    state = {name: value.to(torch.float32, copy=True) for name, value in state.items()}
    for name, module in list(network.named_modules()):
        if isinstance(module, nn.Conv2d | nn.Linear):
            layer: Any = module
            layer.weight = nn.Parameter(weight := state[f"{name}.weight"])
            layer.bias = nn.Parameter(state.get(f"{name}.bias", torch.zeros(len(weight))))
            if name.endswith("conv_dw"):
                layer.groups = len(weight)
        elif isinstance(module, BatchNormAct2d):
            if f"{name}.weight" in state:
                mean, variance, scale, shift = (state[f"{name}.{key}"] for key in _BATCH_NORM)
                layer.weight, layer.bias = fuse_conv_bn_weights(
                    layer.weight, None, mean, variance, module.eps, scale, shift
                )
            network.set_submodule(name, module.act)
    return network.eval()
