"""Heads that reach an age through a tree of gates."""

import torch
from torch import Tensor
from torch.nn.functional import logsigmoid, pad

from howold.ages import AGE_COUNT
from howold.training.parts import losses, targets
from howold.training.parts.heads import Head, Softmax
from howold.training.parts.necks import Neck
from howold.training.parts.records import HeadOutput, Labels

_BRIDGE_PARENTS, _LEAVES, _LEAF_YEARS = (1, 3, 7, 15, 31), 63, 25


class Bridge(Head):
    """BridgeNet (Li 2019): local regressors, weighted by a tree in which neighbours share a child."""

    starts: Tensor

    def __init__(self, neck: Neck) -> None:
        super().__init__(neck, 3 * sum(_BRIDGE_PARENTS) + _LEAVES)
        self.register_buffer("starts", torch.linspace(-_LEAF_YEARS / 2, targets.OLDEST - _LEAF_YEARS / 2, _LEAVES))

    def leaves(self, outputs: Tensor) -> tuple[Tensor, Tensor]:
        """Returns each leaf's weight and its age."""
        *levels, regressors = outputs.split([*(3 * parents for parents in _BRIDGE_PARENTS), _LEAVES], 1)
        weights = torch.ones_like(outputs[:, :1])
        for level in levels:
            left, middle, right = (weights[..., None] * level.unflatten(1, (-1, 3)).softmax(2)).unbind(2)
            shared = pad(left, (0, 1)) + pad(right, (1, 0))
            weights = torch.stack([shared, pad(middle, (0, 1))], 2).flatten(1)[:, :-1]
        return weights, self.starts + _LEAF_YEARS * regressors.sigmoid()

    def decode(self, outputs: Tensor) -> HeadOutput:
        weights, ages = self.leaves(outputs)
        return HeadOutput((weights * ages).sum(1))

    def output_loss(self, outputs: Tensor, labels: Labels, progress: float) -> Tensor:
        (weights, ages), age = self.leaves(outputs), labels.age.clamp(max=targets.OLDEST)[:, None]
        holds = ((self.starts <= age) & (age <= self.starts + _LEAF_YEARS)).float()
        gating = losses.kl(weights.clamp(min=1e-12).log(), holds / holds.sum(1, keepdim=True))
        return (holds * ((ages - age) / targets.OLDEST) ** 2).sum(1).mean() + 0.001 * gating  # ages on a scale of 1


class BinaryTree(Softmax):
    """Dagher 2021: a binary tree of gates over age bands. A band's probability is the product along its path."""

    younger: Tensor
    older: Tensor

    def __init__(self, neck: Neck, band_years: int) -> None:
        bins = targets.Bins(range(0, AGE_COUNT, band_years))
        super().__init__(neck, lambda labels: targets.onehot(labels.age), "mean", bins=bins)
        count = len(bins.centres)
        younger, older, spans = torch.zeros(count, count), torch.zeros(count, count), [(0, count)]
        for gate, (first, end) in enumerate(spans):
            middle = (first + end) // 2
            younger[gate, first:middle], older[gate, middle:end] = 1, 1
            spans += [span for span in ((first, middle), (middle, end)) if span[1] - span[0] > 1]
        self.register_buffer("younger", younger)
        self.register_buffer("older", older)

    def log_probs(self, outputs: Tensor) -> Tensor:
        return logsigmoid(-outputs) @ self.younger + logsigmoid(outputs) @ self.older
