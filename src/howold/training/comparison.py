"""Comparing recipes on one backbone, split and budget. The result is a run, like that of a benchmark."""

import time
from collections.abc import Sequence
from dataclasses import asdict, replace

import numpy as np
import torch

from howold.ages import Answer, Estimate, Point
from howold.errors import DataError
from howold.progress import note
from howold.scoring.pairing import has_label
from howold.scoring.run import About, Run
from howold.studies.bench.results import ModelResults, Outcome, predictions_csv
from howold.training.config import BUNDLED_BACKBONE
from howold.training.data import splits
from howold.training.experiment import Experiment
from howold.training.registry import Recipe

CONSTANT, BUNDLED = "constant guess", "bundled model"


def compare(experiment: Experiment, recipes: Sequence[Recipe], folds: int | None) -> tuple[Run, str]:
    """Predicts the test set or, if there is none, cross-validates with `folds` folds, or with one for each person.

    Returns the run, and its predictions as CSV.
    """
    if len(experiment.test):
        rounds = [(experiment.train, experiment.test)]
    else:
        parts = splits.folds(experiment.groups[experiment.train], folds, experiment.config.seed)
        if folds is None and not all(experiment.faces[row].sample.person for row in experiment.train):
            raise DataError("leaving one person out needs a person column for every picture")
        rounds = [(np.setdiff1d(experiment.train, experiment.train[part]), experiment.train[part]) for part in parts]

    notes, starts_bundled = list(experiment.notes), experiment.config.backbone == BUNDLED_BACKBONE
    scored = [row for _, rows in rounds for row in rows.tolist()]
    kept = [n for n, row in enumerate(scored) if not experiment.leaked[row]]
    if len(kept) < len(scored):
        notes.append(f"Pictures that the bundled backbone was trained on, left out: {len(scored) - len(kept):,}.")
    if not kept:
        raise DataError("the bundled backbone was trained on every picture to score; choose another --backbone")
    source = experiment.sets.test or experiment.sets.train
    found: dict[str, list[Estimate]] = {
        CONSTANT: [Point(float(experiment.labels.age[train].median())) for train, rows in rounds for _ in rows]
    }
    if starts_bundled:
        found[BUNDLED] = experiment.bundled_estimates(source, scored)
    val_errors = {}
    for recipe in recipes:
        method, start, errors = recipe.name, time.perf_counter(), []
        for train, rows in rounds:
            fitted = experiment.fit(recipe, train)
            found.setdefault(method, []).extend(map(fitted.calibration(), fitted.estimates(torch.tensor(rows))))
            errors.append(fitted.val_error())
        val_errors[method] = sum(errors) / len(errors)
        note(f"{method}: validation MAE {val_errors[method]:.3f}, in {time.perf_counter() - start:.0f} s")
    best_first = ", ".join(f"{m} {val_errors[m]:.2f}" for m in sorted(val_errors, key=val_errors.__getitem__))
    notes.append(f"Validation MAE, by which to choose a method: {best_first}.")

    usable = {experiment.faces[row].sample.name for row in scored}
    unusable = [s for s in source.samples if s.name not in usable and has_label(s, experiment.target)]
    dataset = replace(source, samples=[*(experiment.faces[scored[n]].sample for n in kept), *unusable])
    entries = [
        ModelResults(
            name,
            About(exposure_known=starts_bundled or name == CONSTANT),
            [Outcome.of(Answer.of(experiment.target, estimates[n])) for n in kept]
            + [Outcome("no usable face")] * len(unusable),
        )
        for name, estimates in found.items()
    ]
    run = Run(
        dataset,
        {entry.name: entry.predictions() for entry in entries},
        notes,
        experiment.target,
        settings=asdict(experiment.config),
    )
    return run, predictions_csv(entries, dataset)
