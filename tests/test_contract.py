"""What holds for every job: it takes every kind of model, has its command's options, and returns plain records."""

import ast
import dataclasses
import inspect
import json
import pickle
import pkgutil
from importlib import import_module

import click
import numpy as np
import pytest
from fastapi.testclient import TestClient
from tiny_models import Echo, Forty, plain_onnx, tiny_classifier

import howold
from howold.ages import Calibration
from howold.models import Settings
from howold.server.app import create_app

JOBS = ["estimate", "check", "compare", "explain", "bench", "score", "calibrate", "train"]


def an_age(face):
    return 31.5


def probabilities(face):
    return np.bincount([29, 30, 30, 31], minlength=101) / 4


def plain_file(folder):
    return howold.load_model(plain_onnx(folder / "plain.onnx", [[0], [0], [0]]), preprocessing={})


def backend(folder):
    howold.register_backend("echo", Echo)
    return "echo:33"


# How to make each kind in a folder, and the age that it gives photo.jpg.
KINDS = {
    "function giving an age": (lambda folder: an_age, 31.5),
    "function giving probabilities": (lambda folder: probabilities, 30),
    "subclass": (lambda folder: Forty(), 40),
    "plain ONNX": (plain_file, 0),
    "Hugging Face classifier": (lambda folder: f"hf:{tiny_classifier(folder / 'classifier')}", 24.5),
    "registered backend": (backend, 33),
    "calibrated": (lambda folder: howold.Calibrated(Forty(), {"real": Calibration([0, 90], [10, 100], [5, 5])}), 50),
    "ensemble": (lambda folder: howold.Ensemble([probabilities, Forty()]), 35),
    "view average": (lambda folder: howold.ViewAverage(probabilities, scales=[1]), 30),
    "default": (lambda folder: "default", None),
    "accurate": (lambda folder: "accurate", None),
    "open": (lambda folder: "open", None),
}


def records(result, expected_type):
    """Returns the result's records, once it has shown all that results have in common."""
    assert isinstance(result, expected_type)
    rows = result.to_records()
    assert rows and all(type(row) is dict for row in rows)
    assert repr(json.loads(json.dumps(rows, allow_nan=False))) == repr(rows)  # no NumPy value, tuple or enum
    assert "<table>" in result._repr_html_() and len(repr(result)) < 500
    return rows


@pytest.mark.parametrize("kind", KINDS)
def test_every_kind_of_model_serves_in_every_job(kind, sample_files, fake_yunet, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    make, age = KINDS[kind]
    model = make(tmp_path)
    photo, labels, made = sample_files / "photo.jpg", sample_files / "photos.csv", set(tmp_path.iterdir())
    age = pytest.approx(howold.Estimator(model).estimate(photo)[0].age if age is None else age, abs=0.2)
    has_evidence = kind == "default" or (kind == "accurate" and bool(howold.load_model(model).evidence.sets))

    (row,) = records(howold.estimate(photo, model), howold.Result)
    assert row["age"] == age
    (row,) = records(people := howold.estimate(sample_files / "clip.mp4", model), howold.Result)
    assert isinstance(people[0], howold.Person) and row["status"] == "ok"
    (row,) = records(check := howold.check(photo, over=18, model=model), howold.Check)
    assert row["decision"] == ("over" if has_evidence else "undetermined") and bool(check) == has_evidence

    (row,) = records(howold.compare(photo, photo, model), howold.Comparison)
    assert row["change"] == 0
    assert len(records(explanation := howold.explain(photo, model, grid=2), howold.Explanation)) == 4
    assert explanation.face.age == age

    run = howold.bench(sample_files / "fgnet", {"mine": model})
    assert records(run, howold.Report) and run.metrics["mine"]["n"] == 6
    calibrated = howold.calibrate(labels, model)
    assert records(calibrated, howold.CalibrationResult)[0]["pictures"] >= 40
    assert set(tmp_path.iterdir()) == made  # nothing is written unless asked for

    howold.bench(sample_files / "fgnet", {"mine": model}, out="run")
    assert records(scores := howold.score("run"), howold.Report)
    assert scores.metrics["mine"]["mae"] == pytest.approx(run.metrics["mine"]["mae"], abs=0.01)

    assert pickle.loads(pickle.dumps(howold.Estimator(model))).estimate(photo)[0].age == age
    (before,), (after,) = (howold.estimate(photo, one) for one in (calibrated, pickle.loads(pickle.dumps(calibrated))))
    assert before.interval and (after.age, after.interval) == (before.age, before.interval)

    with TestClient(create_app(howold.load_model(model)), "http://127.0.0.1") as client:
        upload = {"file": photo.read_bytes()}
        assert client.post("/v1/estimate", files=upload).json()["faces"][0]["age"] == age
        assert client.post("/v1/check?over=18", files=upload).json()["decision"] == check.decision
        pair = dict.fromkeys(("before", "after"), photo.read_bytes())
        assert client.post("/v1/compare", files=pair).json()["change"] == 0


@pytest.mark.parametrize("job", JOBS)
def test_a_functions_keywords_cover_its_commands_options(job):
    command = getattr(import_module(f"howold.cli.{job}"), job)
    options = {max(p.opts, key=len)[2:].replace("-", "_") for p in command.params if isinstance(p, click.Option)}
    keywords = set(inspect.signature(getattr(howold, job)).parameters)
    if "options" in keywords:
        keywords |= set(inspect.signature(howold.Estimator).parameters)
    if "settings" in keywords:
        keywords |= {field.name for field in dataclasses.fields(Settings)}
    assert options and options - keywords <= {"format"}  # which only says how the command prints a result


def test_type_checkers_see_the_names_that_a_program_gets():
    imports = [node for node in ast.walk(ast.parse(inspect.getsource(howold))) if isinstance(node, ast.ImportFrom)]
    seen = {alias.asname: node.module for node in imports for alias in node.names if alias.asname}
    assert seen == {name: f"howold.{home}" for name, home in howold._HOMES.items()}
    assert all(getattr(howold, name).__name__ == name for name in howold.__all__)


def test_no_import_can_replace_an_exported_name():
    """Importing `howold.bench`, if there were such a module, would bind it over the function."""
    assert not {module.name for module in pkgutil.iter_modules(howold.__path__)} & set(howold.__all__)
    assert all(inspect.isfunction(getattr(howold, job)) for job in JOBS)
