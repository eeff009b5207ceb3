"""Training, on copies of one face whose "age" is set by how they are lit and patterned."""

import json
import os
import shutil
import subprocess
import sys
import time

import numpy as np
import pytest
from conftest import COMMAND, ROCKET, head, run
from PIL import Image

import howold
from howold.datasets import read_dataset
from howold.errors import DataError
from howold.network import BUNDLED
from howold.training.catalogue import METHODS

pytest.importorskip("timm", reason="needs the train extra")

import torch

from howold.training import course, export, train
from howold.training.data import splits
from howold.training.data.cache import Cache
from howold.training.plan import Plan
from howold.training.progress import Epoch, Reporter
from howold.training.recipes import RECIPES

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


def take(data, methods=(), reporter=None, sets=None, **plan):
    return course.Course(
        course.Sets(read_dataset(data), **sets or {}),
        methods,
        Plan(**plan),
        data.parent / "cache",
        reporter or Reporter(),
    )


@pytest.fixture(scope="module")
def small_course(photos):
    """With a backbone that is quick to export, and knows nothing but the colour of each part of the crop."""
    taken = take(photos, METHODS, backbone="none", own_side=32, own_epochs=10, epochs=6, members=2, batch_size=16)
    backbone = taken.bank("none").backbone
    backbone.network, backbone.width = torch.nn.Sequential(torch.nn.AvgPool2d(48), torch.nn.Flatten()), 12
    return taken


def test_the_command_lists_every_recipe():
    assert [line.split()[0] for line in run("methods").stdout.splitlines()] == [*METHODS, "lora"]
    assert RECIPES.keys() == METHODS.keys()


@pytest.mark.parametrize("method", METHODS)
def test_every_recipe_learns_and_its_export_agrees(method, small_course, tmp_path):
    system = small_course.fit(method, small_course.train)
    lesson = system.lesson
    ages = lesson.labels.age
    assert system.val_error() < 0.7 * (ages[lesson.val] - ages[lesson.train].median()).abs().mean()

    expected = list(map(system.correction(), system.estimates(lesson.val)))
    train.save_model(small_course, system, method, tmp_path / "mine.onnx")
    estimator = howold.Estimator(tmp_path / "mine.onnx", cropped=True)
    found = [estimator.estimate(small_course.faces[row].path)[0] for row in lesson.val]
    agree = [
        np.allclose([f.age, *f.interval], [e.age, *e.interval()], atol=0.3)
        for f, e in zip(found, expected, strict=True)
    ]
    assert np.mean(agree) >= 0.85 and found[0].apparent_age is None  # a hard gate or a count may tip for a few


def test_the_default_starts_as_the_bundled_model(photos):
    taken = take(photos, frozen=True, epochs=1, learning_rate=1e-12)
    system = taken.fit("default", taken.train)
    rows, bundled = system.lesson.val[:4], howold.load_model()
    crops = [
        Image.fromarray((255 * p).round().byte().permute(1, 2, 0).numpy()) for p in taken.bank("bundled").pixels(rows)
    ]
    assert [e.age for e in system.estimates(rows)] == pytest.approx(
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
    whole = take(tmp_path / "t.csv", backbone="kjaerran", side=32, epochs=12)
    assert f"mean error is {whole.fit('l1', whole.train).val_error():.2f} years" in done.stdout
    assert not list(tmp_path.glob("howold-cache/*.pt"))
    loads = "import sys, howold; print(howold.estimate(*sys.argv[1:])[0].age > 0, 'torch' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", loads, photos / "0.png", tmp_path / "mine.onnx"]).split() == [
        b"True",
        b"False",
    ]


@pytest.mark.parametrize(("youngest", "has_evidence"), [(40, False), (13, True)])
def test_a_trained_model_checks_ages_only_on_held_out_teenagers(youngest, has_evidence, photos, tmp_path):
    from howold.training.train import save_model

    names = [line.split(",")[0] for line in (photos / "labels.csv").read_text().splitlines()[1:]]
    rows = "".join(f"{photos / name},{youngest + number % 5}\n" for number, name in enumerate(names))
    (tmp_path / "t.csv").write_text(f"file,age\n{rows}")
    course = take(tmp_path / "t.csv", backbone="kjaerran", side=32, epochs=1)
    save_model(course, course.fit("l1", course.train), "l1", tmp_path / "mine.onnx")
    model = howold.load_model(tmp_path / "mine.onnx")
    (held,) = model.evidence.sets
    assert len(held.ages) == len(course.split(course.train)[1])
    assert (model.evidence.lack(howold.Decision.OVER, 18, 0.3) is None) == has_evidence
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
    (reporter := Reporter()).curves.append(("l1", [Epoch(1, 2)]))
    Image.new("RGB", (1200, 420)).save(tmp_path / "theirs.png")
    for name in ("ours.png", "ours.png", "theirs.png"):
        reporter.save_curves(tmp_path / name)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["ours.png", "theirs-2.png", "theirs.png"]
    assert Image.open(tmp_path / "theirs.png").getbbox() is None


def test_a_failed_export_leaves_the_good_model(small_course, tmp_path, monkeypatch):
    (tmp_path / "mine.onnx").write_text("the good one")
    other = export.to_onnx(train._Whole(small_course.fit("svr", small_course.train)), 96, halved="none")
    monkeypatch.setattr(export, "to_onnx", lambda *_, **__: other)
    system = small_course.fit("svr", small_course.train)
    system.predictor[1].offset += 9
    with pytest.raises(howold.HowoldError, match="does not agree"):
        train.save_model(small_course, system, "svr", tmp_path / "mine.onnx")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["the good one"]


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
    assert (
        "did not beat the bundled model"
        in train.Errors(50, 4.0, {"the bundled model": 4.01, "a constant guess": 9}).verdict()
    )
    assert "did not beat" not in train.Errors(50, 4.0, {"the bundled model": 4.5}).verdict()


def test_people_and_copies_stay_on_one_side(photos, tmp_path):
    Image.open(photos / "0.png").resize((150, 150)).save(tmp_path / "copy.jpg")
    rows = [f"{photos / line}" for line in (photos / "labels.csv").read_text().splitlines()[1:]]
    (tmp_path / "t.csv").write_text("\n".join(["file,age,person,gender,race", *rows, "copy.jpg,3,other"]))
    taken = take(tmp_path / "t.csv")
    assert taken.groups[0] == taken.groups[1] == taken.groups[-1]
    for parts in (taken.split(taken.train), splits.folds(taken.groups, 3, 0), splits.folds(taken.groups, None, 0)):
        assert sorted(np.concatenate(parts)) == list(taken.train)
        assert sum(len(set(taken.groups[part])) for part in parts) == len(set(taken.groups))


@pytest.mark.parametrize("genders", [["", ""], ["m", "Male"]])
def test_a_recipe_says_what_it_lacks(genders, tmp_path):
    (tmp_path / "t.csv").write_text("file,age,gender\n" + "".join(f"{n}.png,9,{genders[n % 2]}\n" for n in range(50)))
    with pytest.raises(DataError, match=r"deng needs a gender label.*--auxiliary"):
        take(tmp_path / "t.csv", ["dex", "deng"])


@pytest.mark.parametrize("kind", ["bands", "votes"])
def test_bands_and_single_votes_serve_as_labels(kind, photos, tmp_path):
    samples = read_dataset(photos).samples
    bands = ["file,age", *(f"{photos / s.name},{s.age // 10 * 10:.0f}-{s.age // 10 * 10 + 9:.0f}" for s in samples)]
    votes = ["file,vote", *(f"{photos / s.name},{s.age + off}" for s in samples for off in (-2, 2))]
    (tmp_path / "t.csv").write_text("\n".join(bands if kind == "bands" else votes))
    taken = take(tmp_path / "t.csv", backbone="none", balance=True)
    system = taken.fit("default", taken.train)
    assert system.val_error() < 5 and taken.target == {"bands": "real", "votes": "apparent"}[kind]
    assert kind == "bands" or np.allclose(taken.labels.spread, 8**0.5)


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
        stages = {"pretraining": [read_dataset(tmp_path / f"{name}.csv")]}
        taken = take(tmp_path / "main.csv", sets=stages, backbone="kjaerran", side=32, epochs=1)
        taken.fit("l1", taken.train)
        used += taken.checkpoints
    assert len(set(used)) == 4


def test_a_first_stage_is_learnt_from(photos, tmp_path):
    header, *rows = (photos / "labels.csv").read_text().splitlines()
    for name, part in (("first", rows[:60]), ("second", rows[60:])):
        (tmp_path / f"{name}.csv").write_text("\n".join([header, *(f"{photos / row}" for row in part)]))
    stages = {"pretraining": [read_dataset(tmp_path / "first.csv")]}
    taken = take(tmp_path / "second.csv", reporter=(reporter := Reporter()), sets=stages, backbone="none")
    taken.fit("l1", taken.train)
    (_, first), (_, second) = reporter.curves
    assert (
        second[0].error == pytest.approx(min(epoch.error for epoch in first)) and second[0].error < first[0].error / 2
    )
