"""Every metric is a function of means over pictures, so a bootstrap draw costs one matrix product."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float64]
Means = Mapping[str, Array]

LEGAL_AGE, CHALLENGE_AGE = 18, 25
SMALLEST_SPREAD = 0.162  # where a crowd was unanimous, ε would otherwise divide by zero


@dataclass(frozen=True)
class Pairs:
    """Labels and answers side by side, with NaN where either is unknown."""

    truth: Array
    age: Array
    low: Array
    high: Array
    true_band: Array
    band: Array
    is_minor: Array
    apparent_error: Array
    spread: Array


def terms(pairs: Pairs) -> dict[str, Array]:
    """Returns each picture's contribution to each mean, or NaN where it does not count."""
    error = pairs.age - pairs.truth
    truth, age = pairs.truth + 0 * error, pairs.age + 0 * error
    bands_off = abs(pairs.band - pairs.true_band)
    passed = _indicator(pairs.age >= CHALLENGE_AGE, pairs.age)
    return {
        "error": error,
        "absolute": abs(error),
        "squared": error**2,
        "relative": abs(error) / np.where(truth > 0, truth, np.nan),
        "truth": truth,
        "truth_squared": truth**2,
        "age": age,
        "age_squared": age**2,
        "product": truth * age,
        "within_5": within(error, 5),
        "epsilon": 1 - np.exp(-(pairs.apparent_error**2) / (2 * np.maximum(pairs.spread, SMALLEST_SPREAD) ** 2)),
        "exact": _indicator(bands_off == 0, bands_off),
        "one_off": _indicator(bands_off <= 1, bands_off),
        "covered": _indicator((pairs.low <= truth) & (truth <= pairs.high), truth + pairs.low + pairs.high),
        "width": pairs.high - pairs.low + 0 * error,
        "minor_passed": np.where(pairs.is_minor == 1, passed, np.nan),
        "adult_challenged": np.where(pairs.is_minor == 0, 1 - passed, np.nan),
    }


def within(error: Array, years: float) -> Array:
    return _indicator(abs(error) <= years + 1e-9, error)  # 35.1 - 30.1 is a hair over 5 in binary


def _indicator(condition: NDArray[np.bool_], known: Array) -> Array:
    return np.where(np.isnan(known), np.nan, condition)


def _variance(means: Means, name: str) -> Array:
    variance = means[f"{name}_squared"] - means[name] ** 2
    return np.where(variance > 1e-9, variance, 0)


def _ccc(means: Means) -> Array:
    covariance = means["product"] - means["truth"] * means["age"]
    return 2 * covariance / (_variance(means, "truth") + _variance(means, "age") + means["error"] ** 2)


@dataclass(frozen=True)
class Metric:
    title: str
    term: str
    """The per-picture term that says which pictures count. Without a formula, the metric is its mean."""
    decimals: int = 2
    scale: float = 1
    formula: Callable[[Means], Array] | None = None

    @property
    def is_share(self) -> bool:
        return self.scale == 100 and self.term != "relative"

    def of(self, means: Means) -> Array:
        return self.formula(means) if self.formula else self.scale * means[self.term]


METRICS = {
    "mae": Metric("MAE", "absolute", 3),
    "mse": Metric("MSE", "squared", 1),
    "rmse": Metric("RMSE", "squared", formula=lambda means: np.sqrt(means["squared"])),
    "mape": Metric("MAPE, %", "relative", 1, 100),
    "mbe": Metric("MBE", "error"),
    "r2": Metric("R²", "error", 3, formula=lambda means: 1 - means["squared"] / _variance(means, "truth")),
    "ccc": Metric("CCC", "error", 3, formula=_ccc),
    "within_5": Metric("±5 years, %", "within_5", 1, 100),
    "epsilon": Metric("ε", "epsilon", 3),
    "exact": Metric("Exact group, %", "exact", 1, 100),
    "one_off": Metric("1-off, %", "one_off", 1, 100),
    "interval_coverage": Metric("Interval coverage, %", "covered", 1, 100),
    "interval_width": Metric("Interval width", "width", 1),
    "minors_passed": Metric(f"Minors read as {CHALLENGE_AGE}+, %", "minor_passed", 1, 100),
    "adults_challenged": Metric(f"Adults read under {CHALLENGE_AGE}, %", "adult_challenged", 1, 100),
}
PAPER_METRICS = ("mae", "mse", "rmse", "mape", "mbe", "r2", "ccc", "within_5")
