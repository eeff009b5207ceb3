"""Modules that make one guess from several. Each member turns what is seen into a guess."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn.functional import one_hot

from howold.training.parts import targets
from howold.training.parts.records import Guess, Seen

RESIDUAL_OFFSET = 50  # a residual from -50 to 50 is learnt as an age from 0 to 100


def _ages(members: nn.ModuleList, seen: Seen) -> Tensor:
    return torch.stack([member(seen).age for member in members], 1)


class Ensemble(nn.Module):
    def __init__(self, members: Sequence[nn.Module]) -> None:
        super().__init__()
        self.members = nn.ModuleList(members)

    def forward(self, seen: Seen) -> Guess:
        return Guess(_ages(self.members, seen).mean(1))


class Route(nn.Module):
    """`gate` gives [batch, experts] weights."""

    def __init__(self, gate: nn.Module, experts: Sequence[nn.Module]) -> None:
        super().__init__()
        self.gate, self.experts = gate, nn.ModuleList(experts)

    def forward(self, seen: Seen) -> Guess:
        return Guess((self.gate(seen) * _ages(self.experts, seen)).sum(1))


class Residual(nn.Module):
    def __init__(self, first: nn.Module, second: nn.Module) -> None:
        super().__init__()
        self.first, self.second = first, second

    def forward(self, seen: Seen) -> Guess:
        return Guess(self.first(seen).age + self.second(seen).age - RESIDUAL_OFFSET)


class ByAge(nn.Module):
    """A hard gate: the group in which a first estimate falls."""

    def __init__(self, estimator: nn.Module, starts: Sequence[int]) -> None:
        super().__init__()
        self.estimator, self.bins = estimator, targets.Bins(starts)

    def forward(self, seen: Seen) -> Tensor:
        return self.bins.gather(targets.onehot(self.estimator(seen).age))


class Winner(nn.Module):
    """A hard gate: the class with the highest score."""

    def forward(self, scores: Tensor) -> Tensor:
        return one_hot(scores.argmax(1), scores.shape[1]).float()


class Firing(nn.Module):
    """A gate that averages the groups whose membership test fires, or all if none does."""

    def forward(self, scores: Tensor) -> Tensor:
        fired = (scores > 0).float()
        fired = fired + (fired.sum(1, keepdim=True) == 0)
        return fired / fired.sum(1, keepdim=True)


class AsGuess(nn.Module):
    """Reads a solver's one output as the age."""

    def forward(self, values: Tensor) -> Guess:
        return Guess(values[:, 0])


class AsFeatures(nn.Module):
    """Puts what `embedder` makes of a face in place of its features."""

    def __init__(self, embedder: nn.Module) -> None:
        super().__init__()
        self.embedder = embedder

    def forward(self, seen: Seen) -> Seen:
        return Seen(self.embedder(seen), seen.thumbnail)
