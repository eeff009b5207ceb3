"""Loss functions. Each returns a mean over the batch; `error` is the predicted age minus the label."""

import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits, relu

from howold.training.parts.targets import mean, onehot, years


def cross_entropy(log_probs: Tensor, target: Tensor) -> Tensor:
    return -(target * log_probs).sum(1).mean()


def kl(log_probs: Tensor, target: Tensor) -> Tensor:
    return (torch.xlogy(target, target) - target * log_probs).sum(1).mean()


def l1(error: Tensor) -> Tensor:
    return error.abs().mean()


def l2(error: Tensor) -> Tensor:
    return (error**2 / 2).mean()


def gaussian(error: Tensor, spread: Tensor) -> Tensor:
    """The ε-error itself (Ranjan 2015). Its gradient fades for outliers."""
    return (1 - torch.exp(-((error / spread.nan_to_num(3).clamp(min=0.5)) ** 2) / 2)).mean()


def mean_variance(probabilities: Tensor, age: Tensor) -> Tensor:
    """The mean and variance terms that Pan 2018 adds to the cross-entropy."""
    variance = (probabilities * (years(probabilities) - mean(probabilities)[:, None]) ** 2).sum(1)
    return 0.2 * l2(mean(probabilities) - age) + 0.05 * variance.mean()


def mean_residue(probabilities: Tensor, age: Tensor) -> Tensor:
    """The terms of Zhao 2022: the error of the mean, and the entropy of ages less likely than the true one."""
    residue = probabilities < (probabilities * onehot(age)).sum(1, keepdim=True)
    return (
        0.2 * l2(mean(probabilities) - age)
        - 0.05 * (residue * probabilities * probabilities.clamp(min=1e-12).log()).sum(1).mean()
    )


def ranks(logits: Tensor, over: Tensor) -> Tensor:
    """Binary cross-entropy, summed over the questions "older than k?"."""
    return binary_cross_entropy_with_logits(logits, over, reduction="sum") / len(logits)


def conditional_ranks(logits: Tensor, over: Tensor) -> Tensor:
    """CORN (Shi 2023): classifier k is trained only on faces older than k - 1."""
    asked = torch.cat([torch.ones_like(over[:, :1]), over[:, :-1]], 1)
    return binary_cross_entropy_with_logits(logits, over, asked, reduction="sum") / asked.sum()


def pairs(features: Tensor, together: Tensor, margin: Tensor | float = 1) -> Tensor:
    """Contrastive loss: pulls the pairs marked `together` close, and pushes the others `margin` apart."""
    distance = _distances(features)
    return torch.where(together, distance**2, relu(margin - distance) ** 2).mean()


def triplets(features: Tensor, age: Tensor) -> Tensor:
    """Triplet loss with margin 1 (Liu 2017): of two adjacent rows, the one nearer the anchor in age must be nearer."""
    distance, gap = _distances(features), (age[:, None] - age).abs()
    ordered = gap.roll(1, 1) < gap
    return (relu(1 + distance.roll(1, 1) - distance) * ordered).sum() / ordered.sum().clamp(min=1)


def _distances(features: Tensor) -> Tensor:
    squares = (features**2).sum(1)
    return (squares[:, None] + squares - 2 * features @ features.T).clamp(min=1e-8).sqrt()
