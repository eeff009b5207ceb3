"""Registers the built-in recipes by their import paths, so that listing them does not import PyTorch."""

from typing import NamedTuple

from howold.training.registry import BUILT_IN_MODULE, register_recipe


class _Entry(NamedTuple):
    family: str
    source: str
    summary: str
    backbone: str | None = None
    needs: tuple[str, ...] = ()


C, R, D, K, H = "classification", "regression", "distribution", "ranking", "hybrid"

_BUILT_IN = {
    "default": _Entry(H, "howold", "the bundled model's loss, starting from its last layer; median"),
    "classifier": _Entry(C, "baseline", "a class for each year, cross-entropy; median"),
    "dex": _Entry(C, "Rothe 2015", "an ensemble of classifiers; expected value"),
    "residual-dex": _Entry(C, "Agustsson 2017", "DEX, and a second DEX for its out-of-fold error"),
    "malli": _Entry(
        C, "Malli 2016", "three classifiers on shifted 3-year bins; every age within the spread is a label"
    ),
    "dagher": _Entry(C, "Dagher 2021", "a tree of two-class gates over bands, whose width is tuned"),
    "kjaerran": _Entry(C, "Kjaerran 2021", "five convolutions from scratch; ten bins", "kjaerran"),
    "lu": _Entry(C, "Lu 2022", "fused Gabor features, chosen by atom search and annealing; an SVM on groups", "none"),
    "raman": _Entry(
        C, "Raman 2022", "a gender gate, and a classifier of four groups for each gender", needs=("gender",)
    ),
    "l1": _Entry(R, "baseline", "one output, absolute error"),
    "svr": _Entry(R, "Guo 2008", "support vector regression with an RBF kernel"),
    "gaussian-process": _Entry(R, "Zhang 2010", "a Gaussian process, with its own variance"),
    "quadratic": _Entry(R, "Lanitis 2004", "a quadratic function of principal components"),
    "ranjan": _Entry(R, "Ranjan 2015", "a 3-layer MLP with the Gaussian loss, routed to young, middle or old"),
    "all-in-one": _Entry(
        R, "Ranjan 2017", "age, gender, landmarks and pose at once; from L2 to Gaussian loss", needs=("gender",)
    ),
    "dldl": _Entry(D, "Gao 2017", "Gaussian label distributions, KL divergence; expected value"),
    "huo": _Entry(D, "Huo 2016", "DLDL on the backbone and on a small CNN, averaged"),
    "mean-variance": _Entry(D, "Pan 2018", "cross-entropy, with penalties on the mean's error and the variance"),
    "mean-residue": _Entry(D, "Zhao 2022", "cross-entropy, the mean's error, and the entropy of unlikely ages"),
    "or-cnn": _Entry(K, "Niu 2016", "100 binary classifiers for 'older than k?'"),
    "coral": _Entry(K, "Cao 2020", "OR-CNN with shared weights, so the ranks are consistent"),
    "corn": _Entry(K, "Shi 2023", "OR-CNN with conditional probabilities"),
    "ga-dfl": _Entry(K, "Liu 2017", "three scales, a pair loss on overlapping groups, then a ranker"),
    "odfl": _Entry(K, "Liu 2017", "features ordered by triplets and by age gaps, then a ranker"),
    "odl": _Entry(K, "Liu 2019", "ODFL and its ranker, end to end"),
    "agenet": _Entry(H, "Liu 2015", "a regressor and a label-distribution classifier, averaged"),
    "zhu": _Entry(H, "Zhu 2015", "ten age groups, each with its own SVR and forest"),
    "antipov": _Entry(H, "Antipov 2016", "a general ensemble, and one tuned from it for children"),
    "gurpinar": _Entry(H, "Gurpinar 2016", "eight overlapping groups, each with a kernel-ELM test and regressor"),
    "dldl-v2": _Entry(H, "Gao 2018", "DLDL, and the absolute error of its mean"),
    "thinagenet": _Entry(H, "Gao 2018", "DLDL-v2 on VGG-16 at half width, from scratch", "thinagenet"),
    "tinyagenet": _Entry(H, "Gao 2018", "DLDL-v2 on VGG-16 at quarter width, from scratch", "tinyagenet"),
    "cnn2elm": _Entry(
        H, "Duan 2018", "age, gender and race features; an ELM routes to ELM regressors", needs=("gender", "race")
    ),
    "bridgenet": _Entry(H, "Li 2019", "63 local regressors, weighted by a tree whose neighbours share children"),
    "deng": _Entry(
        H, "Deng 2021", "age, gender and race features; regression and ranking, averaged", needs=("gender", "race")
    ),
}

for _name, _entry in _BUILT_IN.items():
    register_recipe(_name, f"{BUILT_IN_MODULE}:{_name.replace('-', '_')}", **_entry._asdict())
