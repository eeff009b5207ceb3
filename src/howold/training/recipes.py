"""The built-in recipes, which `catalogue.py` registers. Each takes a `Trainer` and returns a fitted module."""

from collections.abc import Callable, Sequence
from copy import deepcopy
from dataclasses import replace
from functools import partial
from itertools import pairwise

import numpy as np
import torch
from sklearn.svm import LinearSVC
from torch import Tensor, nn

from howold.training.parts import heads, losses, solvers, targets
from howold.training.parts.compositions import (
    RESIDUAL_OFFSET,
    AgeGate,
    ArgmaxGate,
    AsAge,
    AsFeatures,
    Ensemble,
    Mixture,
    Residual,
    ThresholdGate,
)
from howold.training.parts.gabor import Gabor, Mask, atom_search
from howold.training.parts.heads import Head, Scalar, Softmax
from howold.training.parts.necks import Concat, Neck, SmallCnn
from howold.training.parts.records import Labels
from howold.training.parts.targets import Bins
from howold.training.parts.trees import BinaryTree, Bridge
from howold.training.registry import RecipeFunction
from howold.training.trainer import Trainer

_DECADES = range(0, 100, 10)
_OVERLAP = 7  # an expert also learns the years beside its group, where a gate's mistakes come from


def _onehot(labels: Labels) -> Tensor:
    return targets.onehot(labels.age)


def _gauss(labels: Labels) -> Tensor:
    return targets.gauss(labels.age, labels.spread)


def _within_spread(labels: Labels) -> Tensor:
    return targets.between(labels.age - labels.spread.nan_to_num(0), labels.age + labels.spread.nan_to_num(0))


def _l1(age: Tensor, labels: Labels, progress: float) -> Tensor:
    return losses.l1(age - labels.age)


def _l2(age: Tensor, labels: Labels, progress: float) -> Tensor:
    return losses.l2((age - labels.age) / 10)


def _gaussian(age: Tensor, labels: Labels, progress: float) -> Tensor:
    """The Gaussian loss. It starts five times as wide, or a new head would get no gradient at extreme ages."""
    return losses.gaussian((age - labels.age) / max(5 - 8 * progress, 1), labels.spread)


def l2_to_gaussian(age: Tensor, labels: Labels, progress: float) -> Tensor:
    return (1 - progress) * _l2(age, labels, progress) + progress * losses.gaussian(age - labels.age, labels.spread)


def _overlapping_groups(features: Tensor, age: Tensor) -> Tensor:
    """Groups of six years that start every three: a pair is together if any group holds both."""
    return losses.pairs(features, ((age // 3)[:, None] - age // 3).abs() <= 1)


def _ordered(features: Tensor, age: Tensor) -> Tensor:
    gap = (age[:, None] - age).abs()
    return losses.triplets(features, age) + losses.pairs(features, gap < 1, gap / 5)


def _single_head(make: Callable[[Neck], Head]) -> Callable[[Trainer], Head]:
    return lambda trainer: trainer.fit(make(trainer.neck()))


def _solved(solver: solvers.Solver) -> RecipeFunction:
    return lambda trainer: trainer.solve(solver).append(AsAge())


def _ensemble(*recipes: RecipeFunction) -> RecipeFunction:
    return lambda trainer: Ensemble([recipe(trainer) for recipe in recipes])


def _repeated(recipe: RecipeFunction) -> Callable[[Trainer], Ensemble]:
    return lambda trainer: Ensemble([recipe(trainer) for _ in range(trainer.config.members)])


def _experts(trainer: Trainer, starts: Sequence[int], recipe: RecipeFunction) -> list[nn.Module]:
    return [recipe(trainer.in_age_range(first - _OVERLAP, end + _OVERLAP)) for first, end in pairwise([*starts, 200])]


def _on_embedding(embedder: nn.Module, trainer: Trainer, recipe: RecipeFunction) -> nn.Module:
    return nn.Sequential(AsFeatures(embedder), recipe(trainer.with_embedding(embedder)))


def _groups(trainer: Trainer, starts: Sequence[int]) -> Tensor:
    return Bins(starts).gather(targets.onehot(trainer.labels.age))


_dex = _single_head(partial(Softmax, target=_onehot, decoder="mean"))
_dldl_head = partial(Softmax, target=_gauss, decoder="mean", loss=losses.kl)
_label_distribution = _single_head(partial(Softmax, target=_gauss, decoder="mean"))


def default(trainer: Trainer) -> nn.Module:
    def target(labels: Labels) -> Tensor:
        return targets.gauss(labels.age, labels.spread / 2, targets.real_spread(labels.age))

    def relative_error(probabilities: Tensor, age: Tensor) -> Tensor:
        return losses.l1((targets.mean(probabilities) - age) / targets.real_tolerance(age))

    backbone = trainer.state.backbone
    head = Softmax(
        Neck(backbone.width) if backbone.age_layer else trainer.neck(), target, "median", extra_loss=relative_error
    )
    if backbone.age_layer:
        head.last.load_state_dict(backbone.age_layer[trainer.state.target])
    return trainer.fit(head)


def residual_dex(trainer: Trainer) -> nn.Module:
    first, estimates = _dex(trainer), trainer.labels.age.clone()
    estimates[trainer.val] = trainer.predict_ages(first, trainer.val)
    for fold in range(3):  # errors on training faces would be too small
        out = torch.arange(len(trainer.train)) % 3 == fold
        estimates[trainer.train[out]] = trainer.predict_ages(
            _dex(replace(trainer, train=trainer.train[~out])), trainer.train[out]
        )
    residuals = trainer.labels._replace(
        age=trainer.labels.age - estimates + RESIDUAL_OFFSET, band=trainer.labels.band * np.nan
    )
    return Residual(first, _dex(replace(trainer, labels=residuals, pretrain=())))


def malli(trainer: Trainer) -> nn.Module:
    shifted = [Bins(sorted({0, *range(shift, 101, 3)})) for shift in range(3)]
    return Ensemble([trainer.fit(Softmax(trainer.neck(), _within_spread, "mean", bins=bins)) for bins in shifted])


def dagher(trainer: Trainer) -> nn.Module:
    _tune_and_freeze(trainer)
    return trainer.best(trainer.fit(BinaryTree(trainer.neck(), years)) for years in (3, 5, 10))


def kjaerran(trainer: Trainer) -> nn.Module:
    return trainer.fit(Softmax(trainer.neck(), _onehot, "mean", bins=kjaerran_bins()))


def kjaerran_bins() -> Bins:
    return Bins([0, 3, 7, 13, 18, 23, 27, 34, 45, 60], [1, 4.5, 9.5, 15, 20, 24.5, 30, 39, 52, 75])


def lu(trainer: Trainer) -> nn.Module:
    def select_and_classify(trainer: Trainer) -> nn.Module:
        neck, rows = trainer.standardised(), trainer.solver_rows()
        features, groups = neck(trainer.inputs(rows)).cpu(), _groups(trainer, [0, 4, 8, 14, 23, 35, 46, 57])[rows]
        groups, ages = groups[:, groups.any(0)], trainer.labels.age[rows]
        inner = torch.arange(len(rows)) % 3 > 0
        gram, moments = features[inner].T @ features[inner], features[inner].T @ (groups - groups.mean(0))[inner]

        def error(mask: Mask) -> float:
            """Returns the error of a least-squares SVM, which is cheap enough to fit for over a hundred masks."""
            kept = torch.from_numpy(mask)
            weights = torch.linalg.solve(gram[kept][:, kept] + len(rows) * torch.eye(int(kept.sum())), moments[kept])
            scores = features[~inner][:, kept] @ weights + groups.mean(0)
            return float((scores.argmax(1) != groups[~inner].argmax(1)).float().mean())

        mask, _ = atom_search(error, neck.width, np.random.default_rng(trainer.config.seed))
        classes, centres = nn.Linear(neck.width, groups.shape[1]), nn.Linear(groups.shape[1], 1, bias=False)
        classes.weight.data.zero_()
        for number, members in enumerate(groups.T if groups.shape[1] > 1 else []):
            svm = LinearSVC(C=3e-4, intercept_scaling=30, random_state=0).fit(
                features[:, mask].numpy(), members.numpy()
            )
            classes.weight.data[number, torch.from_numpy(mask)] = torch.tensor(svm.coef_[0]).float()
            classes.bias.data[number] = svm.intercept_[0]
        centres.weight.data[0] = ages @ groups / groups.sum(0)
        return nn.Sequential(neck, classes, ArgmaxGate(), centres, AsAge())

    return _on_embedding(Gabor(), trainer, select_and_classify)


def _attribute(trainer: Trainer, name: str) -> Head:
    labelled = trainer.with_attribute(name)
    return labelled.fit(heads.Attribute(labelled.neck(), name, trainer.class_count(name)))


def raman(trainer: Trainer) -> nn.Module:
    def group_classifier(trainer: Trainer) -> nn.Module:
        groups, ages = _groups(trainer, starts := [0, 13, 20, 60])[trainer.train], trainer.labels.age[trainer.train]
        centres = ((ages @ groups + Bins(starts).centres) / (groups.sum(0) + 1)).tolist()
        return trainer.fit(Softmax(trainer.neck(), _onehot, "mean", bins=Bins(starts, centres)))

    _tune_and_freeze(trainer)
    gender = _attribute(trainer, "gender")
    gate = nn.Sequential(gender.neck, gender.last, ArgmaxGate())
    chosen = torch.cat(list(trainer.predict(gate, torch.arange(len(trainer.labels.age))))).cpu()
    return Mixture(gate, [group_classifier(trainer.nearest(1 - mine)) for mine in chosen.T])


def _tune_and_freeze(trainer: Trainer) -> None:
    """Fine-tunes the backbone on age and freezes it, for a recipe whose own first fit must not change it."""
    if trainer.state.may_tune:
        _dex(trainer)


def gaussian_process(trainer: Trainer, noise: float = 0.02) -> nn.Module:
    neck, mean = trainer.solve(partial(solvers.kernel_elm, penalties=[noise])).cpu()
    assert isinstance(mean, solvers.Expansion)
    centres = mean.basis.get_buffer("centres")
    return nn.Sequential(
        neck, solvers.GaussianProcess(mean, centres, trainer.labels.age[trainer.solver_rows(), None], noise)
    )


def ranjan(trainer: Trainer) -> nn.Module:
    def mlp(trainer: Trainer) -> nn.Module:
        return trainer.fit(Scalar(trainer.neck(depth=2), _gaussian))

    trainer.state.may_tune = False  # its features are frozen
    return Mixture(AgeGate(mlp(trainer), [0, 20, 50]), _experts(trainer, [0, 20, 50], mlp))


def all_in_one(trainer: Trainer) -> nn.Module:
    head = heads.Multitask(trainer.neck(), l2_to_gaussian, trainer.class_count("gender"))
    return replace(trainer, train=torch.cat([trainer.train, trainer.auxiliary])).fit(head)


def _embed_and_rank(trainer: Trainer, neck: Neck, loss: heads.FeatureLoss) -> nn.Module:
    embedding = trainer.fit(heads.Embedding(neck, loss))
    return _on_embedding(nn.Sequential(embedding.neck, embedding.last), trainer, or_cnn)


def zhu(trainer: Trainer) -> nn.Module:
    groups = trainer.fit(Softmax(trainer.neck(), _onehot, "mode", bins=Bins(_DECADES)))
    local = _ensemble(_solved(solvers.svr), _solved(solvers.forest))
    return Mixture(AgeGate(groups, _DECADES), _experts(trainer, _DECADES, local))


def antipov(trainer: Trainer) -> nn.Module:
    general, children = _repeated(_label_distribution)(trainer), []
    for member in general.members:
        child = Softmax(deepcopy(member.neck), _onehot, "mean", oldest=12)  # type: ignore[arg-type]
        child.load_state_dict(member.state_dict())
        children.append(trainer.in_age_range(0, 12).fit(child, rate_factor=0.25))
    return Mixture(AgeGate(general, [0, 13]), [Ensemble(children), general])


def gurpinar(trainer: Trainer) -> nn.Module:
    groups = [(0, 15), (10, 25), (15, 30), (20, 35), (25, 40), (30, 50), (40, 60), (50, 120)]
    age = trainer.labels.age
    members = torch.stack([torch.where((first <= age) & (age <= last), 1.0, -1.0) for first, last in groups], 1)
    gate = trainer.solve(solvers.kernel_elm, members).append(ThresholdGate())
    return Mixture(gate, [_solved(solvers.kernel_elm)(trainer.in_age_range(*group)) for group in groups])


def _three_subnets(trainer: Trainer) -> Concat:
    return Concat(_dex(trainer).neck, _attribute(trainer, "gender").neck, _attribute(trainer, "race").neck)


def cnn2elm(trainer: Trainer) -> nn.Module:
    def elms(trainer: Trainer, starts: Sequence[int] = (0, 13, 25, 40, 60)) -> nn.Module:
        gate = trainer.solve(solvers.elm, _groups(trainer, starts)).append(ArgmaxGate())
        return Mixture(gate, _experts(trainer, starts, _solved(solvers.elm)))

    return _on_embedding(_three_subnets(trainer), trainer, elms)


def huo(trainer: Trainer) -> nn.Module:
    return Ensemble([dldl(trainer), trainer.fit(_dldl_head(SmallCnn()))])


def ga_dfl(trainer: Trainer) -> nn.Module:
    return _embed_and_rank(trainer, Concat(trainer.neck(), SmallCnn(), SmallCnn(2)), _overlapping_groups)


def odfl(trainer: Trainer) -> nn.Module:
    return _embed_and_rank(trainer, trainer.neck(), _ordered)


def deng(trainer: Trainer) -> nn.Module:
    return _on_embedding(_three_subnets(trainer), trainer, _single_head(heads.RegressionRanking))


classifier = _single_head(partial(Softmax, target=_onehot, decoder="median"))
dex = _repeated(_dex)
l1 = _single_head(partial(Scalar, loss=_l1))
svr = _solved(solvers.svr)
quadratic = _solved(solvers.quadratic)
dldl = _single_head(_dldl_head)
dldl_v2 = thinagenet = tinyagenet = _single_head(
    partial(_dldl_head, extra_loss=lambda p, age: losses.l1(targets.mean(p) - age))
)
mean_variance = _single_head(partial(Softmax, target=_onehot, decoder="mean", extra_loss=losses.mean_variance))
mean_residue = _single_head(partial(Softmax, target=_onehot, decoder="mean", extra_loss=losses.mean_residue))
or_cnn = _single_head(heads.Ordinal)
coral = _single_head(heads.Coral)
corn = _single_head(heads.Corn)
odl = _single_head(partial(heads.Ordinal, feature_loss=_ordered))
agenet = _ensemble(_single_head(partial(Scalar, loss=_l2, sigmoid=True)), _label_distribution)
bridgenet = _single_head(Bridge)
