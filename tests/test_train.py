"""Training, on copies of one face whose "age" is set by how they are lit and patterned."""

import json
import os
import pickle
import re
import shutil
import subprocess
import sys
import tempfile
import time

import numpy as np
import pytest
from click.testing import CliRunner
from conftest import COMMAND, ROCKET, ROOT, head, run
from PIL import Image

import howold
from howold.cli.methods import methods
from howold.datasets import DataSet, Sample, read_dataset
from howold.errors import DataError
from howold.faces import ALIGNED
from howold.network import BUNDLED
from howold.training import job
from howold.training.registry import list_recipes

pytest.importorskip("timm", reason="needs the train extra")

import torch

from howold.training import export, model_file, registry
from howold.training.config import TrainConfig
from howold.training.curves import Epoch, save_curves
from howold.training.data import splits
from howold.training.data.cache import Cache
from howold.training.data.faces import FaceLoader
from howold.training.experiment import DataSets, Experiment
from howold.training.trained_model import Validation

METHODS = list_recipes()
COUNT = 120


def made_face(age, seed):
    """Older ones are redder, and their stripes are turned further."""
    y, x = np.mgrid[:96, :96]
    stripes = 22 * np.sin(0.7 * (x * np.cos(age / 50) + y * np.sin(age / 50)))
    blotches = Image.fromarray(np.random.default_rng(seed).normal(0, 24, (12, 12)).astype(np.float32)).resize((96, 96))
    pixels = np.asarray(head(55)) * [0.6 + age / 150, 0.85, 1.1 - age / 150] + (stripes + blotches)[..., None]
    return Image.fromarray(pixels.clip(0, 255).astype(np.uint8))


@pytest.fixture(scope="module")
def photos(tmp_path_factory):
    folder, rows = tmp_path_factory.mktemp("photos"), ["file,age,person,gender,race"]
    for n in range(COUNT):
        made_face(age := 3 + n * 37 % 72, n).save(folder / f"{n}.png")
        rows.append(f"{n}.png,{age},p{n // 2},{'fm'[n % 2]},{'abc'[n % 3]}")
    (folder / "labels.csv").write_text("\n".join(rows) + "\n")
    return folder


def prepare(data, methods=(), sets=None, **config):
    recipes = [METHODS[name] for name in methods]
    return Experiment(DataSets(read_dataset(data), **sets or {}), recipes, TrainConfig(**config), data.parent / "cache")


@pytest.fixture(scope="module")
def small_experiment(photos):
    """With a backbone that is quick to export, and knows nothing but the colour of each part of the crop."""
    experiment = prepare(
        photos, METHODS, backbone="none", own_side=32, own_epochs=10, epochs=6, members=2, batch_size=16
    )
    backbone = experiment.features("none").backbone
    backbone.network, backbone.width = torch.nn.Sequential(torch.nn.AvgPool2d(48), torch.nn.Flatten()), 12
    return experiment


def test_the_command_lists_every_recipe():
    assert [line.split()[0] for line in run("methods").stdout.splitlines()] == [*METHODS, "lora"]


@pytest.mark.parametrize("method", METHODS)
def test_every_recipe_learns_and_its_export_agrees(method, small_experiment, tmp_path):
    fitted = small_experiment.fit(METHODS[method], small_experiment.train)
    trainer = fitted.trainer
    ages = trainer.labels.age
    assert fitted.val_error() < 0.7 * (ages[trainer.val] - ages[trainer.train].median()).abs().mean()

    expected = list(map(fitted.calibration(), fitted.estimates(trainer.val)))
    (tmp_path / "mine.onnx").write_bytes(model_file.export_model(small_experiment, fitted))
    estimator = howold.Estimator(tmp_path / "mine.onnx", cropped=True)
    found = [estimator.estimate(small_experiment.faces[row].source)[0] for row in trainer.val]
    agree = [
        np.allclose([f.age, *f.interval], [e.age, *e.interval()], atol=0.3)
        for f, e in zip(found, expected, strict=True)
    ]
    assert np.mean(agree) >= 0.85 and found[0].apparent_age is None  # a hard gate or a count may tip for a few


def test_the_default_starts_as_the_bundled_model(photos):
    experiment = prepare(photos, frozen=True, epochs=1, learning_rate=1e-12)
    fitted = experiment.fit(METHODS["default"], experiment.train)
    rows, bundled = fitted.trainer.val[:4], howold.load_model()
    crops = [
        Image.fromarray((255 * p).round().byte().permute(1, 2, 0).numpy())
        for p in experiment.dataset.pixels(rows, bundled.view)
    ]
    assert [e.age for e in fitted.estimates(rows)] == pytest.approx(
        [bundled.uncalibrated(c).real.age for c in crops], abs=0.05
    )


QUICK = ["--backbone", "kjaerran", "--side", "32", "--method", "l1", "--epochs", "12"]


def test_a_killed_run_resumes_to_the_same_model_and_lists_bad_rows(photos, tmp_path):
    rows = [f"{photos / line}" for line in (photos / "labels.csv").read_text().splitlines()[1:]]
    (tmp_path / "t.csv").write_text("\n".join(["file,age,person,gender,race", "gone.jpg,3", f"{ROCKET},4", *rows]))
    shutil.copyfile(BUNDLED / "age.onnx", tmp_path / "mine.onnx")
    call = ["train", tmp_path / "t.csv", *QUICK, "--out", tmp_path / "mine.onnx"]
    with subprocess.Popen([*COMMAND, *map(str, call)], stderr=subprocess.PIPE, text=True) as process:
        while not list(tmp_path.glob("howold-cache/*.pt")) and process.poll() is None:
            time.sleep(0.01)
        process.kill()
        said = process.stderr.read()
    assert "line 2: gone.jpg: No such file" in said and "line 3" in said and "no face" in said
    assert (tmp_path / "mine.onnx").read_bytes() == (BUNDLED / "age.onnx").read_bytes()

    done = run(*call)
    assert "resuming after epoch" in done.stderr and (tmp_path / "mine.curves.png").exists(), done.stderr
    whole = prepare(tmp_path / "t.csv", backbone="kjaerran", side=32, epochs=12)
    assert f"mean error is {whole.fit(METHODS['l1'], whole.train).val_error():.2f} years" in done.stdout
    assert not list(tmp_path.glob("howold-cache/*.pt"))
    loads = "import sys, howold; print(howold.estimate(*sys.argv[1:])[0].age > 0, 'torch' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", loads, photos / "0.png", tmp_path / "mine.onnx"]).split() == [
        b"True",
        b"False",
    ]


@pytest.mark.parametrize(("youngest", "has_evidence"), [(40, False), (13, True)])
def test_a_trained_model_checks_ages_only_on_held_out_teenagers(youngest, has_evidence, photos, tmp_path):
    names = [line.split(",")[0] for line in (photos / "labels.csv").read_text().splitlines()[1:]]
    rows = "".join(f"{photos / name},{youngest + number % 5}\n" for number, name in enumerate(names))
    (tmp_path / "t.csv").write_text(f"file,age\n{rows}")
    experiment = prepare(tmp_path / "t.csv", backbone="kjaerran", side=32, epochs=1)
    (tmp_path / "mine.onnx").write_bytes(
        model_file.export_model(experiment, experiment.fit(METHODS["l1"], experiment.train))
    )
    model = howold.load_model(tmp_path / "mine.onnx")
    (held,) = model.evidence.sets
    assert len(held.ages) == len(experiment.split(experiment.train)[1])
    assert (model.evidence.why_undecidable(howold.Decision.OVER, 18, 0.3) is None) == has_evidence
    check = howold.check(photos / names[0], 18, model)
    assert not check and "lacks evidence" in check.reason


def test_a_model_that_learnt_nothing_replaces_nothing(photos, tmp_path):
    (tmp_path / "t.csv").write_text("file,age\n" + "".join(f"{photos}/{n}.png,{30 + n % 7 // 6}\n" for n in range(50)))
    shutil.copyfile(BUNDLED / "age.onnx", tmp_path / "mine.onnx")
    (tmp_path / "mine.curves.png").write_text("of the good one")
    done = run("train", "t.csv", "--backbone", "none", "--method", "l1", "--out", "mine.onnx", cwd=tmp_path)
    assert done.returncode == 1 and "did not beat a constant guess" in done.stdout, done.stderr
    assert (tmp_path / "mine.onnx").read_bytes() == (BUNDLED / "age.onnx").read_bytes()
    assert (tmp_path / "mine.curves.png").read_text() == "of the good one"

    trained = (tmp_path / "mine.rejected.onnx").read_bytes()
    done = run("calibrate", photos, "--out", "mine.rejected.onnx", cwd=tmp_path)
    assert "name it with -m" in done.stderr and (tmp_path / "mine.rejected.onnx").read_bytes() == trained


def test_curves_replace_only_curves(tmp_path):
    Image.new("RGB", (1200, 420)).save(tmp_path / "theirs.png")
    for name in ("ours.png", "ours.png", "theirs.png"):
        save_curves({"l1": [Epoch(1, 2)]}, tmp_path / name)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["ours.png", "theirs-2.png", "theirs.png"]
    assert Image.open(tmp_path / "theirs.png").getbbox() is None


def test_a_failed_export_leaves_the_good_model(photos, tmp_path, monkeypatch):
    shutil.copyfile(BUNDLED / "age.onnx", tmp_path / "mine.onnx")
    to_onnx = export.to_onnx

    def faulty(network, *arguments, **options):
        network.predictor[1].offset += 9
        return to_onnx(network, *arguments, **options)

    monkeypatch.setattr(export, "to_onnx", faulty)
    with pytest.raises(howold.HowoldError, match="does not agree"):
        howold.train(photos, "svr", backbone="none", out=tmp_path / "mine.onnx", cache=photos.parent / "cache")
    assert (tmp_path / "mine.onnx").read_bytes() == (BUNDLED / "age.onnx").read_bytes()


def test_two_processes_train_one_model(photos, tmp_path):
    ranks = [
        subprocess.Popen(
            [*COMMAND, "train", photos, *QUICK, "--batch-size", "8", "--out", tmp_path / f"{rank}.onnx"],
            env=os.environ
            | {"RANK": f"{rank}", "WORLD_SIZE": "2", "MASTER_ADDR": "127.0.0.1", "MASTER_PORT": "29573"}
            | {"GLOO_SOCKET_IFNAME": "lo", "CUDA_VISIBLE_DEVICES": "", "OMP_NUM_THREADS": "1"},
            stdout=subprocess.PIPE,
            text=True,
        )
        for rank in range(2)
    ]
    said = [process.communicate()[0] for process in ranks]
    assert "mean error is" in said[0] and "did not beat a constant" not in said[0] and not said[1]
    assert [path.name for path in tmp_path.glob("*.onnx")] == ["0.onnx"]


def test_it_says_when_training_did_not_help():
    assert "did not beat the bundled model" in str(
        Validation(50, 4.0, {"the bundled model": 4.01, "a constant guess": 9})
    )
    assert "did not beat" not in str(Validation(50, 4.0, {"the bundled model": 4.5}))


def test_people_and_copies_stay_on_one_side(photos, tmp_path):
    Image.open(photos / "0.png").resize((150, 150)).save(tmp_path / "copy.jpg")
    rows = [f"{photos / line}" for line in (photos / "labels.csv").read_text().splitlines()[1:]]
    (tmp_path / "t.csv").write_text("\n".join(["file,age,person,gender,race", *rows, "copy.jpg,3,other"]))
    experiment = prepare(tmp_path / "t.csv")
    assert experiment.groups[0] == experiment.groups[1] == experiment.groups[-1]
    for parts in (
        experiment.split(experiment.train),
        splits.folds(experiment.groups, 3, 0),
        splits.folds(experiment.groups, None, 0),
    ):
        assert sorted(np.concatenate(parts)) == list(experiment.train)
        assert sum(len(set(experiment.groups[part])) for part in parts) == len(set(experiment.groups))


@pytest.mark.parametrize("genders", [["", ""], ["m", "Male"]])
def test_a_recipe_says_what_it_lacks(genders, tmp_path):
    (tmp_path / "t.csv").write_text("file,age,gender\n" + "".join(f"{n}.png,9,{genders[n % 2]}\n" for n in range(50)))
    with pytest.raises(DataError, match=r"deng needs a gender label.*--auxiliary"):
        prepare(tmp_path / "t.csv", ["dex", "deng"])


@pytest.mark.parametrize("kind", ["bands", "votes"])
def test_bands_and_single_votes_serve_as_labels(kind, photos, tmp_path):
    samples = read_dataset(photos).samples
    bands = ["file,age", *(f"{photos / s.name},{s.age // 10 * 10:.0f}-{s.age // 10 * 10 + 9:.0f}" for s in samples)]
    votes = ["file,vote", *(f"{photos / s.name},{s.age + off}" for s in samples for off in (-2, 2))]
    (tmp_path / "t.csv").write_text("\n".join(bands if kind == "bands" else votes))
    experiment = prepare(tmp_path / "t.csv", backbone="none", balance=True)
    fitted = experiment.fit(METHODS["default"], experiment.train)
    assert fitted.val_error() < 5 and experiment.target == {"bands": "real", "votes": "apparent"}[kind]
    assert kind == "bands" or np.allclose(experiment.labels.spread, 8**0.5)


def test_a_comparison_is_a_run(photos, tmp_path):
    done = run(
        "train",
        photos,
        "--backbone",
        "none",
        "--method",
        "svr",
        "--method",
        "l1",
        "--folds",
        3,
        "--out",
        tmp_path / "run",
    )
    figures = json.loads((tmp_path / "run" / "metrics.json").read_text(encoding="utf-8"))
    assert list(figures)[2] == "constant guess" and figures["svr"]["ahead_of"]["constant guess"]["real"], done.stderr
    assert figures["svr"]["n"] > 100 and figures["svr"]["interval_coverage"] > 80


def test_a_cache_in_a_users_folder_leaves_their_files(tmp_path):
    (tmp_path / ".gitignore").write_text("mine")
    Cache(tmp_path)
    assert (tmp_path / ".gitignore").read_text() == "mine"


def test_another_first_stage_never_resumes_from_this_ones_checkpoint(photos, tmp_path):
    header, *rows = (photos / "labels.csv").read_text().splitlines()
    for name, part in (("a", rows[:20]), ("b", rows[20:40]), ("main", rows[40:])):
        (tmp_path / f"{name}.csv").write_text("\n".join([header, *(f"{photos / row}" for row in part)]))
    used = []
    for name in "ab":
        stages = {"pretrain": [read_dataset(tmp_path / f"{name}.csv")]}
        experiment = prepare(tmp_path / "main.csv", sets=stages, backbone="kjaerran", side=32, epochs=1)
        experiment.fit(METHODS["l1"], experiment.train)
        used += experiment.checkpoints
    assert len(set(used)) == 4


def test_a_first_stage_is_learnt_from(photos, tmp_path):
    header, *rows = (photos / "labels.csv").read_text().splitlines()
    for name, part in (("first", rows[:60]), ("second", rows[60:])):
        (tmp_path / f"{name}.csv").write_text("\n".join([header, *(f"{photos / row}" for row in part)]))
    stages = {"pretrain": [read_dataset(tmp_path / "first.csv")]}
    experiment = prepare(tmp_path / "second.csv", sets=stages, backbone="none")
    first, second = experiment.fit(METHODS["l1"], experiment.train).trainer.state.curves.values()
    assert (
        second[0].error == pytest.approx(min(epoch.error for epoch in first)) and second[0].error < first[0].error / 2
    )


def test_the_function_returns_a_usable_model_and_leaves_no_files(photos, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    rows = [{"file": str(photos / s.name), "age": s.age} for s in read_dataset(photos).samples]
    model = howold.train(rows, method="coral", backbone="none", epochs="10")
    assert not [path for path in tmp_path.iterdir() if not path.name.startswith("torchinductor")]
    assert model.validation.beats() and len(model.curves["coral"]) > 1 and "coral" in repr(model)
    assert [row["model"] for row in model.to_records()] == ["coral", "the bundled model", "a constant guess"]

    shutil.copyfile(BUNDLED / "age.onnx", "mine.onnx")
    model.save("mine.onnx")
    faces = [howold.estimate(photos / "0.png", m)[0] for m in (model, "mine.onnx", pickle.loads(pickle.dumps(model)))]
    assert len({(face.age, face.interval) for face in faces}) == 1
    with pytest.raises(howold.HowoldError, match=r"NAME\.onnx"):
        model.save("mine.json")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"method": "corral"}, "no method 'corral'.*coral"),
        ({"method": []}, "at least one"),
        ({"method": ["dex", "coral"]}, "needs --test or --folds"),
        ({"method": [lambda t: 1, lambda t: 2], "folds": 2}, "two recipes are named lambda"),
        ({"method": "lora", "folds": 2}, "on its own"),
        ({"folds": 1}, "folds"),
        ({"folds": 2, "test": "t.csv"}, "not both"),
        ({"epochs": 0}, "epochs"),
        ({"seed": None}, "seed"),
        ({"learning_rate": float("nan")}, "learning_rate"),
        ({"device": "tpu"}, "cpu or gpu"),
    ],
)
def test_bad_options_are_refused_before_any_data_is_read(options, message):
    with pytest.raises(howold.HowoldError, match=message):
        howold.train("missing.csv", **options)


def test_listing_and_help_import_no_pytorch():
    code = "import sys, howold.cli.train, howold.cli.methods; howold.train; assert 'torch' not in sys.modules"
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.fixture
def recipe_file(monkeypatch):
    """The example of a new recipe in the docs, without its last line, which trains it."""
    monkeypatch.setattr(registry, "_registered", dict(registry._registered))
    examples = re.findall(r"```python\n(.*?)```", (ROOT / "docs" / "extending.md").read_text("utf-8"), re.DOTALL)
    (lines,) = [example.splitlines() for example in examples if "register_recipe" in example]
    assert len(lines) < 30
    return "\n".join(lines[:-1])


def test_a_registered_recipe_is_compared_like_any_other(recipe_file, photos):
    exec(recipe_file, scope := {})
    assert "focal" in [recipe.name for recipe in job._recipes("all", comparing=True)]
    scores = howold.train(photos, [scope["focal"], "l1"], backbone="none", folds=2, cache=photos.parent / "cache")
    assert isinstance(scores, howold.Scores)
    assert scores.metrics["focal"]["mae"] < scores.metrics["constant guess"]["mae"] / 2
    with pytest.raises(howold.HowoldError, match="built-in"):
        howold.register_recipe("coral", scope["focal"])


def test_an_installed_recipe_is_listed_and_loaded_on_use(recipe_file, tmp_path, monkeypatch):
    (tmp_path / "focal_recipe.py").write_text(recipe_file)
    (info := tmp_path / "mine-1.dist-info").mkdir()
    (info / "METADATA").write_text("Name: mine\nVersion: 1\n")
    (info / "entry_points.txt").write_text("[howold.recipes]\nfocal = focal_recipe:focal\nbroken = no_such:thing\n")
    monkeypatch.syspath_prepend(tmp_path)
    assert "\nfocal " in CliRunner().invoke(methods).output and "focal_recipe" not in sys.modules
    assert registry.find_recipe("focal").load() is sys.modules["focal_recipe"].focal
    version = registry.find_recipe("focal").version()
    assert registry.find_recipe("focal").version() == version
    (tmp_path / "focal_recipe.py").write_text(recipe_file.replace("** 2", "** 3"))
    assert registry.find_recipe("focal").version() != version
    with pytest.raises(howold.HowoldError, match="cannot import the recipe broken"):
        registry.find_recipe("broken")


def test_a_recipe_that_returns_no_head_is_refused(small_experiment):
    with pytest.raises(howold.HowoldError, match="must return a module"):
        small_experiment.fit(registry.find_recipe(lambda trainer: trainer.neck()), small_experiment.train)


def test_the_cache_tells_pictures_and_detectors_apart(tmp_path):
    def box_at(left):
        return lambda image: [(left, 20, 55, 55)]

    def crop(age, detector=None):
        dataset = DataSet("memory", tmp_path, [Sample("a", 30)], "", pictures={"a": made_face(age, 0)})
        (face,) = FaceLoader(cache, detector).find(dataset)
        return face.crop(ALIGNED, cache).tobytes()

    cache = Cache(tmp_path)
    assert len({crop(20), crop(20), crop(60), crop(20, box_at(17)), crop(20, box_at(23))}) == 4
