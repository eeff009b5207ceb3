"""Recipes under one backbone, split and budget, as a run that is scored like any other."""

import time
from collections.abc import Sequence
from dataclasses import asdict, replace

import numpy as np
import torch

from howold.ages import Answer, Estimate, Point
from howold.errors import DataError
from howold.scoring.pairing import has_label
from howold.scoring.run import About, Run
from howold.studies.bench.results import ModelResults, Outcome, predictions_csv
from howold.training.course import Course
from howold.training.data import splits
from howold.training.parts.backbones import OWN

CONSTANT, START = "constant guess", "bundled model"


def compare(course: Course, methods: Sequence[str], folds: int | None) -> tuple[Run, str]:
    """Scores the course's test set or, if it has none, each of `folds` in turn; with no count, each person.

    Returns the run, and its predictions as CSV.
    """
    if len(course.test):
        rounds = [(course.train, course.test)]
    else:
        parts = splits.folds(course.groups[course.train], folds, course.plan.seed)
        if folds is None and not all(course.faces[row].sample.person for row in course.train):
            raise DataError("leaving one person out needs a person column for every picture")
        rounds = [(np.setdiff1d(course.train, course.train[part]), course.train[part]) for part in parts]

    notes, starts_bundled = list(course.notes), course.plan.backbone == OWN
    scored = [row for _, rows in rounds for row in rows.tolist()]
    kept = [n for n, row in enumerate(scored) if not course.seen[row]]
    if len(kept) < len(scored):
        notes.append(f"Pictures that the bundled backbone was trained on, left out: {len(scored) - len(kept):,}.")
    if not kept:
        raise DataError("the bundled backbone was trained on every picture to score; choose another --backbone")
    found: dict[str, list[Estimate]] = {
        CONSTANT: [Point(float(course.labels.age[train].median())) for train, rows in rounds for _ in rows]
    }
    if starts_bundled:
        found[START] = course.bundled_estimates(scored)
    val_errors = {}
    for method in methods:
        start, errors = time.perf_counter(), []
        for train, rows in rounds:
            system = course.fit(method, train)
            found.setdefault(method, []).extend(map(system.correction(), system.estimates(torch.tensor(rows))))
            errors.append(system.val_error())
        val_errors[method] = sum(errors) / len(errors)
        course.reporter.tell(f"{method}: MAE {val_errors[method]:.3f} on val, in {time.perf_counter() - start:.0f} s")
    best_first = ", ".join(f"{m} {val_errors[m]:.2f}" for m in sorted(val_errors, key=val_errors.__getitem__))
    notes.append(f"MAE on val, by which to choose: {best_first}.")

    source = course.sets.test or course.sets.train
    usable = {course.faces[row].sample.name for row in scored}
    unusable = [s for s in source.samples if s.name not in usable and has_label(s, course.target)]
    dataset = replace(source, samples=[*(course.faces[scored[n]].sample for n in kept), *unusable])
    entries = [
        ModelResults(
            name,
            About(exposure_known=starts_bundled or name == CONSTANT),
            [Outcome.of(Answer.of(course.target, estimates[n])) for n in kept]
            + [Outcome("no usable face")] * len(unusable),
        )
        for name, estimates in found.items()
    ]
    run = Run(
        dataset,
        {entry.name: entry.predictions() for entry in entries},
        notes,
        course.target,
        settings=asdict(course.plan),
    )
    return run, predictions_csv(entries, dataset)
