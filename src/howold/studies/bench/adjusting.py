"""New entries made from the models' answers: calibrated, or fused. All are fitted on people who are not scored."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from howold.ages import Answer, Point
from howold.ages.calibration import FEWEST_ANSWERS, Array, Calibration, least_absolute
from howold.datasets import DataSet
from howold.datasets.table import heading
from howold.errors import PictureError
from howold.models import OnnxModel
from howold.parallel import map_in_order
from howold.scoring.run import About
from howold.studies.bench.entries import Entry, Outcome
from howold.studies.bench.selection import Selection
from howold.studies.bench.showing import Shower

_RIDGES = np.logspace(-1, 4, 11)


class Answered(NamedTuple):
    entry: Entry
    on_fit: list[Outcome]


class Adjuster:
    def __init__(self, selection: Selection, target: str) -> None:
        self._test, self._fit, self._target = selection.test, selection.fit, target
        self._labels = np.array([sample.label(target) for sample in self._fit.samples], float)
        self.notes: list[str] = []

    def calibrated(self, model: Answered, column: str | None = None) -> Iterator[Entry]:
        """With `column`, each of its groups that has enough answers gets a correction of its own."""
        name = f"{model.entry.name} [calibrated{f' by {column}' if column else ''}]"
        about = replace(model.entry.about, baseline=model.entry.name)
        fit_ages = self._ages(model.on_fit)
        if self._enough(name, fit_ages):
            yield self._entry(name, about, [model.entry], fit_ages, self._ages(model.entry.outcomes), column)

    def fused(self, models: Sequence[Answered]) -> Iterator[Entry]:
        """The weighted sum of their ages that has the least absolute error."""
        on_fit = np.column_stack([self._ages(model.on_fit) for model in models])
        on_test = np.column_stack([self._ages(model.entry.outcomes) for model in models])
        if self._enough("fusion", on_fit.sum(axis=1)):
            whole = ~np.isnan(on_fit).any(axis=1)
            intercept, *weights = least_absolute(on_fit[whole], self._labels[whole])
            terms = " ".join(f"{w:+.2f} x {model.entry.name}" for w, model in zip(weights, models, strict=True))
            self.notes.append(f"fusion is {intercept:.1f} {terms}, then calibrated.")
            entries = [model.entry for model in models]
            yield self._entry("fusion", About(), entries, on_fit @ weights + intercept, on_test @ weights + intercept)

    def with_features(self, models: Sequence[Answered], network: OnnxModel) -> Iterator[Entry]:
        """For each: its age fused with the network's, and a ridge regression on the features for what that leaves."""
        (fit_age, fit_features), (test_age, test_features) = (self._read(network, d) for d in (self._fit, self._test))
        for model in models:
            name = f"{model.entry.name} [with the bundled network's features]"
            on_fit = np.column_stack([self._ages(model.on_fit), fit_age])
            if self._enough(name, on_fit.sum(axis=1)):
                whole = ~np.isnan(on_fit).any(axis=1)
                intercept, *weights = least_absolute(on_fit[whole], self._labels[whole])
                fit_ages, centre = on_fit @ weights + intercept, fit_features[whole].mean(axis=0)
                slopes, left_out = _ridge(fit_features[whole] - centre, (self._labels - fit_ages)[whole])
                fit_ages[whole] += left_out
                on_test = np.column_stack([self._ages(model.entry.outcomes), test_age])
                test_ages = on_test @ weights + intercept + (test_features - centre) @ slopes
                about = replace(model.entry.about, baseline=model.entry.name)
                yield self._entry(name, about, [model.entry], fit_ages, test_ages)

    def _ages(self, outcomes: Sequence[Outcome]) -> Array:
        return np.array([outcome.age(self._target) for outcome in outcomes], float)

    def _enough(self, name: str, fit_ages: Array) -> bool:
        if (count := int((~np.isnan(fit_ages)).sum())) < FEWEST_ANSWERS:
            self.notes.append(f"There is no {name}: it needs {FEWEST_ANSWERS} answers to fit on, and has {count}.")
        return count >= FEWEST_ANSWERS

    def _entry(
        self, name: str, about: About, parts: Sequence[Entry], on_fit: Array, on_test: Array, column: str | None = None
    ) -> Entry:
        def fit(members: np.ndarray) -> Calibration:
            return Calibration.fit([Point(age) for age in on_fit[members]], self._labels[members].tolist())

        fit_groups, test_groups = (
            np.array([sample.groups.get(heading(column or ""), "").casefold() for sample in dataset.samples])
            for dataset in (self._fit, self._test)
        )
        answered = ~np.isnan(on_fit)
        overall = fit(answered)
        members = {group: answered & (fit_groups == group) for group in set(test_groups) - {""}}
        own = {group: fit(inside) for group, inside in members.items() if inside.sum() >= FEWEST_ANSWERS}
        if few := sorted(members.keys() - own.keys()):
            self.notes.append(f"In {name}, these groups were too small for a fit of their own: {', '.join(few)}.")

        outcomes = []
        for age, group, *sources in zip(on_test, test_groups, *(part.outcomes for part in parts), strict=True):
            if np.isnan(age):
                outcome = Outcome(next((source.status for source in sources if source.status != "ok"), "no_face"))
            else:
                outcome = Outcome.of(Answer.of(self._target, own.get(group, overall)(Point(age))))
            outcomes.append(outcome)
        shares = [part.predictions().about for part in parts]
        costs, seconds = [share.cost for share in shares], [share.seconds for share in shares]
        known = all(share.exposure_known for share in shares)
        return Entry(name, replace(about, cost=_total(costs), seconds=_total(seconds), exposure_known=known), outcomes)

    def _read(self, network: OnnxModel, dataset: DataSet) -> tuple[Array, Array]:
        """The network's age and features for each picture; NaN and zeros where it finds no face."""
        shower = Shower(network.view, network.detector_device)

        def read(path: Path) -> tuple[float | None, np.ndarray | None]:
            with suppress(PictureError):
                if crop := shower.show(path):
                    return getattr(network.answer(crop), self._target).age, network.features(crop)
            return None, None

        ages, features = zip(*map_in_order(read, map(dataset.source, dataset.samples)), strict=True)
        blank = np.zeros_like(next((row for row in features if row is not None), np.zeros(1)))
        return np.array(ages, float), np.array([blank if row is None else row for row in features])


def _total(amounts: Sequence[float | None]) -> float | None:
    return None if None in amounts else sum(filter(None, amounts))


def _ridge(features: Array, labels: Array) -> tuple[Array, Array]:
    """The slopes at the penalty that is best when each picture is left out in turn, and those left-out predictions."""
    left, values, right = np.linalg.svd(features.astype(float), full_matrices=False)
    along, fits = left.T @ labels, []
    for penalty in _RIDGES * np.mean(values**2):
        kept = values**2 / (values**2 + penalty)
        errors = (labels - left @ (kept * along)) / (1 - left**2 @ kept)
        fits.append((abs(errors).mean(), right.T @ (values / (values**2 + penalty) * along), labels - errors))
    return min(fits, key=lambda fit: fit[0])[1:]
