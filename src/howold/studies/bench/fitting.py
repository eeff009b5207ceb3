"""Leaderboard rows that are fitted to the models' answers: calibrated, or fused. No scored person is in a fit."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from howold.ages import Answer, Point, Status
from howold.ages.calibration import Array, apply_calibrations, least_absolute
from howold.datasets import DataSet, Sample
from howold.datasets.predict import Portrait, Prediction
from howold.datasets.table import heading
from howold.errors import DataError, PictureError
from howold.faces import FaceFinder
from howold.models import OnnxModel
from howold.parallel import map_in_order
from howold.scoring.run import About
from howold.studies.bench.results import ModelResults, Outcome, total
from howold.studies.bench.runner import ModelRunner, calibrated
from howold.studies.bench.selection import Selection
from howold.studies.calibrate import FEWEST_PICTURES, fit_calibrations, fit_model

FUSION = "fusion"
_RIDGE_PENALTIES = np.logspace(-1, 4, 11)


class Fitter:
    """Makes the fitted rows. Where one cannot be made, `notes` says why."""

    def __init__(self, selection: Selection) -> None:
        self._test, self._fit, self._target = selection.test, selection.fit, selection.target
        self._labels = np.array([sample.label(self._target) for sample in self._fit.samples], float)
        self.notes: list[str] = []

    def calibrated(self, runner: ModelRunner, column: str | None) -> Iterator[ModelResults]:
        """The model as `calibrate` would write it. With `column`, each large enough group gets a fit of its own."""
        if not (variant := runner.to_calibrate):
            return
        baseline, on_fit = runner.results(variant), runner.on_fit[variant]
        name = f"{variant.name(runner.name, variant)} [calibrated{f' by {column}' if column else ''}]"
        try:
            overall = fit_model(runner.model, on_fit, self._fit.name)
        except DataError as error:
            self.notes.append(f"There is no {name}: {error}.")
            return
        if variant.whole or variant.shots:
            self.notes.append(
                f"{name} reuses the replies that howold 0.1.0 stored, to the whole picture or with examples. A "
                "calibrated model file is shown only the face; to measure that, use a new folder."
            )

        def group(sample: Sample) -> str:
            return sample.groups.get(heading(column), "").casefold() if column else ""

        groups, own = set(map(group, self._test.samples)) - {""}, {}
        for label in groups:
            with suppress(DataError):
                own[label] = fit_model(runner.model, [p for p in on_fit if group(p.sample) == label], self._fit.name)
        if few := sorted(groups - own.keys()):
            self.notes.append(f"In {name}, these groups were too small for a fit of their own: {', '.join(few)}.")
        predictions = [calibrated(p, own.get(group(p.sample), overall)) for p in runner.on_test[variant]]
        results = runner.with_decisions(name, replace(baseline.about, baseline=baseline.name), predictions, overall)
        yield _derived(results, [baseline])

    def fused(self, runners: Sequence[ModelRunner]) -> Iterator[ModelResults]:
        """The weighted sum of the models' ages that has the least absolute error."""
        on_fit, on_test = map(np.column_stack, zip(*map(self._ages, runners), strict=True))
        if self._has_enough(FUSION, complete := ~np.isnan(on_fit).any(axis=1)):
            intercept, *weights = least_absolute(on_fit[complete], self._labels[complete])
            terms = " ".join(f"{w:+.2f} x {runner.name}" for w, runner in zip(weights, runners, strict=True))
            self.notes.append(f"{FUSION} is {intercept:.1f} {terms}, then calibrated.")
            parts = [runner.results(runner.first) for runner in runners]
            yield from self._row(FUSION, About(), parts, on_fit @ weights + intercept, on_test @ weights + intercept)

    def with_features(
        self, runners: Sequence[ModelRunner], network: OnnxModel, detector: Callable[[], FaceFinder]
    ) -> Iterator[ModelResults]:
        """Each model's age fused with the network's, plus a ridge regression of the residual on its features."""
        (fit_age, fit_features), (test_age, test_features) = (
            self._features(network, dataset, detector()) for dataset in (self._fit, self._test)
        )
        for runner in runners:
            baseline, (own_fit, own_test) = runner.results(runner.first), self._ages(runner)
            name = f"{baseline.name} [with the bundled network's features]"
            on_fit, on_test = np.column_stack([own_fit, fit_age]), np.column_stack([own_test, test_age])
            if self._has_enough(name, complete := ~np.isnan(on_fit).any(axis=1)):
                intercept, *weights = least_absolute(on_fit[complete], self._labels[complete])
                fit_ages, centre = on_fit @ weights + intercept, fit_features[complete].mean(axis=0)
                coefficients, left_out = _ridge(fit_features[complete] - centre, (self._labels - fit_ages)[complete])
                fit_ages[complete] += left_out
                test_ages = on_test @ weights + intercept + (test_features - centre) @ coefficients
                about = replace(baseline.about, baseline=baseline.name)
                yield from self._row(name, about, [baseline], fit_ages, test_ages)

    def _ages(self, runner: ModelRunner) -> tuple[Array, Array]:
        """Returns the model's ages for the pictures to fit on, and for those to score. NaN stands for no age."""
        on_fit, on_test = (
            np.array([p.answer and p.answer.estimate(self._target).age for p in runner.as_answered(part)], float)
            for part in (runner.on_fit[runner.first], runner.on_test[runner.first])
        )
        return on_fit, on_test

    def _has_enough(self, name: str, complete: ArrayLike) -> bool:
        if (count := int(np.count_nonzero(complete))) < FEWEST_PICTURES:
            self.notes.append(f"There is no {name}: it needs {FEWEST_PICTURES} answers to fit on, and has {count}.")
        return count >= FEWEST_PICTURES

    def _row(
        self, name: str, about: About, parts: Sequence[ModelResults], on_fit: Array, on_test: Array
    ) -> Iterator[ModelResults]:
        """Calibrates fused ages as `calibrate` does any model's."""
        fitted = [
            Prediction(sample, Status.OK, answer=Answer.of(self._target, Point(age)))
            for sample, age in zip(self._fit.samples, on_fit, strict=True)
            if not np.isnan(age)
        ]
        try:
            calibrations, _ = fit_calibrations(fitted, [self._target])
        except DataError as error:
            self.notes.append(f"There is no {name}: {error}.")
            return
        outcomes = [
            Outcome(next((source.status for source in sources if source.status != Status.OK), "no_face"))
            if np.isnan(age)
            else Outcome.of(apply_calibrations(Answer.of(self._target, Point(age)), calibrations))
            for age, *sources in zip(on_test, *(part.outcomes for part in parts), strict=True)
        ]
        yield _derived(ModelResults(name, about, outcomes), parts)

    def _features(self, network: OnnxModel, dataset: DataSet, detector: FaceFinder) -> tuple[Array, Array]:
        """Returns the network's age and features for each picture: NaN and zeros where there is no face."""

        def read(sample: Sample) -> tuple[float | None, np.ndarray | None]:
            with suppress(PictureError):
                if crop := Portrait(dataset, sample, detector).crop(network.view):
                    return network.answer(crop).estimate(self._target).age, network.features(crop)
            return None, None

        ages, features = zip(*map_in_order(read, dataset.samples), strict=True)
        blank = np.zeros_like(next((row for row in features if row is not None), np.zeros(1)))
        return np.array(ages, float), np.array([blank if row is None else row for row in features])


def _derived(results: ModelResults, parts: Sequence[ModelResults]) -> ModelResults:
    """Gives a row the time and cost of its `parts`, but not their calls, so that no cost is listed twice."""
    abouts = [part.predictions().about for part in parts]
    about = replace(
        results.about,
        cost=total(about.cost for about in abouts),
        seconds=total(about.seconds for about in abouts),
        exposure_known=all(about.exposure_known for about in abouts),
    )
    return replace(results, about=about, outcomes=[Outcome(o.status, o.ages) for o in results.outcomes])


def _ridge(features: Array, labels: Array) -> tuple[Array, Array]:
    """Returns the coefficients at the penalty with the least leave-one-out error, and the leave-one-out predictions."""
    left, values, right = np.linalg.svd(features.astype(float), full_matrices=False)
    along, fits = left.T @ labels, []
    for penalty in _RIDGE_PENALTIES * np.mean(values**2):
        kept = values**2 / (values**2 + penalty)
        errors = (labels - left @ (kept * along)) / (1 - left**2 @ kept)
        fits.append((abs(errors).mean(), right.T @ (values / (values**2 + penalty) * along), labels - errors))
    return min(fits, key=lambda fit: fit[0])[1:]
