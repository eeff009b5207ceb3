"""Each gives a mean over the batch. `logs` are logarithms of chances, and `error` is estimate less label."""

import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits, relu

from howold.training.parts.targets import mean, onehot, years


def cross_entropy(logs: Tensor, target: Tensor) -> Tensor:
    return -(target * logs).sum(1).mean()


def kl(logs: Tensor, target: Tensor) -> Tensor:
    return (torch.xlogy(target, target) - target * logs).sum(1).mean()


def l1(error: Tensor) -> Tensor:
    return error.abs().mean()


def l2(error: Tensor) -> Tensor:
    return (error**2 / 2).mean()


def gaussian(error: Tensor, spread: Tensor) -> Tensor:
    """The ε-error itself (Ranjan 2015). Its gradient fades for outliers."""
    return (1 - torch.exp(-((error / spread.nan_to_num(3).clamp(min=0.5)) ** 2) / 2)).mean()


def mean_variance(chances: Tensor, age: Tensor) -> Tensor:
    """What Pan 2018 adds to the cross-entropy."""
    variance = (chances * (years(chances) - mean(chances)[:, None]) ** 2).sum(1)
    return 0.2 * l2(mean(chances) - age) + 0.05 * variance.mean()


def mean_residue(chances: Tensor, age: Tensor) -> Tensor:
    """What Zhao 2022 adds: the entropy of the ages that are less likely than the true one."""
    residue = chances < (chances * onehot(age)).sum(1, keepdim=True)
    return 0.2 * l2(mean(chances) - age) - 0.05 * (residue * chances * chances.clamp(min=1e-12).log()).sum(1).mean()


def ranks(logits: Tensor, over: Tensor) -> Tensor:
    """Binary cross-entropy, summed over the questions "older than k?"."""
    return binary_cross_entropy_with_logits(logits, over, reduction="sum") / len(logits)


def conditional_ranks(logits: Tensor, over: Tensor) -> Tensor:
    """CORN (Shi 2023): question k is put only to those who passed the one before."""
    asked = torch.cat([torch.ones_like(over[:, :1]), over[:, :-1]], 1)
    return binary_cross_entropy_with_logits(logits, over, asked, reduction="sum") / asked.sum()


def pairs(features: Tensor, together: Tensor, margin: Tensor | float = 1) -> Tensor:
    """Draws the pairs that are `together` to one point, and pushes the others `margin` apart."""
    distance = _distances(features)
    return torch.where(together, distance**2, relu(margin - distance) ** 2).mean()


def triplets(features: Tensor, age: Tensor) -> Tensor:
    """Of two others, the nearer in age is to be nearer by 1 (Liu 2017). Each k is paired with its neighbour j."""
    distance, gap = _distances(features), (age[:, None] - age).abs()
    ordered = gap.roll(1, 1) < gap
    return (relu(1 + distance.roll(1, 1) - distance) * ordered).sum() / ordered.sum().clamp(min=1)


def _distances(features: Tensor) -> Tensor:
    squares = (features**2).sum(1)
    return (squares[:, None] + squares - 2 * features @ features.T).clamp(min=1e-8).sqrt()
