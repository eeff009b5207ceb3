"""What howold 0.1.0 stored still opens and is not paid for again, and what its docs showed still works."""

import inspect
import json
import runpy
import shutil
import sqlite3
from contextlib import chdir, closing
from importlib import import_module
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from conftest import ROOT, head, run

import howold
from howold.faces import LOOSE, Detection, load_detector
from howold.media import open_picture
from howold.models import backend, crops_0_1_0, registry
from howold.models.calls import caller
from howold.network import BUNDLED

RELEASED = ROOT / "tests" / "released" / "0.1.0"
RECORDED = json.loads((RELEASED / "recorded.json").read_text())
OLD_DETECTOR = BUNDLED / "detector-0.1.0.onnx"
make = SimpleNamespace(**runpy.run_path(str(RELEASED / "make.py")))
BENCH = {"limit": 3, "shots": [0, 1], "degrade": "blur=2"}


@pytest.fixture(scope="module")
def pictures(tmp_path_factory):
    with chdir(folder := tmp_path_factory.mktemp("pictures")):
        make.write_pictures()
    return folder


@pytest.fixture(autouse=True)
def in_a_copy(pictures, tmp_path, monkeypatch):
    for folder in (pictures, RELEASED):
        shutil.copytree(folder, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def server(provider, monkeypatch):
    """The server's address is part of each key, so today's port is hashed as the one that 0.1.0 called."""
    digest = backend.digest

    def as_then(value):
        return digest(json.loads(json.dumps(value).replace(provider.url, RECORDED["url"])))

    monkeypatch.setattr(backend, "digest", as_then)
    monkeypatch.setattr(caller, "digest", as_then)
    (wrapper := Path("wrapper.json")).write_text(wrapper.read_text().replace(RECORDED["url"], provider.url))
    return {"base_url": f"{provider.url}/v1"}


@pytest.fixture
def same_arithmetic():
    if make.arithmetic(OLD_DETECTOR) != RECORDED["arithmetic"]:
        pytest.skip("this machine rounds differently, so 0.1.0 itself would make other crops than the recorded ones")


def replies(path):
    with closing(sqlite3.connect(path)) as store:
        return set(store.execute("SELECT * FROM replies"))


def test_model_files_give_the_ages_that_they_gave(server):
    # The tiny network is shown today's crop, whose brightness differs a little.
    assert make.ages("tiny.onnx") == pytest.approx(RECORDED["ages"]["tiny.onnx"], abs=1)
    landmarks = np.reshape(RECORDED["landmarks"]["head.png"], (1, 5, 2))
    for name, settings in {"tiny.onnx": {}, "wrapper.json": server}.items():
        (face,) = howold.Estimator(name, **settings).estimate("head.png", landmarks=landmarks)
        assert [face.age, *face.interval] == pytest.approx(RECORDED["ages"][name], abs=0.01)


@pytest.mark.parametrize("folder", ["whole", "crop"])
def test_a_run_is_scored_again(folder):
    stored = json.loads(Path(folder, "run.json").read_text())
    ages = zip(stored["models"]["openai:m"]["real"], stored["dataset"]["samples"], strict=True)
    mae = np.mean([abs(age - sample["age"]) for (age, _, _), sample in ages])
    scored = run("score", folder)
    assert scored.returncode == 0 and f"{mae:.2f}" in scored.stdout


@pytest.mark.parametrize("folder", ["whole", "crop"])
def test_a_run_resumes_with_no_call(folder, server, provider, request):
    if folder == "crop":
        request.getfixturevalue("same_arithmetic")
    before = json.loads(Path(folder, "run.json").read_text())["models"]
    howold.bench("few.csv", "openai:m", crop=folder == "crop", out=folder, **BENCH, **server)
    after = json.loads(Path(folder, "run.json").read_text())["models"]
    assert provider.calls == []
    assert after["openai:m"]["real"] == before["openai:m"]["real"]


def test_calibrating_again_makes_no_call(server, provider, same_arithmetic):
    Path("wrapper.json").unlink()
    howold.calibrate("many.csv", "openai:m", out="wrapper.json", **server)
    assert provider.calls == []


def test_estimate_and_explain_make_no_call(server, provider, same_arithmetic):
    model = howold.load_model("openai:m", store="estimate.sqlite", **server)
    assert [len(howold.estimate(name, model)) for name in make.FEW[:3]] == [2, 1, 1]
    assert len(howold.estimate("pair.png", model, thorough=True)) == 2
    assert howold.explain("wide.png", model, grid=2).effects
    assert provider.calls == []


@pytest.mark.parametrize("name", make.FEW)
def test_on_any_machine_the_crops_differ_from_the_old_ones_only_by_rounding(name, server):
    model, detector = howold.load_model("openai:m", store="estimate.sqlite", **server), load_detector()
    picture = open_picture(name)
    for face, points in zip(detector.detect(picture), RECORDED["landmarks"][name], strict=True):
        old = np.asarray(LOOSE.crop(crops_0_1_0.unconverted(picture), np.array(points).view(complex)), int)
        assert abs(old - crops_0_1_0.crop_for(model, detector, picture, face)).mean() < 0.02
        assert abs(old - LOOSE.crop(picture, face.landmarks)).mean() > 0.2


def test_an_old_store_stays_whole_and_no_new_reply_in_it_is_paid_twice(server, provider):
    before = replies("crop/replies.sqlite")
    for _ in range(2):
        howold.bench("few.csv", ["openai:m", "openai:new"], crop=True, prompt="fair", out="crop", limit=3, **server)
        assert len(provider.calls) == 6
    assert before < replies("crop/replies.sqlite")
    with closing(sqlite3.connect("crop/replies.sqlite")) as store:
        assert len(store.execute("SELECT * FROM backends_from_0_1_0").fetchall()) == 1


def test_a_store_that_was_filled_through_an_old_one_serves_alone(server, provider):
    model = howold.load_model("openai:m", store="estimate.sqlite", **server)
    howold.bench("few.csv", model, crop=True, out="new")
    provider.calls.clear()
    howold.bench("few.csv", "openai:m", crop=True, out="new", **server)
    assert provider.calls == []


def test_the_old_detector_runs_only_for_old_replies_and_the_bundled_detector(server, monkeypatch):
    monkeypatch.setattr(crops_0_1_0, "_old_network", lambda device: pytest.fail("the old weights were loaded"))
    for name in ("head.png", "wide.png"):
        assert howold.Estimator("openai:m", store="new.sqlite", **server).estimate(name)
    model = howold.load_model("openai:m", store="estimate.sqlite", **server)
    given = [Detection((30, 25, 70, 80), np.reshape(RECORDED["landmarks"]["head.png"], (5, 2)), 0.9)]
    assert howold.estimate("head.png", model, detector=lambda image: given)
    assert howold.Estimator(model).estimate("head.png", boxes=given)


def test_the_old_detector_file_serves_as_a_detector():
    estimator = howold.Estimator(detector=OLD_DETECTOR, thorough=True)
    (face,) = estimator.estimate("sideways.png")
    assert len(estimator.estimate("pair.png")) == 2
    assert len(estimator.estimate("sideways.png", boxes=[tuple(face.box)])) == 1
    assert [face.hidden for face in estimator.detector.detect(open_picture("head.png"))] == [0]


@pytest.mark.parametrize("page", sorted(RECORDED["examples"].keys() - {"cluster"}))
def test_the_examples_of_its_docs_run(page, provider, monkeypatch, capsys):
    shutil.copytree(ROOT / "examples", "examples")
    shutil.copy("pair.png", "party.jpg")
    monkeypatch.setenv("OPENAI_BASE_URL", f"{provider.url}/v1")
    monkeypatch.setenv("OPENAI_API_KEY", "key")
    if page == "video":
        _write_clip("clip.mp4")
    names = {}
    for example in RECORDED["examples"][page]:
        exec(example, names)
    assert capsys.readouterr().out
    if page == "models":
        monkeypatch.setitem(registry._registered, "vendor", names["Vendor"])
        assert [face.age for face in howold.estimate("head.png", "vendor:42")] == [42]
    if page == "video":
        (person,) = names["people"]
        assert person.box_at(person.first_seen) and Path("labelled.mp4").is_file()
        assert all(hasattr(person.sightings[0], name) for name in ("time", "box", "score"))


def _write_clip(path):
    av = pytest.importorskip("av")
    with av.open(path, "w") as clip:
        stream = clip.add_stream("mpeg4", rate=3, width=140, height=140)
        for frame in [*(av.VideoFrame.from_image(head(80)) for _ in range(4)), None]:
            clip.mux(stream.encode(frame))


def test_the_cluster_example_fits_todays_signatures():
    pytest.importorskip("ray")
    (example,), names = RECORDED["examples"]["cluster"], {}
    exec(example.partition("with joined")[0], names)  # joining a cluster is for the cluster's own tests
    for function, arguments in {names["joined"]: ["auto"], names["job"].plan: [], names["job"].run: []}.items():
        inspect.signature(function).bind(*arguments)
    assert "failures" in import_module("howold.cluster.job").Finished._fields


def test_the_names_that_its_docs_list_are_there():
    estimator = howold.Estimator(model="default", level=0.8, min_size=20, min_score=0.5, cropped=True, device="cpu")
    (result,) = estimator.stream(["head.png"], workers=1, on_skip=print)
    listed = [
        (howold, "Box Decision Estimator Face Person Result draw draw_video estimate load_model"),
        (howold, "HowoldError ModelError PictureError StoppedError"),
        (backend, "Backend PassingError Reply"),
        (estimator, "attempt estimate estimate_video stream"),
        (result, "file error duration first_frame_only skipped_faces small_faces other_faces"),
        (result[0], "box score status age interval interval_at distribution probability_over decide"),
        (result[0], "apparent_age apparent_interval apparent_interval_at apparent_distribution"),
        (result[0].box, "x y width height"),
    ]
    assert [name for owner, names in listed for name in names.split() if not hasattr(owner, name)] == []
