"""Channel pruning for MobileNetV3: redundant channels are removed, and the next layer is refitted by least squares."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

_STEP = 16  # channels; ONNX Runtime computes them in blocks of 8 or 16
_RIDGE = 1e-4


def prune(blocks: Sequence[Any], outputs: Iterable[Callable[[], Tensor]], share: float) -> None:
    """Removes that share of the blocks' multiply-adds, choosing the channels that change the `outputs` least."""
    inputs, gradients, cells = _observe(blocks, outputs)
    orders, candidates = {}, []
    for block in blocks:
        expand, project = block.conv_pw, block.conv_pwl
        work = cells[expand] * expand.in_channels + cells[project] * project.out_channels  # for each channel
        orders[block], saliencies = _weakest_first(_matrix(project), inputs[project], gradients[project])
        steps = saliencies[: (len(saliencies) - 1) // _STEP * _STEP].reshape(-1, _STEP).sum(1)
        candidates += [(saliency / work, _STEP * work, block) for saliency in np.maximum.accumulate(steps)]
    candidates.sort(key=lambda candidate: candidate[0])
    saved = np.cumsum([work for _, work, _ in candidates])
    taken = [block for _, _, block in candidates[: np.searchsorted(saved, share * saved[-1])]]
    for block in blocks:
        _narrow(block, sorted(orders[block][_STEP * taken.count(block) :]), inputs)


def _observe(blocks: Sequence[Any], outputs: Iterable[Callable[[], Tensor]]) -> tuple[dict[nn.Module, Any], ...]:
    """Returns each layer's second moments of input and output gradient, and its number of output cells."""
    inputs, gradients, cells = (
        defaultdict[nn.Module, Any](int),
        defaultdict[nn.Module, Any](int),
        dict[nn.Module, Any](),
    )

    def moments(maps: Tensor) -> Tensor:
        rows = maps.detach().movedim(1, -1).flatten(0, 2)
        return (rows.T @ rows).double().cpu()

    def watch(layer: nn.Module, given: tuple[Tensor], output: Tensor) -> None:
        cells[layer] = output[0, 0].numel()
        if layer in readers:
            inputs[layer] += moments(torch.cat([given[0], torch.ones_like(given[0][:, :1])], 1)) / cells[layer]
            output.register_hook(lambda gradient: gradients.update({layer: gradients[layer] + moments(gradient)}))

    readers = [layer for block in blocks for layer in _readers(block)]
    hooks = [layer.register_forward_hook(watch) for layer in (*readers, *(block.conv_pw for block in blocks))]
    for forward in outputs:
        forward().sum().backward()
    for hook in hooks:
        hook.remove()
    return {layer: m + _RIDGE * m.diag().mean() * torch.eye(len(m)) for layer, m in inputs.items()}, gradients, cells


def _readers(block: Any) -> list[nn.Conv2d]:
    """Returns the layers that mix the block's wide channels."""
    return [block.conv_pwl, *([block.se.conv_reduce] if hasattr(block.se, "conv_reduce") else [])]


def _matrix(layer: Any) -> Tensor:
    """Returns a 1 x 1 convolution's weights, with its bias as a last column."""
    return torch.cat([layer.weight.flatten(1), layer.bias[:, None]], 1).detach().double().cpu()


def _weakest_first(weights: Tensor, inputs: Tensor, gradients: Tensor) -> tuple[list[int], np.ndarray]:
    """Returns the channels in pruning order, and their saliencies (Optimal Brain Surgeon, Hassibi 1993)."""
    values, vectors = torch.linalg.eigh(gradients)
    weights, inverse = (vectors * values.clamp(min=0).sqrt()).T @ weights, torch.linalg.inv(inputs)
    order, saliencies = list[int](), []
    for _ in range(len(inputs) - 1):
        saliency = (weights.square().sum(0) / inverse.diag())[:-1]
        saliency[order] = torch.inf
        order.append(removed := int(saliency.argmin()))
        saliencies.append(float(saliency[removed]))
        substitutes = inverse[removed] / inverse[removed, removed]
        weights, inverse = weights - weights[:, [removed]] * substitutes, inverse - inverse[:, [removed]] * substitutes
    return order, np.array(saliencies)


def _narrow(block: Any, kept: list[int], inputs: dict[nn.Module, Tensor]) -> None:
    with_bias = [*kept, -1]
    for layer in _readers(block):
        moments = inputs[layer][with_bias]
        refitted = torch.linalg.solve(moments[:, with_bias], moments @ _matrix(layer).T).T.to(layer.weight)
        layer.weight, layer.bias = (
            nn.Parameter(refitted[:, :-1, None, None].clone()),
            nn.Parameter(refitted[:, -1].clone()),
        )
    for layer in filter(None, (block.conv_pw, block.conv_dw, getattr(block.se, "conv_expand", None))):
        layer.weight, layer.bias = nn.Parameter(layer.weight[kept]), nn.Parameter(layer.bias[kept])
    block.conv_dw.groups = len(kept)
