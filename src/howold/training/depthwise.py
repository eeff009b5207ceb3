"""The gradients of a depthwise convolution, from the kernels that PyTorch runs fast on a CPU in bfloat16.

Its own take a general path for a stride over 1 or a width over 3, which makes a MobileNet slower than in float32.
"""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import conv2d, pad
from torch.nn.grad import conv2d_weight

_WIDEST_FAST = 3


def quicken(network: nn.Module) -> None:
    """Changes no answer and no export, and gradients only by rounding."""
    for layer in network.modules():
        if type(layer) is nn.Conv2d and _is_slow_depthwise(layer):
            layer.__class__ = _Layer


def _is_slow_depthwise(layer: nn.Conv2d) -> bool:
    side, stride = layer.kernel_size[0], layer.stride[0]
    shape = (layer.kernel_size, layer.stride, layer.padding, layer.dilation, layer.padding_mode)
    plain = side % 2 and shape == ((side, side), (stride, stride), (side // 2, side // 2), (1, 1), "zeros")
    return bool(plain and layer.weight.shape[:2] == (layer.groups, 1) and (stride > 1 or side > _WIDEST_FAST))


class _Layer(nn.Conv2d):
    def forward(self, input: Tensor) -> Tensor:
        if self.training and torch.is_autocast_enabled("cpu"):
            return _Convolution.apply(input, self.weight, self.bias, self.stride[0])
        return super().forward(input)


class _Convolution(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, maps: Tensor, weight: Tensor, bias: Tensor | None, stride: int) -> Tensor:
        output = conv2d(maps, weight, bias, stride, weight.shape[2] // 2, groups=len(weight))
        context.save_for_backward(maps.to(output.dtype), weight.to(output.dtype))  # autocast may have narrowed them
        context.stride = stride
        return output

    @staticmethod
    def backward(context: Any, slopes: Tensor) -> tuple[Tensor | None, ...]:
        (maps, weight), stride, wanted = context.saved_tensors, context.stride, context.needs_input_grad
        return (
            _for_maps(slopes, maps, weight, stride) if wanted[0] else None,
            _for_weight(slopes, maps, weight, stride) if wanted[1] else None,
            slopes.sum((0, 2, 3)) if wanted[2] else None,
            None,
        )


def _for_maps(slopes: Tensor, maps: Tensor, weight: Tensor, stride: int) -> Tensor:
    """The slopes, spread over the cells that they came from, under the mirrored kernel."""
    spread = slopes
    if stride > 1:
        spread = torch.zeros_like(maps)
        spread[:, :, ::stride, ::stride] = slopes
    return conv2d(spread, weight.flip(2, 3), padding=weight.shape[2] // 2, groups=len(weight))


def _for_weight(slopes: Tensor, maps: Tensor, weight: Tensor, stride: int) -> Tensor:
    """A few of the kernel's columns at a time."""
    channels, _, side, _ = weight.shape
    reach, strips = side // 2, []
    if side <= _WIDEST_FAST:
        return conv2d_weight(maps, weight.shape, slopes, stride, reach, groups=channels)
    for first in range(0, side, _WIDEST_FAST):
        width = min(_WIDEST_FAST, side - first)
        shifted = pad(maps, (reach - first, first + width - 1 - reach, reach, reach))
        strips.append(conv2d_weight(shifted, (channels, 1, side, width), slopes, stride, groups=channels))
    return torch.cat(strips, 3)
