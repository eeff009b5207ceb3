"""A faster backward pass for depthwise convolutions in bfloat16 on a CPU.

PyTorch's own is slow for a stride over 1 or a kernel over 3 wide, which makes a MobileNet slower than in float32.
"""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import conv2d, pad
from torch.nn.grad import conv2d_weight

_WIDEST_FAST = 3


def use_fast_backward(network: nn.Module) -> None:
    """Switches the slow layers in place. Outputs and exports are unchanged, and gradients differ only by rounding."""
    for layer in network.modules():
        if type(layer) is nn.Conv2d and _is_slow_depthwise(layer):
            layer.__class__ = _FastConv2d


def _is_slow_depthwise(layer: nn.Conv2d) -> bool:
    side, stride = layer.kernel_size[0], layer.stride[0]
    shape = (layer.kernel_size, layer.stride, layer.padding, layer.dilation, layer.padding_mode)
    plain = side % 2 and shape == ((side, side), (stride, stride), (side // 2, side // 2), (1, 1), "zeros")
    return bool(plain and layer.weight.shape[:2] == (layer.groups, 1) and (stride > 1 or side > _WIDEST_FAST))


class _FastConv2d(nn.Conv2d):
    def forward(self, input: Tensor) -> Tensor:
        if self.training and torch.is_autocast_enabled("cpu"):
            return _Convolution.apply(input, self.weight, self.bias, self.stride[0])
        return super().forward(input)


class _Convolution(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, input: Tensor, weight: Tensor, bias: Tensor | None, stride: int) -> Tensor:
        output = conv2d(input, weight, bias, stride, weight.shape[2] // 2, groups=len(weight))
        ctx.save_for_backward(input.to(output.dtype), weight.to(output.dtype))  # autocast may have narrowed them
        ctx.stride = stride
        return output

    @staticmethod
    def backward(ctx: Any, grad_output: Tensor) -> tuple[Tensor | None, ...]:
        (input, weight), stride, wanted = ctx.saved_tensors, ctx.stride, ctx.needs_input_grad
        return (
            _grad_input(grad_output, input, weight, stride) if wanted[0] else None,
            _grad_weight(grad_output, input, weight, stride) if wanted[1] else None,
            grad_output.sum((0, 2, 3)) if wanted[2] else None,
            None,
        )


def _grad_input(grad_output: Tensor, input: Tensor, weight: Tensor, stride: int) -> Tensor:
    """Returns the gradient with respect to the input."""
    dilated = grad_output
    if stride > 1:
        dilated = torch.zeros_like(input)
        dilated[:, :, ::stride, ::stride] = grad_output
    return conv2d(dilated, weight.flip(2, 3), padding=weight.shape[2] // 2, groups=len(weight))


def _grad_weight(grad_output: Tensor, input: Tensor, weight: Tensor, stride: int) -> Tensor:
    """Returns the gradient with respect to the weight, computed a few kernel columns at a time."""
    channels, _, side, _ = weight.shape
    padding, strips = side // 2, []
    if side <= _WIDEST_FAST:
        return conv2d_weight(input, weight.shape, grad_output, stride, padding, groups=channels)
    for first in range(0, side, _WIDEST_FAST):
        width = min(_WIDEST_FAST, side - first)
        shifted = pad(input, (padding - first, first + width - 1 - padding, padding, padding))
        strips.append(conv2d_weight(shifted, (channels, 1, side, width), grad_output, stride, groups=channels))
    return torch.cat(strips, 3)
