"""Recipes under one backbone, split and budget, as a run that is scored like any other."""

import time
from collections.abc import Sequence
from dataclasses import asdict, replace
from pathlib import Path

import numpy as np
import torch

from howold.ages import Answer, Estimate, Point
from howold.errors import DataError
from howold.models.onnx_model import bundled_model
from howold.scoring.run import About, Run, save_run
from howold.studies.bench.entries import Entry, Outcome, write_predictions
from howold.training.course import Course
from howold.training.data import splits
from howold.training.parts.backbones import OWN

CONSTANT, START = "constant guess", "bundled model"


def compare(course: Course, methods: Sequence[str], folds: int | None, folder: Path | None) -> Run:
    """Scores the course's test set or, if it has none, each of `folds` in turn; with no count, each person."""
    if len(course.test):
        rounds = [(course.train, course.test)]
    else:
        parts = splits.folds(course.groups[course.train], folds, course.plan.seed)
        if folds is None and not all(course.faces[row].sample.person for row in course.train):
            raise DataError("leaving one person out needs a person column for every picture")
        rounds = [(np.setdiff1d(course.train, course.train[part]), course.train[part]) for part in parts]

    notes, starts_bundled = list(course.notes), course.plan.backbone == OWN
    scored = [row for _, rows in rounds for row in rows.tolist()]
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

    seen = bundled_model().training_pictures() if starts_bundled else None
    kept = [n for n, row in enumerate(scored) if not (seen and course.faces[row].fingerprint in seen)]
    if len(kept) < len(scored):
        notes.append(f"Pictures that the bundled backbone was trained on, left out: {len(scored) - len(kept):,}.")
    if not kept:
        raise DataError("the bundled backbone was trained on every picture to score; choose another --backbone")
    source = course.sets.test or course.sets.train
    usable = {course.faces[row].sample.name for row in scored}
    faceless = [sample for sample in source.samples if sample.name not in usable] if course.sets.test else []
    dataset = replace(source, samples=[*(course.faces[scored[n]].sample for n in kept), *faceless])
    entries = [
        Entry(
            name,
            About(exposure_known=starts_bundled or name == CONSTANT),
            [Outcome.of(Answer.of(course.target, estimates[n])) for n in kept] + [Outcome("no_face")] * len(faceless),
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
    if folder:
        folder.mkdir(parents=True, exist_ok=True)
        save_run(run, folder)
        write_predictions(entries, dataset, folder)
    return run
