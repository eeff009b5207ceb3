"""`howold.bench`."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from howold.ages import FALSE_ACCEPT_RATE
from howold.ages.answer import check_target
from howold.ages.arguments import several, whole_number
from howold.datasets import DataLike, read_dataset, shared_layout
from howold.errors import DataError, ModelError
from howold.faces import DetectorLike, FaceFinder
from howold.media.degrade import Degradation
from howold.models import DEFAULT, Model, ModelLike, Settings
from howold.models.backends.endpoint import OWN_SERVER
from howold.models.calls.jobs import check_settings_apply, job_budget, open_for_job
from howold.scoring.age_checks import check_real_ages
from howold.scoring.folder import check_folder, save_run
from howold.scoring.groups import check_groupings
from howold.scoring.run import RUN_FILE, STORE_FILE, load_run
from howold.studies.bench.benchmark import Benchmark, check_backends
from howold.studies.bench.config import MOST_REPEATS, MOST_SHOTS, BenchConfig
from howold.studies.bench.estimates import DryRun
from howold.studies.bench.results import predictions_csv
from howold.studies.score import Report, check_report, read_age_checks

Models = ModelLike | Iterable[ModelLike] | Mapping[str, ModelLike]


def bench(
    data: DataLike,
    model: Models = DEFAULT,
    *,
    out: str | os.PathLike[str] | None = None,
    limit: int | None = None,
    seed: int = 0,
    dry_run: bool = False,
    batch: bool = False,
    crop: bool = False,
    keep_seen: bool = False,
    prompt: str | Iterable[str] = (),
    shots: int | Iterable[int] = 0,
    degrade: str | Iterable[str] = (),
    repeats: int = 1,
    quality: bool = False,
    calibrate: bool = False,
    calibrate_by: str | Iterable[str] = (),
    fuse: bool = False,
    train: DataLike | None = None,
    fit_limit: int = BenchConfig.fit_limit,
    layout: str | None = None,
    target: str | None = None,
    by: str | Iterable[str] = (),
    over: int | Iterable[int] = (),
    false_accept_rate: float | str | None = None,
    charts: str | None = None,
    samples: int = 0,
    detector: DetectorLike = None,
    **settings: Any,
) -> Report | DryRun:
    """Runs models on the same labelled pictures, and scores them.

    Args:
        data: A data set's folder or archive, a table of labels, a data frame, or "demo".
        model: Anything that `load_model` takes, a list of such, or a dict of them by name.
        out: The folder for the replies, the predictions and the report. A run in it is resumed. Without it, nothing is
            written except paid replies, which go to `howold-replies.sqlite` in the working folder.
        limit: Score a sample of this size, with the data set's mix of ages.
        seed: The seed for that sample, the held-out people and the few-shot examples.
        dry_run: Count the calls and estimate their cost, without making any.
        batch: Use the provider's batch API, at half the price and within a day.
        crop: Show a language model the face instead of the whole picture.
        keep_seen: Also score the pictures that a model was trained on.
        prompt: One or more prompts for language models: a built-in name, "@FILE" or the text.
        shots: One or more numbers of labelled examples to show a language model first.
        degrade: Also score degraded copies, such as "blur=2", "resolution=48" or "jpeg=10".
        repeats: How many times to ask a language model each question.
        quality: Compare errors by measured face size, sharpness and brightness.
        calibrate: Add each model as `howold.calibrate` would fit it to other people's pictures.
        calibrate_by: The same, with a fit for each group in these columns.
        fuse: Add the models' weighted sum, and each language model joined with the bundled network's features.
        train: The data for examples and fits. By default, 30% of the people in `data` are held out.
        fit_limit: The most pictures to fit on.
        layout: The layout of `data`, such as "utkface". By default it is detected.
        target: "real" or "apparent". By default real ages, if the data has any.
        by: Columns of the labels by which to compare errors.
        over: Age limits at which to score each model as an age check.
        false_accept_rate: The share of people in the five years under a limit who may pass, as 0.01 or "1%".
        charts: With `out`, also save each chart as "png", "svg" or "pdf".
        samples: With `out`, the number of faces to put in the report.
        detector: What finds the faces. By default, each model's own detector.
        settings: Model options, as for `load_model`. `max_cost` and `store` cover loaded models too.

    Returns:
        The scores, or with `dry_run` the estimated costs. If a spending cap or a quota stops the run, what was answered
        is scored and `stopped` says why. Where a model raises an exception, that picture counts as failed.

    Raises:
        DataError: if the data or an option is wrong, or `out` holds other results. No call has been made by then.
        ModelError: if a model is unknown or cannot run.
        StoppedError: if the run was stopped before any answer.
    """
    folder = None if out is None else Path(out)
    check_report(folder, charts, samples)
    check_target(target)
    limits, rate = read_age_checks(over, false_accept_rate)
    if rate and not limits:
        raise DataError("--false-accept-rate needs --over")
    config = BenchConfig(
        settings=Settings.of(settings),
        target=target,
        limit=None if limit is None else whole_number("limit", limit, 1),
        seed=whole_number("seed", seed),
        keep_seen=keep_seen,
        crop=crop,
        batch=batch,
        prompts=several(prompt),
        shots=[whole_number("shots", count, 0, MOST_SHOTS) for count in several(shots)] or [0],
        degradations=[Degradation.parse(str(text)) for text in several(degrade)],
        repeats=whole_number("repeats", repeats, 1, MOST_REPEATS),
        by=several(by),
        quality=quality,
        calibrate=calibrate,
        calibrate_by=several(calibrate_by),
        fuse=fuse,
        fit_limit=whole_number("fit_limit", fit_limit, 1),
        over=limits,
        false_accept_rate=rate or FALSE_ACCEPT_RATE,
    )
    dataset = read_dataset(data, layout)
    examples = None if train is None else read_dataset(train, shared_layout(train, layout), "train")
    check_groupings(dataset, [*config.by, *config.calibrate_by])
    check_groupings(examples or dataset, config.calibrate_by)
    if limits:
        check_real_ages(dataset)
    if folder:
        check_folder(folder, dataset, "bench")
        config = replace(config, calibrate_as_benched=_calibrated_as_benched(folder))

    models = _open_models(model, config.settings)
    check_backends(models, config)
    finders: dict[int, FaceFinder] = {}

    def find_faces(model: Model) -> FaceFinder:  # loaded on first use, since language models alone need none
        if id(model) not in finders:
            finders[id(model)] = model.load_detector(detector)
        return finders[id(model)]

    for opened in models.values():
        if detector is not None or opened.detector != "default":
            find_faces(opened)  # so that a wrong file is reported before any work
    if folder and not dry_run:
        folder.mkdir(parents=True, exist_ok=True)
    with job_budget(list(models.values()), config.settings, folder and folder / STORE_FILE, dry=dry_run):
        for opened in () if dry_run else models.values():
            opened.check()
        benchmark = Benchmark(models, dataset, examples, config, find_faces)
        if dry_run:
            return DryRun([runner.estimate_cost() for runner in benchmark.runners])
        run, results = benchmark.run()
        if folder:  # while the store's lock still keeps other runs out
            save_run(run, predictions_csv(results, run.dataset), folder, "bench")
    report = Report.of(run, stopped=str(benchmark.stopped) if benchmark.stopped else None)
    if folder:
        report.save(folder, charts=charts, samples=samples)
    return report


def _open_models(given: Models, settings: Settings) -> dict[str, Model]:
    """Returns the models by name. Those of a list that share a name, such as two lambdas, are numbered."""
    pairs = list(given.items()) if isinstance(given, Mapping) else [(None, model) for model in several(given)]
    if not pairs:
        raise ModelError("give at least one model")
    check_settings_apply([model for _, model in pairs], settings)
    addresses = [model for _, model in pairs if isinstance(model, str)]
    # A server's address and key are meant for the openai: models, if any of them lacks an address of its own.
    for_openai = any(name.startswith("openai:") and not OWN_SERVER.search(name) for name in addresses)

    models: dict[str, Model] = {}
    for name, model in pairs:
        if isinstance(given, Mapping) and not (isinstance(name, str) and name.strip()):
            raise ModelError(f"a model's name must be text, not {name!r}")
        is_other = for_openai and not str(model).startswith("openai:")
        opened = open_for_job(model, replace(settings, base_url=None, api_key_env=None) if is_other else settings)
        stem = name or (os.fspath(model) if isinstance(model, str | os.PathLike) else str(opened))
        names = (f"{stem} {number}" if number > 1 else stem for number in range(1, len(pairs) + 1))
        models[next(free for free in names if free not in models)] = opened
    return models


def _calibrated_as_benched(folder: Path) -> bool:
    """Returns whether the folder holds a run that 0.1.0 calibrated, which is resumed without any new question."""
    earlier = load_run(folder).settings if (folder / RUN_FILE).is_file() else {}
    return bool(earlier.get("calibrate_as_benched", earlier.get("calibrate") or earlier.get("calibrate_by")))
