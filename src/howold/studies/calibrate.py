"""`howold.calibrate`: fitting any model's bias and intervals to labelled photos."""

import os
from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from howold.ages import TARGETS, Estimate, HeldOut, Status
from howold.ages.arguments import whole_number
from howold.ages.calibration import FEWEST_ANSWERS, Calibration
from howold.datasets import DataLike, read_dataset
from howold.datasets.predict import Prediction, predict
from howold.datasets.sampling import sampled
from howold.errors import DataError, needs_extra
from howold.faces import DetectorLike
from howold.media.fingerprints import Fingerprints
from howold.models import DEFAULT, Calibrated, Model, ModelLike, Settings
from howold.models.calls.jobs import backend_models, check_settings_apply, job_budget, open_for_job
from howold.models.saving import check_save_path
from howold.progress import note, warn
from howold.records import Record, Records
from howold.scoring.bootstrap import number_people

_FOLDS = 5
_MOST_CAUSES = 5
FEWEST_PICTURES = 2 * FEWEST_ANSWERS


@dataclass(frozen=True)
class CrossValidation:
    """What calibration did for one kind of age. Each picture is scored by a fit that left its person out."""

    target: str
    pictures: int
    mae_before: float
    mae_after: float
    coverage_before: float | None
    """The percentage of labels inside their 90% intervals, or None if the model gave no intervals."""
    coverage_after: float | None
    ages_kept: bool
    """Whether only the intervals were fitted, because correcting the ages did not lower the error."""

    def __str__(self) -> str:
        before, after = ("none" if c is None else f"{c:.0f}%" for c in (self.coverage_before, self.coverage_after))
        return (
            f"{self.target.capitalize()} age, on {self.pictures:,} pictures, each left out of its fit: mean error "
            f"{self.mae_before:.2f} years before, {self.mae_after:.2f} after; "
            f"90% intervals cover {before} before, {after} after."
        ) + "\nCorrecting the ages did not lower the error, so only the intervals were fitted." * self.ages_kept


class CalibrationResult(Calibrated, Records):
    """A `Calibrated` model, with the error and coverage that were measured while it was fitted."""

    cross_validation: Sequence[CrossValidation] = ()
    """One for each kind of age that had labels."""

    def to_records(self) -> list[Record]:
        """Returns one row for each kind of age, with the error and coverage before and after calibration."""
        return [asdict(row) for row in self.cross_validation]

    def _caption(self) -> str:
        return f"{self}, calibrated. {self.evidence.summary()}"

    def __repr__(self) -> str:
        errors = (f"{row.target} MAE {row.mae_before:.2f} -> {row.mae_after:.2f}" for row in self.cross_validation)
        return f"Calibrated({str(self)!r}, {', '.join(errors)})"


def calibrate(
    data: DataLike,
    model: ModelLike = DEFAULT,
    *,
    out: str | os.PathLike[str] | None = None,
    layout: str | None = None,
    limit: int | None = None,
    detector: DetectorLike = None,
    **settings: Any,
) -> CalibrationResult:
    """Fits a model's bias and 90% intervals to labelled photos, which also become its evidence for age checks.

    Args:
        data: A table of labels, a data frame, or a data set's folder or archive, with at least 40 exact ages.
        model: Anything that `load_model` takes. If it is calibrated already, the new fit replaces the old one.
        out: The model file to write: `NAME.onnx` for one network, otherwise `NAME.json`. Paid replies are kept beside
            it or, without it, in `howold-replies.sqlite` in the working folder.
        layout: The layout of `data`, such as "utkface". By default it is detected.
        limit: Use a sample of this size, with the data set's mix of ages.
        detector: What finds the faces. By default, the model's own detector.
        settings: Model options, as for `load_model`. `max_cost` and `store` cover a loaded model too.

    Returns:
        A model that any job takes. `to_records()` gives its cross-validated error and coverage, before and after.

    Raises:
        DataError: if too few pictures can be used.
        HowoldError: if the model cannot run, or cannot be saved to `out`. No call has been made by then.
        StoppedError: if a spending cap or a quota stops the calls. The replies so far are kept.
    """
    options, path = Settings.of(settings), None if out is None else Path(out)
    limit = None if limit is None else whole_number("limit", limit, FEWEST_PICTURES)
    check_settings_apply([model], options)
    dataset, opened = read_dataset(data, layout, "val"), open_for_job(model, options)
    if path:
        check_save_path(opened, path)
        if path.suffix.lower() == ".onnx":
            with needs_extra("bench"):
                import onnx  # noqa: F401
    labelled = [sample for sample in dataset.samples if any(sample.label(kind) is not None for kind in TARGETS)]
    if len(labelled) < FEWEST_PICTURES:
        raise DataError(
            f"calibrating needs {FEWEST_PICTURES} pictures with an exact age; {dataset.name} has {len(labelled)}"
        )
    (dataset := sampled(replace(dataset, samples=labelled), limit, seed=0)).check_pictures()
    finder = opened.load_detector(detector)

    is_paid = any(member.is_paid for member in backend_models([opened]))
    store = path.with_suffix(".replies.sqlite") if path and is_paid else None
    if store:
        note(f"Asking about up to {len(dataset.samples):,} pictures; replies are kept in {options.store or store}.")
    with job_budget([opened], options, store):
        opened.check()
        base = opened.base if isinstance(opened, Calibrated) else opened
        seen = opened.training_pictures() or Fingerprints([])
        predictions = list(predict(base, dataset, detector=finder, exclude=seen))

    fitted = fit_model(opened, predictions, dataset.name)
    if left_out := [prediction for prediction in predictions if prediction.reason]:
        warn(f"Of {len(predictions):,} pictures, {len(left_out):,} were left out: {_causes(left_out)}.")
    for prediction in left_out:
        note(f"Left out {prediction.sample}: {prediction.reason}")
    if path:
        fitted.save(path)
    return fitted


def fit_model(model: Model, predictions: Sequence[Prediction], data_name: str) -> CalibrationResult:
    """Calibrates a model, given the predictions of its uncalibrated base. Raises DataError if too few are usable."""
    usable = [prediction for prediction in predictions if prediction.status == Status.OK]
    if len(usable) < FEWEST_PICTURES:
        causes = _causes([prediction for prediction in predictions if prediction.reason])
        raise DataError(
            f"calibrating needs {FEWEST_PICTURES} usable pictures and has {len(usable)}"
            + f". Left out: {causes}" * bool(causes)
        )
    # The folds follow the order, so the same pictures must give the same fit however they were listed.
    usable.sort(key=lambda prediction: (prediction.sample.any_age, prediction.fingerprint, prediction.sample.name))
    calibrations, cross_validation = fit_calibrations(usable, TARGETS)
    evidence = model.evidence.with_set(_held_out(data_name, usable))
    fitted = CalibrationResult(model, calibrations, evidence, Fingerprints(p.fingerprint for p in usable))
    fitted.description, fitted.cross_validation = f"{model.description} Fitted to {data_name}.", cross_validation
    return fitted


def fit_calibrations(
    predictions: Sequence[Prediction], targets: Sequence[str]
) -> tuple[dict[str, Calibration], list[CrossValidation]]:
    """Fits each kind of age in `targets` that has enough labels. Ages are corrected only if that lowers the error."""
    calibrations, results = {}, []
    for kind in targets:
        rows = [
            (estimate, label, p.sample.identity)
            for p in predictions
            if p.answer and (label := p.sample.label(kind)) is not None
            if (estimate := p.answer.estimate(kind)).age is not None
        ]
        if len(rows) >= FEWEST_PICTURES:
            estimates, labels, people = map(list, zip(*rows, strict=True))
            result = _cross_validate(kind, estimates, labels, people, keep_ages=False)
            if keep_ages := result.mae_after >= result.mae_before:
                result = _cross_validate(kind, estimates, labels, people, keep_ages=True)
            calibrations[kind] = Calibration.fit(estimates, labels, keep_ages=keep_ages)
            results.append(result)
    if not calibrations:
        raise DataError(f"calibrating needs {FEWEST_PICTURES} answers with labels of one kind of age, and has fewer")
    return calibrations, results


def _cross_validate(
    kind: str, estimates: list[Estimate], labels: list[float], people: list[str], *, keep_ages: bool
) -> CrossValidation:
    folds, calibrated = number_people(people) % _FOLDS, list(estimates)
    if np.bincount(folds).max() > len(folds) - FEWEST_ANSWERS:
        raise DataError(f"the pictures are of too few people ({len(set(people))}) for a fit that holds for others")
    for fold in np.unique(folds):
        rest = np.flatnonzero(folds != fold)
        calibration = Calibration.fit([estimates[n] for n in rest], [labels[n] for n in rest], keep_ages=keep_ages)
        for n in np.flatnonzero(folds == fold):
            calibrated[n] = calibration(estimates[n])

    def mae(some: list[Estimate]) -> float:
        return float(abs(np.array([estimate.age for estimate in some]) - labels).mean())

    def coverage(some: list[Estimate]) -> float | None:
        held = [span[0] <= label <= span[1] for e, label in zip(some, labels, strict=True) if (span := e.interval())]
        return float(100 * np.mean(held)) if held else None

    return CrossValidation(
        kind, len(labels), mae(estimates), mae(calibrated), coverage(estimates), coverage(calibrated), keep_ages
    )


def _held_out(name: str, predictions: Sequence[Prediction]) -> HeldOut:
    """Copies of one picture count as one person."""
    first_copy: dict[bytes, str] = {}
    return HeldOut.of(
        name,
        (
            (p.sample.person or first_copy.setdefault(p.fingerprint, p.sample.name), age, p.answer.estimate("real"))
            for p in predictions
            if p.answer and (age := p.sample.label("real")) is not None and p.answer.estimate("real").age is not None
        ),
    )


def _causes(left_out: Sequence[Prediction]) -> str:
    causes = Counter(f"the reply was {p.status}" if p.answer else p.reason for p in left_out)
    return "; ".join(f"{count:,}, because {cause}" for cause, count in causes.most_common(_MOST_CAUSES))
