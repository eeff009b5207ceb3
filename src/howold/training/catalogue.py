"""Every recipe's name and needs. `recipes.py` builds them; this file imports no PyTorch."""

from typing import NamedTuple


class Listing(NamedTuple):
    family: str
    source: str
    summary: str
    backbone: str | None = None
    """The network that the method itself defines."""
    needs: tuple[str, ...] = ()


C, R, D, K, H = "classification", "regression", "distribution", "ranking", "hybrid"

DEFAULT_METHOD = "default"
METHODS = {
    "default": Listing(H, "howold", "the bundled model's own loss, from its own last layer; median"),
    "classifier": Listing(C, "baseline", "a class for each year, cross-entropy; median"),
    "dex": Listing(C, "Rothe 2015", "an ensemble of classifiers; expected value"),
    "residual-dex": Listing(C, "Agustsson 2017", "DEX, and a second DEX for its out-of-fold error"),
    "malli": Listing(
        C, "Malli 2016", "three classifiers on shifted 3-year bins; every age within the spread is a label"
    ),
    "dagher": Listing(C, "Dagher 2021", "a tree of two-class gates over bands, whose width is tuned"),
    "kjaerran": Listing(C, "Kjaerran 2021", "five convolutions from scratch; ten bins", "kjaerran"),
    "lu": Listing(C, "Lu 2022", "fused Gabor features, chosen by atom search and annealing; an SVM on groups", "none"),
    "raman": Listing(
        C, "Raman 2022", "a gender gate, and a classifier of four groups for each gender", needs=("gender",)
    ),
    "l1": Listing(R, "baseline", "one output, absolute error"),
    "svr": Listing(R, "Guo 2008", "support vector regression with an RBF kernel"),
    "gaussian-process": Listing(R, "Zhang 2010", "a Gaussian process, with its own variance"),
    "quadratic": Listing(R, "Lanitis 2004", "a quadratic function of principal components"),
    "ranjan": Listing(R, "Ranjan 2015", "a 3-layer MLP with the Gaussian loss, routed to young, middle or old"),
    "all-in-one": Listing(
        R, "Ranjan 2017", "age, gender, landmarks and pose at once; from L2 to Gaussian loss", needs=("gender",)
    ),
    "dldl": Listing(D, "Gao 2017", "Gaussian label distributions, KL divergence; expected value"),
    "huo": Listing(D, "Huo 2016", "DLDL on the backbone and on a small CNN, averaged"),
    "mean-variance": Listing(D, "Pan 2018", "cross-entropy, with penalties on the mean's error and the variance"),
    "mean-residue": Listing(D, "Zhao 2022", "cross-entropy, the mean's error, and the entropy of unlikely ages"),
    "or-cnn": Listing(K, "Niu 2016", "a hundred questions, 'older than k?'"),
    "coral": Listing(K, "Cao 2020", "the same with shared weights, so the ranks are consistent"),
    "corn": Listing(K, "Shi 2023", "the same with conditional chances"),
    "ga-dfl": Listing(K, "Liu 2017", "three scales, a pair loss on overlapping groups, then a ranker"),
    "odfl": Listing(K, "Liu 2017", "features ordered by triplets and by age gaps, then a ranker"),
    "odl": Listing(K, "Liu 2019", "ODFL and its ranker, end to end"),
    "agenet": Listing(H, "Liu 2015", "a regressor and a label-distribution classifier, averaged"),
    "zhu": Listing(H, "Zhu 2015", "ten age groups, each with its own SVR and forest"),
    "antipov": Listing(H, "Antipov 2016", "a general ensemble, and one tuned from it for children"),
    "gurpinar": Listing(H, "Gurpinar 2016", "eight overlapping groups, each with a kernel-ELM test and regressor"),
    "dldl-v2": Listing(H, "Gao 2018", "DLDL, and the absolute error of its mean"),
    "thinagenet": Listing(H, "Gao 2018", "DLDL-v2 on VGG-16 at half width, from scratch", "thinagenet"),
    "tinyagenet": Listing(H, "Gao 2018", "the same at quarter width", "tinyagenet"),
    "cnn2elm": Listing(
        H, "Duan 2018", "age, gender and race features; an ELM routes to ELM regressors", needs=("gender", "race")
    ),
    "bridgenet": Listing(H, "Li 2019", "63 local regressors, weighted by a tree whose neighbours share children"),
    "deng": Listing(
        H, "Deng 2021", "age, gender and race features; regression and ranking, averaged", needs=("gender", "race")
    ),
}
LORA = "lora"
