"""Modules that combine several predictors into one, and the gates that choose among them."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn.functional import one_hot

from howold.training.parts import targets
from howold.training.parts.records import BackboneOutput, HeadOutput

RESIDUAL_OFFSET = 50  # a residual from -50 to 50 is learnt as an age from 0 to 100


def _ages(members: nn.ModuleList, inputs: BackboneOutput) -> Tensor:
    return torch.stack([member(inputs).age for member in members], 1)


class Ensemble(nn.Module):
    def __init__(self, members: Sequence[nn.Module]) -> None:
        super().__init__()
        self.members = nn.ModuleList(members)

    def forward(self, inputs: BackboneOutput) -> HeadOutput:
        return HeadOutput(_ages(self.members, inputs).mean(1))


class Mixture(nn.Module):
    """A mixture of experts. `gate` outputs [batch, experts] weights."""

    def __init__(self, gate: nn.Module, experts: Sequence[nn.Module]) -> None:
        super().__init__()
        self.gate, self.experts = gate, nn.ModuleList(experts)

    def forward(self, inputs: BackboneOutput) -> HeadOutput:
        return HeadOutput((self.gate(inputs) * _ages(self.experts, inputs)).sum(1))


class Residual(nn.Module):
    def __init__(self, first: nn.Module, second: nn.Module) -> None:
        super().__init__()
        self.first, self.second = first, second

    def forward(self, inputs: BackboneOutput) -> HeadOutput:
        return HeadOutput(self.first(inputs).age + self.second(inputs).age - RESIDUAL_OFFSET)


class AgeGate(nn.Module):
    """A hard gate: the group in which a first estimate falls."""

    def __init__(self, estimator: nn.Module, starts: Sequence[int]) -> None:
        super().__init__()
        self.estimator, self.bins = estimator, targets.Bins(starts)

    def forward(self, inputs: BackboneOutput) -> Tensor:
        return self.bins.gather(targets.onehot(self.estimator(inputs).age))


class ArgmaxGate(nn.Module):
    """A hard gate: the class with the highest score."""

    def forward(self, scores: Tensor) -> Tensor:
        return one_hot(scores.argmax(1), scores.shape[1]).float()


class ThresholdGate(nn.Module):
    """A gate that averages the groups whose membership test fires, or all if none does."""

    def forward(self, scores: Tensor) -> Tensor:
        fired = (scores > 0).float()
        fired = fired + (fired.sum(1, keepdim=True) == 0)
        return fired / fired.sum(1, keepdim=True)


class AsAge(nn.Module):
    """Reads a solver's one output as the age."""

    def forward(self, values: Tensor) -> HeadOutput:
        return HeadOutput(values[:, 0])


class AsFeatures(nn.Module):
    """Replaces the backbone's features with the output of `embedder`."""

    def __init__(self, embedder: nn.Module) -> None:
        super().__init__()
        self.embedder = embedder

    def forward(self, inputs: BackboneOutput) -> BackboneOutput:
        return BackboneOutput(self.embedder(inputs), inputs.thumbnail)
