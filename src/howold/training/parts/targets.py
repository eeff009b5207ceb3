"""Encoding ages as training targets, and decoding outputs as ages. Probabilities have the shape [batch, 101]."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from howold.ages import AGE_COUNT

OLDEST = AGE_COUNT - 1
_LEAST_SPREAD = 0.5


def years(like: Tensor) -> Tensor:
    return torch.arange(AGE_COUNT, dtype=torch.float32, device=like.device)


def onehot(age: Tensor) -> Tensor:
    return (years(age) == age.round().clamp(0, OLDEST)[:, None]).float()


def gauss(age: Tensor, spread: Tensor, default_spread: float | Tensor = 2) -> Tensor:
    sigma = torch.where(spread.isnan(), default_spread, spread).clamp(min=_LEAST_SPREAD)
    return (-(((years(age) - age[:, None]) / sigma[:, None]) ** 2) / 2).softmax(1)


def real_spread(age: Tensor) -> Tensor:
    """Returns the target's standard deviation, which is smaller for children."""
    return (0.5 + 0.05 * age).clamp(max=2.5)


def real_tolerance(age: Tensor) -> Tensor:
    """Returns the years of error that count as one unit of loss at that age."""
    return 4 + 0.15 * age


def between(first: Tensor, last: Tensor) -> Tensor:
    """Returns a uniform distribution over the whole years from `first` to `last`."""
    ages = years(first)
    inside = (ages >= first.round().clamp(max=OLDEST)[:, None]) & (ages <= last.round().clamp(min=0)[:, None])
    return inside / inside.sum(1, keepdim=True)


def ordinal(age: Tensor) -> Tensor:
    """Returns [batch, 100]: whether the age is over 0, over 1, and so on."""
    return (age.round()[:, None] > years(age)[:-1]).float()


class Bins(nn.Module):
    """Age groups, given by their first years. Each decodes to its entry in `centres`, or else to its middle."""

    members: Tensor
    centres: Tensor

    def __init__(self, starts: Sequence[int] = range(AGE_COUNT), centres: Sequence[float] | None = None) -> None:
        super().__init__()
        ages = torch.arange(AGE_COUNT)
        members = nn.functional.one_hot(torch.bucketize(ages, torch.tensor(starts), right=True) - 1).float()
        self.register_buffer("members", members)
        self.register_buffer("centres", torch.tensor(centres) if centres else ages.float() @ members / members.sum(0))

    def gather(self, probabilities: Tensor) -> Tensor:
        return probabilities @ self.members

    def spread(self, probabilities: Tensor) -> Tensor:
        return (probabilities / self.members.sum(0)) @ self.members.T


def mean(probabilities: Tensor) -> Tensor:
    return (probabilities * years(probabilities)).sum(1)


def mode(probabilities: Tensor) -> Tensor:
    return probabilities.argmax(1).float()


def median(probabilities: Tensor) -> Tensor:
    """Returns the interpolated median, as `Distribution.age` does."""
    below = probabilities.cumsum(1) - probabilities
    return (((0.5 - below) / probabilities.clamp(min=1e-9)).clamp(0, 1).sum(1) - 0.5).clamp(min=0)


def count(over: Tensor) -> Tensor:
    """Decodes the probabilities of being over each age, by counting those above one half."""
    return (over > 0.5).sum(1).float()
