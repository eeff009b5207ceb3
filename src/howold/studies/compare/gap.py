"""Apparent minus true age, by group. Estimates drift towards the middle, so groups are compared at one true age."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from howold.errors import DataError
from howold.studies.compare.change import Difference, Uncertainty, shared_level

_PEOPLE_FOR_A_BEND, _MOST_BENDS, _FEWEST_BEYOND_A_BEND = 30, 3, 5


@dataclass(frozen=True)
class Gaps:
    at_age: float
    """The mean true age, to which every group is adjusted."""
    unadjusted: dict[str, float]
    adjusted: dict[str, Difference]
    reference: str
    against_reference: dict[str, Difference]
    notes: tuple[str, ...]


def age_gaps(
    true_ages: Sequence[float], apparent_ages: Sequence[float], groups: Sequence[str], reference: str, level: float
) -> Gaps:
    """Regresses each person's gap on group and true age, with HC3 errors, since groups may differ in spread."""
    ages, gaps = np.array(true_ages, dtype=float), np.subtract(apparent_ages, true_ages)
    names = list(dict.fromkeys(groups))
    members = np.array(groups)[:, None] == np.array(names)
    design = np.column_stack([members, *_trend(ages)]).astype(float)
    weights = np.linalg.pinv(design)  # each coefficient is a weighted sum of the gaps
    leverage = np.einsum("ij,ji->i", design, weights)
    if np.linalg.matrix_rank(design) < design.shape[1] or leverage.max() > 1 - 1e-9:
        raise DataError("age cannot be told apart from group: it takes more people, of several ages in each group")
    squares = ((gaps - design @ (weights @ gaps)) / (1 - leverage)) ** 2

    def difference(weight: NDArray[np.float64], claims: int) -> Difference:
        parts = [Uncertainty(float(weight[own] ** 2 @ squares[own]), int(own.sum()) - 1) for own in members.T]
        return Difference.of(float(weight @ gaps), Uncertainty.total(parts), shared_level(level, claims))

    weight_of = dict(zip(names, weights, strict=False))
    ages_of = {name: ages[own] for name, own in zip(names, members.T, strict=True)}
    others = [name for name in names if name != reference]
    return Gaps(
        float(ages.mean()),
        {name: float(gaps[own].mean()) for name, own in zip(names, members.T, strict=True)},
        {name: difference(weight_of[name], len(names)) for name in names},
        reference,
        {name: difference(weight_of[name] - weight_of[reference], len(others)) for name in others},
        tuple(
            f"The true ages of {name} and {reference} do not overlap, so their difference rests on extrapolation."
            for name in others
            if ages_of[name].min() > ages_of[reference].max() or ages_of[name].max() < ages_of[reference].min()
        ),
    )


def _trend(ages: NDArray[np.float64]) -> list[NDArray[np.float64]]:
    """Returns a linear spline basis that is zero at the mean age. It has knots at quantiles if people are many."""
    if ages.min() == ages.max():
        return []
    shares = np.linspace(0, 1, 2 + min(len(ages) // _PEOPLE_FOR_A_BEND, _MOST_BENDS))[1:-1]
    bends = [
        age
        for age in np.unique(np.quantile(ages, shares, method="nearest"))
        if min((ages < age).sum(), (ages > age).sum()) >= _FEWEST_BEYOND_A_BEND
    ]
    return [np.maximum(ages, bend) - max(ages.mean(), bend) for bend in (ages.min(), *bends)]
