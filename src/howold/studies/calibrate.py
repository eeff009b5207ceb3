"""Fitting any model's bias and intervals to a user's own labelled photos, as a new model file."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from howold.ages import TARGETS, Answer, Estimate, HeldOut, Status
from howold.ages.calibration import FEWEST_ANSWERS, Calibration
from howold.datasets import DataSet, Sample
from howold.errors import DataError, PictureError
from howold.media import open_picture
from howold.media.fingerprints import Fingerprints, fingerprint
from howold.models import Calibrated, Model
from howold.parallel import map_in_order
from howold.scoring.bootstrap import number_people
from howold.studies.bench.showing import Shower

_FOLDS = 5
FEWEST_PICTURES = 2 * FEWEST_ANSWERS


class Reading(NamedTuple):
    sample: Sample
    answer: Answer
    mark: bytes


@dataclass(frozen=True)
class Gain:
    """Each picture is scored by a fit that left its person out."""

    kind: str
    pictures: int
    mae_before: float
    mae_after: float
    coverage_before: float | None
    coverage_after: float | None
    ages_kept: bool
    """Correcting them did not lower the error, so only the intervals were fitted."""


def read_answers(
    model: Model,
    dataset: DataSet,
    tell: Callable[[str], object],
    watch: Callable[[Iterator[Reading | str]], Iterable[Reading | str]],
) -> list[Reading]:
    """Without the model's earlier corrections, which the new ones replace. What cannot be used is told."""
    samples = [sample for sample in dataset.samples if any(sample.label(kind) is not None for kind in TARGETS)]
    if len(samples) < FEWEST_PICTURES:
        raise DataError(
            f"calibrating needs {FEWEST_PICTURES} pictures with an exact age; {dataset.name} has {len(samples)}"
        )
    dataset.check_pictures()
    shower, seen = Shower(model.view, model.detector_device), model.training_pictures()
    base = model.base if isinstance(model, Calibrated) else model

    def read(sample: Sample) -> Reading | str:
        try:
            mark = fingerprint(open_picture(dataset.source(sample)))
            if seen and mark in seen:
                return f"{sample}: the model was trained or calibrated on it"
            if not (crop := shower.show(dataset.source(sample))):
                return f"{sample}: no face was found"
        except PictureError as error:
            return f"{sample}: {error}"
        answer = base.answer(crop)
        return (
            Reading(sample, answer, mark) if answer.status == Status.OK else f"{sample}: the reply was {answer.status}"
        )

    outcomes = list(watch(map_in_order(read, samples, model.concurrency, interrupt=model.interrupt)))
    readings = [outcome for outcome in outcomes if isinstance(outcome, Reading)]
    if len(readings) < FEWEST_PICTURES:
        causes = Counter(outcome.rpartition(": ")[2] for outcome in outcomes if isinstance(outcome, str))
        left_out = "; ".join(f"{count:,}, because {cause}" for cause, count in causes.most_common())
        raise DataError(
            f"calibrating needs {FEWEST_PICTURES} usable pictures and has {len(readings)}. Left out: {left_out}"
        )
    for fault in (outcome for outcome in outcomes if isinstance(outcome, str)):
        tell(f"Left out {fault}")
    return readings


def fit(readings: list[Reading]) -> tuple[dict[str, Calibration], list[Gain]]:
    """For each kind of age that has labels."""
    corrections, gains = {}, []
    for kind in TARGETS:
        rows = [
            (estimate, label, reading.sample.identity)
            for reading in readings
            if (label := reading.sample.label(kind)) is not None
            and (estimate := reading.answer.estimate(kind)).age is not None
        ]
        if len(rows) >= FEWEST_PICTURES:
            estimates, labels, people = map(list, zip(*rows, strict=True))
            gain = _gain(kind, estimates, labels, people, keep_ages=False)
            if keep_ages := gain.mae_after >= gain.mae_before:
                gain = _gain(kind, estimates, labels, people, keep_ages=True)
            corrections[kind] = Calibration.fit(estimates, labels, keep_ages=keep_ages)
            gains.append(gain)
    if not corrections:
        raise DataError(f"calibrating needs {FEWEST_PICTURES} answers of the labels' kind of age, and there are fewer")
    return corrections, gains


def _gain(kind: str, estimates: list[Estimate], labels: list[float], people: list[str], *, keep_ages: bool) -> Gain:
    folds, corrected = number_people(people) % _FOLDS, list(estimates)
    if np.bincount(folds).max() > len(folds) - FEWEST_ANSWERS:
        raise DataError(f"the pictures are of too few people ({len(set(people))}) for a fit that holds for others")
    for fold in np.unique(folds):
        rest = np.flatnonzero(folds != fold)
        correction = Calibration.fit([estimates[n] for n in rest], [labels[n] for n in rest], keep_ages=keep_ages)
        for n in np.flatnonzero(folds == fold):
            corrected[n] = correction(estimates[n])

    def mae(some: list[Estimate]) -> float:
        return float(abs(np.array([estimate.age for estimate in some]) - labels).mean())

    def coverage(some: list[Estimate]) -> float | None:
        held = [span[0] <= label <= span[1] for e, label in zip(some, labels, strict=True) if (span := e.interval())]
        return 100 * sum(held) / len(held) if held else None

    return Gain(kind, len(labels), mae(estimates), mae(corrected), coverage(estimates), coverage(corrected), keep_ages)


def held_out(name: str, readings: list[Reading]) -> HeldOut:
    """Copies of one picture count as one person."""
    first_copy: dict[bytes, str] = {}
    return HeldOut.of(
        name,
        (
            (sample.person or first_copy.setdefault(mark, sample.name), age, answer.estimate("real"))
            for sample, answer, mark in readings
            if (age := sample.label("real")) is not None and answer.estimate("real").age is not None
        ),
    )


def calibrated(model: Model, calibrations: dict[str, Calibration], readings: list[Reading], data: str) -> Calibrated:
    """Its evidence for age checks is the model's own, and that of these pictures."""
    evidence = model.evidence.with_set(held_out(data, readings))
    fitted = Calibrated(model, calibrations, evidence, Fingerprints(reading.mark for reading in readings))
    fitted.description = f"{model.description} Fitted to {data}."
    return fitted
