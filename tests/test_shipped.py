"""`accurate` and `open`. SigLIP's weights come from the real cache, so the first run downloads them."""

import hashlib
import json
import os
import pickle
import shutil
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from click.testing import CliRunner
from conftest import COLLINS, HOPPER, head
from fastapi.testclient import TestClient

import howold
from howold import hub, network
from howold.ages import Evidence, HeldOut
from howold.cli import commands
from howold.faces import ALIGNED, Framing
from howold.faces.appearance import Appearance
from howold.media import open_picture
from howold.models import crops_0_1_0, encoder, shipped
from howold.server.app import create_app

# Runs the command, and then prints what it has loaded.
RUN_AND_REPORT = """
import atexit, json, sys
from howold import __main__, network
report = lambda: {"modules": list(sys.modules), "bundled": network.bundled.cache_info().currsize}
atexit.register(lambda: print(json.dumps(report())))
__main__.main()
"""


@pytest.fixture
def accurate(monkeypatch):
    """The one instance that every job in the test gets."""
    model = shipped.SHIPPED["accurate"]("cpu")
    monkeypatch.setitem(shipped.SHIPPED, "accurate", lambda device: model)
    return model


@pytest.fixture
def encoded(monkeypatch):
    """The crops that the encoder was given. It loads its weights for the first."""
    crops, encode = [], encoder.Encoder.__call__
    monkeypatch.setattr(encoder.Encoder, "__call__", lambda self, crop: crops.append(crop) or encode(self, crop))
    return crops


@pytest.fixture
def loaded(monkeypatch):
    """The contents of every network that is loaded from now on."""
    contents, open_session = [], network._open_session

    def record(file, *arguments, **options):
        contents.append(file if isinstance(file, bytes) else file.read_bytes())
        return open_session(file, *arguments, **options)

    monkeypatch.setattr(network, "_open_session", record)
    network.bundled.cache_clear()
    crops_0_1_0._old_network.cache_clear()
    return contents


def non_commercial(contents):
    names = ("age", "accurate", "detector", "detector-0.1.0")
    return [name for name in names if (network.BUNDLED / f"{name}.onnx").read_bytes() in contents]


def by_library(photo, limit):
    return howold.check(photo, over=limit, model="accurate").decision


def by_command(photo, limit):
    arguments = ["check", str(photo), "--over", str(limit), "-m", "accurate", "-o", str(out := photo.parent / "o.json")]
    assert CliRunner().invoke(commands, arguments, catch_exceptions=False).exit_code == 0
    return json.loads(out.read_text())[0]["decision"]


def by_server(photo, limit):
    with TestClient(create_app(howold.load_model("accurate")), "http://127.0.0.1") as client:
        return client.post(f"/v1/check?over={limit}", files={"file": (photo.name, photo.read_bytes())}).json()[
            "decision"
        ]


@pytest.mark.parametrize("check", [by_library, by_command, by_server])
@pytest.mark.parametrize("name", ["photo.jpg", "clip.mp4"])
def test_a_check_asks_the_encoder_only_when_in_doubt(check, name, accurate, encoded, loaded, sample_files, tmp_path):
    photo = shutil.copyfile(sample_files / name, tmp_path / name)
    own_age = round(howold.estimate(photo)[0].age)
    accurate.slow.encoder = encoder.Encoder("cpu")  # one that no other test has loaded
    assert check(photo, 13) == "over" and not encoded
    assert (network.BUNDLED / f"{encoder.SIGLIP}.onnx").read_bytes() not in loaded
    accurate.slow.encoder = encoder.shared_encoder(encoder.SIGLIP, "cpu")
    check(photo, own_age)
    assert len(encoded) == (1 if name == "photo.jpg" else 2)


def test_a_doubtful_face_gets_the_answer_that_estimate_gives(accurate, hopper_face):
    (face,) = howold.estimate(HOPPER, accurate, thorough=True)
    checker = pickle.loads(pickle.dumps(howold.Estimator(accurate, thorough=True, age_check=(hopper_face.age, 0.01))))
    assert checker.estimate(HOPPER)[0].age == face.age != hopper_face.age


def test_calibrating_accurate_passes_nobody_whom_its_evidence_stops(accurate, sample_files, tmp_path):
    # The labels make this face read as 90, but the model's own evidence has people of 40 to 44 who read as 99.
    strict = HeldOut("strict", list(range(200)), [40 + n % 5 for n in range(200)], [99] * 200, [100] * 200)
    accurate.evidence = accurate.evidence.with_set(strict)
    labels = [{"file": str(sample_files / "photos" / f"{n}.jpg"), "age": 85 + n % 10} for n in range(40)]
    fitted = howold.calibrate(labels, "accurate", out=tmp_path / "mine.json")
    reopened = howold.load_model(tmp_path / "mine.json")
    (before,), (after,) = (howold.estimate(head(55), model) for model in (fitted, reopened))
    assert (after.age, after.interval) == (before.age, before.interval) and after.interval[0] > 75
    assert [howold.check(head(55), over=age, model=reopened).decision for age in (13, 45)] == ["over", "undetermined"]
    lenient = replace(after.answer, evidence=Evidence([replace(strict, lows=[0] * 200)]), uncorrected=after.answer.real)
    assert lenient.ruling(45).decision == "over"  # so it is the evidence that stops this face


def test_open_loads_no_non_commercial_weights(fake_yunet, loaded, sample_files, tmp_path, monkeypatch):
    from howold.cluster.job import _for_workers

    monkeypatch.chdir(tmp_path)
    photo, clip, labels = (sample_files / name for name in ("photo.jpg", "clip.mp4", "photos.csv"))
    howold.calibrate(labels, "open", limit=40, out="mine.onnx")
    howold.load_model("open").save("copy.onnx")
    howold.ViewAverage("open", mirror=False, scales=[1]).save("views.json")
    for model in ("open", "mine.onnx", "copy.onnx", "views.json", howold.Ensemble([lambda face: 30, "mine.onnx"])):
        assert howold.estimate(photo, model) and howold.check(clip, over=18, model=model).faces
    assert howold.estimate(photo, "open", boxes=[howold.estimate(photo, "open")[0].box])
    assert howold.compare(photo, photo, "open").changes
    howold.explain(photo, "open", grid=2)
    howold.bench(sample_files / "fgnet", "open", limit=2, quality=True, out="run")
    with pytest.raises(howold.DataError, match="fitting needs"):  # by then, it has chosen the network to fuse with
        howold.bench(sample_files / "fgnet", ["open", "views.json"], fuse=True)
    assert howold.Estimator(**pickle.loads(pickle.dumps(_for_workers({"model": "open"})))).attempt(clip)
    with TestClient(create_app(howold.load_model("open")), "http://127.0.0.1") as client:
        for path, file in (("estimate", photo), ("check?over=18", photo), ("check?over=18", clip)):
            assert client.post(f"/v1/{path}", files={"file": file.read_bytes()}).json()["faces"]
    assert not non_commercial(loaded)
    howold.estimate(photo)
    assert non_commercial(loaded) == ["age", "detector"]


@pytest.mark.parametrize("option", ["--model=accurate", "--model=open", "-mopen"])
def test_the_command_imports_no_heavy_library(option, tmp_path):
    from test_detectors import blue_spot_yunet

    detector = blue_spot_yunet(tmp_path / "yunet.onnx", 640)
    arguments = ["estimate", str(HOPPER), option, "--detector", str(detector), "--cropped", "--format", "csv"]
    done = subprocess.run(
        [sys.executable, "-c", RUN_AND_REPORT, *arguments], capture_output=True, text=True, check=True
    )
    _, row, report = done.stdout.splitlines()
    assert ",ok," in row and not {"torch", "onnx", "huggingface_hub"} & set(json.loads(report)["modules"])
    assert json.loads(report)["bundled"] == ("accurate" in option)


def test_open_finds_faces_with_the_real_yunet():
    if not (folder := os.environ.get("HOWOLD_YUNET")):
        pytest.skip("set HOWOLD_YUNET to a folder of YuNet files to run this test")
    file = min(name for name in os.listdir(folder) if name.endswith(".onnx"))  # noqa: PTH208
    detector = howold.load_detector(f"{folder}/{file}")
    (older,), (younger,) = (howold.estimate(photo, "open", detector=detector) for photo in (HOPPER, COLLINS))
    assert older.age > younger.age + 10 > 30


def test_the_encoder_agrees_with_transformers_in_float32():
    transformers, torch, onnx = map(pytest.importorskip, ("transformers", "torch", "onnx"))
    graph = onnx.load(network.BUNDLED / f"{encoder.SIGLIP}.onnx", load_external_data=False).graph
    stored = np.memmap(hub.fetch(hub.SIGLIP), np.float32, "r")
    places = {one.name: {entry.key: entry.value for entry in one.external_data} for one in graph.initializer}
    reference = transformers.SiglipVisionModel(transformers.SiglipVisionConfig()).eval()
    for name, weight in reference.state_dict().items():
        start = int(places[name.removeprefix("vision_model.")]["offset"]) // 4
        weight.copy_(torch.tensor(stored[start : start + weight.numel()]).reshape(weight.shape))
    for crop in (head(128), open_picture(COLLINS).whole().resize((224, 224))):
        pixels = torch.tensor(np.asarray(crop)).permute(2, 0, 1)[None] / 127.5 - 1
        with torch.no_grad():
            expected = reference(pixel_values=pixels).pooler_output
        features = torch.tensor(encoder.shared_encoder(encoder.SIGLIP, "cpu")(crop))
        assert torch.cosine_similarity(expected, features[None]).item() > 0.99


def test_a_faces_colours_do_not_depend_on_the_framing():
    picture = open_picture(HOPPER)
    (face,) = howold.load_detector().detect(picture)
    features, crop = np.arange(4, dtype=np.float32), Framing(224, 1.05).crop(picture, face.landmarks)
    usual = Appearance.of(ALIGNED.crop(picture, face.landmarks), features)
    told, untold = (usual.distances(Appearance.of(crop, features, margin))[1] for margin in (1.05, ALIGNED.margin))
    assert told < untold / 2


def test_accurate_ships_with_evidence_for_the_very_default_network():
    model = howold.load_model("accurate")
    assert model.slow.card["cascade"]["fast_sha256"] == hashlib.sha256(model.fast.network.content()).hexdigest()
    assert set(model.calibrations) == {"real", "apparent"}
    assert not any(model.evidence.why_undecidable(howold.Decision.OVER, limit, 0.01) for limit in (13, 16, 18, 21))
