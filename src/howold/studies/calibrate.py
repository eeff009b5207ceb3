"""Fitting any model's bias and intervals to a user's own labelled photos, as a new model file."""

import json
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from howold.ages import Answer, Estimate, Evidence, HeldOut, Status
from howold.ages.correction import FEWEST_ANSWERS, Correction
from howold.datasets import DataSet, Sample
from howold.errors import DataError, PictureError, needs_extra
from howold.files import replacing
from howold.media import open_picture
from howold.media.fingerprints import Fingerprints, fingerprint
from howold.models import Model, OnnxModel, Settings
from howold.models.asked import AskedModel
from howold.models.backends.endpoint import OWN_SERVER
from howold.models.onnx_model import FINGERPRINTS_KEY
from howold.models.wrapper import FIXED_SETTINGS, Wrapper
from howold.network import CARD_KEY
from howold.parallel import map_in_order
from howold.scoring.bootstrap import number_people
from howold.scoring.pairing import TARGETS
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
    earlier, model.corrections = model.corrections, {}

    def read(sample: Sample) -> Reading | str:
        try:
            mark = fingerprint(open_picture(dataset.path(sample)))
            if seen and mark in seen:
                return f"{sample}: the model was trained or calibrated on it"
            if not (crop := shower.show(dataset.path(sample))):
                return f"{sample}: no face was found"
        except PictureError as error:
            return f"{sample}: {error}"
        answer = model.answer(crop)
        return (
            Reading(sample, answer, mark) if answer.status == Status.OK else f"{sample}: the reply was {answer.status}"
        )

    try:
        outcomes = list(watch(map_in_order(read, samples, model.concurrency, interrupt=model.interrupt)))
    finally:
        model.corrections = earlier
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


def fit(readings: list[Reading], *, stand_in: bool) -> tuple[dict[str, Correction], list[Gain]]:
    """For each kind of age that has labels. With `stand_in`, the model's one age serves for both."""
    corrections, gains = {}, []
    for kind in TARGETS:
        rows = [
            (estimate, label, reading.sample.identity)
            for reading in readings
            if (label := reading.sample.label(kind)) is not None
            and (estimate := getattr(reading.answer, "real" if stand_in else kind)).age is not None
        ]
        if len(rows) >= FEWEST_PICTURES:
            estimates, labels, people = map(list, zip(*rows, strict=True))
            gain = _gain(kind, estimates, labels, people, keep_ages=False)
            if keep_ages := gain.mae_after >= gain.mae_before:
                gain = _gain(kind, estimates, labels, people, keep_ages=True)
            corrections[kind] = Correction.fit(estimates, labels, keep_ages=keep_ages)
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
        correction = Correction.fit([estimates[n] for n in rest], [labels[n] for n in rest], keep_ages=keep_ages)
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
            (sample.person or first_copy.setdefault(mark, sample.name), age, answer.uncorrected)
            for sample, answer, mark in readings
            if (age := sample.label("real")) is not None and answer.uncorrected.age is not None
        ),
    )


def save(
    model: Model, settings: Settings, corrections: dict[str, Correction], readings: list[Reading], data: str, path: Path
) -> Evidence:
    """Returns the new file's evidence for age checks: the model's own, and that of these pictures."""
    evidence = model.evidence.with_set(held_out(data, readings))
    fitted = {kind: asdict(correction) for kind, correction in (model.corrections | corrections).items()}
    marks = Fingerprints(reading.mark for reading in readings)
    text = (marks | earlier if (earlier := model.training_pictures()) else marks).as_text()
    if isinstance(model, OnnxModel):
        with needs_extra("bench"):
            import onnx

        graph, card = onnx.load(model.network.path), model.network.card | {"corrections": fitted}
        card["evidence"] = evidence.as_card()
        card["description"] = f"{model.description} Fitted to {data}."
        card["exposure_known"] = model.exposure_known  # the fit's own fingerprints say nothing of its training
        onnx.helper.set_model_props(graph, {CARD_KEY: json.dumps(card), FINGERPRINTS_KEY: text})
        with replacing(path) as partial:
            partial.write_bytes(graph.SerializeToString())
    elif isinstance(model, AskedModel):
        prefix, _, name = OWN_SERVER.split(model.name)[0].partition(":")
        wrapper = model.wrapper or Wrapper(
            f"{prefix}:{getattr(model.backend, 'pinned_name', name)}",
            {key: getattr(settings, key) for key in FIXED_SETTINGS} | {"prompt": model.prompt},
            f"those of {prefix}:{name}.",
            fitted,
            text,
            model.backend.identity.get("url"),
        )
        replace(wrapper, corrections=fitted, fingerprints=text, evidence=evidence.as_card()).save(path)
    return evidence
