"""Regressors that are fitted without gradient descent. Each becomes a PyTorch module, so all export in one way."""

from collections.abc import Callable, Iterable, Iterator
from itertools import product

import numpy as np
import torch
from sklearn.ensemble import RandomForestRegressor
from sklearn.svm import SVR
from torch import Tensor, nn

from howold.training.parts import targets
from howold.training.parts.records import HeadOutput

Solver = Callable[[Tensor, Tensor], Iterable[nn.Module]]
"""Takes features [n, width] and values [n, outputs], and yields a fitted regressor for each hyperparameter setting."""

_GAMMAS = (0.03, 0.15)


class Expansion(nn.Module):
    """A weighted sum of basis functions."""

    weights: Tensor
    offset: Tensor

    def __init__(self, basis: nn.Module, weights: Tensor, offset: Tensor) -> None:
        super().__init__()
        self.basis = basis
        self.register_buffer("weights", weights.float())
        self.register_buffer("offset", offset.float())

    def forward(self, features: Tensor) -> Tensor:
        return self.basis(features) @ self.weights + self.offset


class Rbf(nn.Module):
    centres: Tensor

    def __init__(self, centres: Tensor, gamma: float) -> None:
        super().__init__()
        self.register_buffer("centres", centres)
        self.gamma = gamma / centres.shape[1]

    def forward(self, features: Tensor) -> Tensor:
        squares = (features**2).sum(1, keepdim=True) + (self.centres**2).sum(1) - 2 * features @ self.centres.T
        return torch.exp(-self.gamma * squares)


def ridge(basis: nn.Module, features: Tensor, values: Tensor, penalties: Iterable[float]) -> Iterator[Expansion]:
    hidden = basis(features).double()
    centre, mean = hidden.mean(0), values.double().mean(0)
    gram, moments = (hidden - centre).T @ (hidden - centre), (hidden - centre).T @ (values - mean)
    for penalty in penalties:
        weights = torch.linalg.solve(gram + penalty * torch.eye(len(gram)), moments)
        yield Expansion(basis, weights, mean - centre @ weights)


def elm(features: Tensor, values: Tensor) -> Iterator[Expansion]:
    """An extreme learning machine: ridge regression on a fixed random hidden layer."""
    layer = nn.Linear(features.shape[1], 1000).requires_grad_(False)
    nn.init.normal_(layer.weight, std=features.shape[1] ** -0.5)
    return ridge(nn.Sequential(layer, nn.Sigmoid()), features, values, (0.3, 3, 30))


def kernel_elm(features: Tensor, values: Tensor, penalties: Iterable[float] = (0.003, 0.03)) -> Iterator[Expansion]:
    for gamma, penalty in product(_GAMMAS, penalties):
        basis = Rbf(features, gamma)
        factor = torch.linalg.cholesky(basis(features).double() + penalty * torch.eye(len(features)))
        yield Expansion(basis, torch.cholesky_solve((values - values.mean(0)).double(), factor), values.mean(0))


def svr(features: Tensor, values: Tensor, epsilon: float = 1) -> Iterator[Expansion]:
    for gamma in _GAMMAS:
        kernel = Rbf(features, gamma)(features).numpy()
        for cost in (30, 150):
            fit = SVR(kernel="precomputed", C=cost, epsilon=epsilon).fit(kernel, values[:, 0].numpy())
            support = fit.support_ if len(fit.support_) else [0]  # labels that all lie within epsilon need none
            weights = torch.tensor(fit.dual_coef_.T if len(fit.support_) else [[0.0]])
            yield Expansion(Rbf(features[support], gamma), weights, torch.tensor(fit.intercept_))


class _Squares(nn.Module):
    axes: Tensor

    def __init__(self, axes: Tensor) -> None:
        super().__init__()
        self.register_buffer("axes", axes)

    def forward(self, features: Tensor) -> Tensor:
        scores = features @ self.axes
        return torch.cat([scores, scores**2], 1)


def quadratic(features: Tensor, values: Tensor) -> Iterator[Expansion]:
    """Lanitis 2004: linear in the principal scores and in their squares."""
    variances, axes = torch.linalg.eigh(torch.atleast_2d(features.T.cov()))
    for count in (16, 64, 256):
        yield from ridge(_Squares(axes[:, -count:] / variances[-1].sqrt()), features, values, (0.001, 0.1))


class Forest(nn.Module):
    """Every tree's nodes in one table. A leaf leads to itself, so all trees take the same number of steps."""

    roots: Tensor
    feature: Tensor
    threshold: Tensor
    children_: Tensor
    value: Tensor
    _DEPTH = 8

    def __init__(self, features: Tensor, values: Tensor) -> None:
        super().__init__()
        forest = RandomForestRegressor(
            30, max_depth=self._DEPTH, max_features="sqrt", min_samples_leaf=3, random_state=0
        )
        trees = [tree.tree_ for tree in forest.fit(features.numpy(), values[:, 0].numpy()).estimators_]
        roots = np.cumsum([0, *(tree.node_count for tree in trees[:-1])])
        children = [
            root
            + np.where(tree.children_left < 0, np.arange(tree.node_count), [tree.children_left, tree.children_right]).T
            for root, tree in zip(roots, trees, strict=True)
        ]
        tables = {
            "roots": roots,
            "children_": np.concatenate(children).ravel(),
            "feature": np.concatenate([tree.feature for tree in trees]).clip(min=0),
            "threshold": np.concatenate([tree.threshold for tree in trees]).astype(np.float32),
            "value": np.concatenate([tree.value.ravel() for tree in trees]).astype(np.float32),
        }
        for name, table in tables.items():
            self.register_buffer(name, torch.tensor(table))

    def forward(self, features: Tensor) -> Tensor:
        nodes = self.roots + torch.zeros_like(features[:, :1], dtype=torch.long)
        for _ in range(self._DEPTH):
            nodes = self.children_[2 * nodes + (features.gather(1, self.feature[nodes]) > self.threshold[nodes])]
        return self.value[nodes].mean(1, keepdim=True)


def forest(features: Tensor, values: Tensor) -> list[nn.Module]:
    return [Forest(features, values)]


class GaussianProcess(nn.Module):
    """The mean of a kernel ELM whose penalty is the noise, with the variance that the process gives."""

    whitener: Tensor

    def __init__(self, mean: Expansion, features: Tensor, values: Tensor, noise: float) -> None:
        super().__init__()
        factor = torch.linalg.cholesky(mean.basis(features).double() + noise * torch.eye(len(features)))
        self.register_buffer(
            "whitener", torch.linalg.solve_triangular(factor, torch.eye(len(factor)).double(), upper=False).T.float()
        )
        self.mean, self.noise = mean, noise
        self.amplitude = float(((values - mean.offset) * mean.weights).mean())  # its maximum-likelihood value

    def forward(self, features: Tensor) -> HeadOutput:
        unexplained = (1 - ((self.mean.basis(features) @ self.whitener) ** 2).sum(1)).clamp(min=0)
        probabilities = targets.gauss(self.mean(features)[:, 0], (self.amplitude * (unexplained + self.noise)).sqrt())
        return HeadOutput(targets.median(probabilities), probabilities)
