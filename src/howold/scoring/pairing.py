"""Pairing each label with the matching estimate."""

from collections.abc import Iterable

import numpy as np

from howold.ages import TARGETS
from howold.ages.answer import stand_in
from howold.datasets import DataSet, Sample
from howold.datasets.dataset import nearest_band
from howold.errors import DataError
from howold.scoring.metrics import LEGAL_AGE, Array, Pairs
from howold.scoring.run import Predictions


def has_label(sample: Sample, target: str) -> bool:
    if target == "apparent":
        return sample.apparent_age is not None
    return sample.age is not None or sample.band is not None


def choose_target(dataset: DataSet, asked: str | None) -> str:
    """Returns the kind of age to score: the one asked for or, by default, real ages if the data set has any."""
    for target in (asked,) if asked else TARGETS:
        if any(has_label(sample, target) for sample in dataset.samples):
            return target
    raise DataError(f"{dataset.name} has no {target} ages")


def kind_given(predictions: Predictions, wanted: str) -> str:
    """Returns `wanted`, unless the model gives only the other kind of age, which then stands in."""
    given = [kind for kind in TARGETS if not np.isnan(getattr(predictions, kind)[:, 0]).all()]
    return stand_in(wanted, given)


def label_ends(dataset: DataSet, target: str) -> Array:
    """Returns [2, samples]: the youngest and oldest age that each label allows, which differ only for a band."""
    truth = _array(sample.label(target) for sample in dataset.samples)
    bands = [_array(sample.band and sample.band[end] for sample in dataset.samples) for end in (0, 1)]
    return np.where(np.isnan(truth) & (target == "real"), bands, truth)


def pair(dataset: DataSet, predictions: Predictions, target: str) -> Pairs:
    samples = dataset.samples
    age, low, high = getattr(predictions, kind_given(predictions, target)).T
    apparent_truth = _array(sample.apparent_age for sample in samples)
    truth = _array(sample.label(target) for sample in samples)
    youngest, oldest = label_ends(dataset, target)
    # Only a real age, or a band that lies wholly on one side, says who is a minor.
    is_minor = np.select([oldest < LEGAL_AGE, youngest >= LEGAL_AGE], [1, 0], np.nan)
    return Pairs(
        truth,
        age,
        low,
        high,
        true_band=_band_index(youngest, dataset),
        band=_band_index(age, dataset),
        is_minor=is_minor if target == "real" else np.full(len(samples), np.nan),
        apparent_error=getattr(predictions, kind_given(predictions, "apparent"))[:, 0] - apparent_truth,
        spread=_array(sample.apparent_std for sample in samples),
    )


def _array(values: Iterable[float | None]) -> Array:
    return np.array(list(values), dtype=np.float64)  # None becomes NaN


def _band_index(ages: Array, dataset: DataSet) -> Array:
    return np.where(np.isnan(ages), np.nan, nearest_band(ages, dataset.bands))
