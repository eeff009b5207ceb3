"""Narrowing MobileNetV3's blocks: channels that others can stand in for go, and least squares mends the gap."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

_STEP = 16  # channels; ONNX Runtime computes them in blocks of 8 or 16
_RIDGE = 1e-4


def prune(blocks: Sequence[Any], outcomes: Iterable[Callable[[], Tensor]], share: float) -> None:
    """Takes that share of the work out of the `blocks`, where it changes the network's `outcomes` least."""
    inputs, slopes, cells = _observe(blocks, outcomes)
    orders, offers = {}, []
    for block in blocks:
        expand, project = block.conv_pw, block.conv_pwl
        work = cells[expand] * expand.in_channels + cells[project] * project.out_channels  # for each channel
        orders[block], harms = _weakest_first(_matrix(project), inputs[project], slopes[project])
        steps = harms[: (len(harms) - 1) // _STEP * _STEP].reshape(-1, _STEP).sum(1)
        offers += [(harm / work, _STEP * work, block) for harm in np.maximum.accumulate(steps)]
    offers.sort(key=lambda offer: offer[0])
    saved = np.cumsum([work for _, work, _ in offers])
    taken = [block for _, _, block in offers[: np.searchsorted(saved, share * saved[-1])]]
    for block in blocks:
        _narrow(block, sorted(orders[block][_STEP * taken.count(block) :]), inputs)


def _observe(blocks: Sequence[Any], outcomes: Iterable[Callable[[], Tensor]]) -> tuple[dict[nn.Module, Any], ...]:
    """For each layer: the second moments of its input and of the slopes at its output, and its count of cells."""
    inputs, slopes, cells = defaultdict[nn.Module, Any](int), defaultdict[nn.Module, Any](int), dict[nn.Module, Any]()

    def moments(maps: Tensor) -> Tensor:
        rows = maps.detach().movedim(1, -1).flatten(0, 2)
        return (rows.T @ rows).double().cpu()

    def watch(layer: nn.Module, given: tuple[Tensor], output: Tensor) -> None:
        cells[layer] = output[0, 0].numel()
        if layer in readers:
            inputs[layer] += moments(torch.cat([given[0], torch.ones_like(given[0][:, :1])], 1)) / cells[layer]
            output.register_hook(lambda slope: slopes.update({layer: slopes[layer] + moments(slope)}))

    readers = [layer for block in blocks for layer in _readers(block)]
    hooks = [layer.register_forward_hook(watch) for layer in (*readers, *(block.conv_pw for block in blocks))]
    for outcome in outcomes:
        outcome().sum().backward()
    for hook in hooks:
        hook.remove()
    return {layer: m + _RIDGE * m.diag().mean() * torch.eye(len(m)) for layer, m in inputs.items()}, slopes, cells


def _readers(block: Any) -> list[nn.Conv2d]:
    """The layers that mix the block's wide channels."""
    return [block.conv_pwl, *([block.se.conv_reduce] if hasattr(block.se, "conv_reduce") else [])]


def _matrix(layer: Any) -> Tensor:
    """A 1 x 1 convolution's weights, with its bias as a last column."""
    return torch.cat([layer.weight.flatten(1), layer.bias[:, None]], 1).detach().double().cpu()


def _weakest_first(weights: Tensor, inputs: Tensor, slopes: Tensor) -> tuple[list[int], np.ndarray]:
    """The channels in order of going, and the harm of each. Optimal Brain Surgeon (Hassibi 1993), by channel."""
    values, vectors = torch.linalg.eigh(slopes)
    weights, inverse = (vectors * values.clamp(min=0).sqrt()).T @ weights, torch.linalg.inv(inputs)
    order, harms = list[int](), []
    for _ in range(len(inputs) - 1):
        harm = (weights.square().sum(0) / inverse.diag())[:-1]
        harm[order] = torch.inf
        order.append(gone := int(harm.argmin()))
        harms.append(float(harm[gone]))
        stand_ins = inverse[gone] / inverse[gone, gone]
        weights, inverse = weights - weights[:, [gone]] * stand_ins, inverse - inverse[:, [gone]] * stand_ins
    return order, np.array(harms)


def _narrow(block: Any, kept: list[int], inputs: dict[nn.Module, Tensor]) -> None:
    with_bias = [*kept, -1]
    for layer in _readers(block):
        moments = inputs[layer][with_bias]
        mended = torch.linalg.solve(moments[:, with_bias], moments @ _matrix(layer).T).T.to(layer.weight)
        layer.weight, layer.bias = nn.Parameter(mended[:, :-1, None, None].clone()), nn.Parameter(mended[:, -1].clone())
    for layer in filter(None, (block.conv_pw, block.conv_dw, getattr(block.se, "conv_expand", None))):
        layer.weight, layer.bias = nn.Parameter(layer.weight[kept]), nn.Parameter(layer.bias[kept])
    block.conv_dw.groups = len(kept)
