"""Each kind of model, and the compositions. tests/test_contract.py takes every kind through every job."""

import json
import pickle
import threading
import time

import numpy as np
import pytest
from conftest import COLLINS, HOPPER, run
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageOps
from tiny_models import LABELS, Echo, Forty, plain_onnx, tiny_classifier

import howold
from howold.ages import Answer, Calibration, Distribution, Point
from howold.ages.classes import age_range
from howold.faces import ALIGNED, LOOSE, Framing

OLDER = {"real": Calibration([0, 90], [10, 100], [5, 5])}


def answer(model, colour="grey", **settings):
    model = howold.load_model(model, **settings)
    return model.answer(Image.new("RGB", (model.view.side,) * 2, colour))


@pytest.mark.parametrize(
    ("value", "status", "age"),
    [
        (31.5, "ok", 31.5),
        (0, "ok", 0),
        (-0.4, "ok", 0),
        (np.float32(7), "ok", 7),
        (np.array([[7.0]]), "ok", 7),
        (np.eye(101)[None, 40], "ok", 40),
        (Answer(Point(3)), "ok", 3),
        (None, "refused", None),
        (float("nan"), "unreadable", None),
        (-1, "unreadable", None),
        (1990, "unreadable", None),
    ],
)
def test_what_a_function_may_return(value, status, age):
    (face,) = howold.estimate(HOPPER, lambda face: value)
    assert (face.status, face.age) == (status, age)


@pytest.mark.parametrize("value", ["31", True, [20, 30], {"age": 3}, np.zeros(101), np.linspace(-3, 3, 101)])
def test_any_other_value_is_an_error_that_names_the_function(value):
    def mine(face):
        return value

    with pytest.raises(howold.ModelError, match="mine returned"):
        howold.estimate(HOPPER, mine)


def test_a_function_is_never_entered_twice_at_once():
    lock = threading.Lock()

    def fragile(face):
        assert lock.acquire(blocking=False)
        time.sleep(0.03)
        lock.release()
        return 30

    assert [result[0].age for result in howold.Estimator(fragile).stream([HOPPER] * 6, workers=3)] == [30] * 6


def test_a_model_is_shown_the_view_that_it_declares(hopper):
    pair = Image.new("RGB", (2 * hopper.width, hopper.height))
    for left in (0, hopper.width):
        pair.paste(hopper, (left, 0))
    for view, picture, sizes in [
        ("aligned", hopper, [(224, 224)]),
        (Framing(64, 1), hopper, [(64, 64)]),
        ("whole", hopper, [hopper.size]),
        ("whole", pair, [(448, 448)] * 2),  # or both faces would get one age
    ]:
        seen = []
        howold.estimate(picture, howold.FunctionModel(lambda face, seen=seen: seen.append(face.size), view=view))
        assert seen == sizes


def test_the_command_takes_a_function_by_name(tmp_path):
    (tmp_path / "mine.py").write_text("def age(face): return 31.5")
    done = run("estimate", HOPPER, "-m", "python:mine:age", "--format", "jsonl", cwd=tmp_path)
    assert json.loads(done.stdout)["age"] == 31.5
    assert "cannot import 'mine:nope'" in run("estimate", HOPPER, "-m", "python:mine:nope", cwd=tmp_path).stderr


@pytest.mark.parametrize("wrong", [None, 3, Forty])
def test_what_is_no_model_is_named(wrong):
    with pytest.raises(howold.ModelError, match=r"a model is a name|give an instance"):
        howold.load_model(wrong)


@pytest.mark.parametrize(
    ("label", "years"),
    [
        ("0-2", (0, 2)),
        ("Teenager 13\N{EN DASH}20", (13, 20)),
        ("age 01-10", (1, 10)),
        ("(25, 32)", (25, 32)),
        ("(60, 100)", (60, 80)),
        ("more than 70", (70, 90)),
        ("70+", (70, 90)),
        ("under 18", (0, 17)),
        ("12 and under", (0, 12)),
        ("30s", (30, 39)),
        (25, (25, 25)),
    ],
)
def test_class_labels(label, years):
    assert age_range(label) == years


@pytest.mark.parametrize("label", ["LABEL_3", "tabby cat", "6 months", "30-20", "1990"])
def test_a_label_that_is_no_age_is_refused(label):
    with pytest.raises(ValueError, match="is not an age"):
        age_range(label)


@pytest.mark.parametrize("channels_first", [True, False])
def test_a_plain_file_gets_the_stated_preprocessing(tmp_path, channels_first):
    path = plain_onnx(tmp_path / "plain.onnx", [[100], [0], [0]], channels_first=channels_first)
    with pytest.raises(howold.ModelError, match="--preprocessing"):
        howold.load_model(path)
    for stated, age in [
        ({}, 20),
        ({"channels": "bgr"}, 80),
        ('{"mean": [0.1, 0, 0], "std": 0.25}', 40),
        ({"scale": 0.01}, 51),
    ]:
        assert answer(path, (51, 0, 204), preprocessing=stated).real.age == pytest.approx(age, abs=0.01)
    for stated, cause in [({"size": 64}, "shape"), ({"men": 1}, "no field men"), ({"labels": LABELS}, "1 values")]:
        with pytest.raises(howold.ModelError, match=cause):
            howold.load_model(path, preprocessing=stated)


def test_a_plain_classifier_is_saved_with_its_preprocessing(tmp_path):
    path = plain_onnx(tmp_path / "plain.onnx", 30 * np.eye(3))
    plain = howold.load_model(path, preprocessing={"labels": LABELS})
    assert answer(plain, "lime").real.age == pytest.approx(24.5)
    with pytest.raises(howold.HowoldError, match="not a howold age model"):
        plain.save(path)
    howold.Calibrated(plain, OLDER).save(tmp_path / "mine.onnx")
    assert answer(tmp_path / "mine.onnx", "lime").real.age == pytest.approx(34.5, abs=0.1)


def test_a_hugging_face_classifier_needs_age_labels(tmp_path):
    assert answer(f"hf:{tiny_classifier(tmp_path / 'ages')}").real.age == pytest.approx(24.5, abs=0.1)
    with pytest.raises(howold.ModelError, match="not an age classifier: the label 'cat'"):
        howold.load_model(f"hf:{tiny_classifier(tmp_path / 'pets', ['cat', 'dog', 'fish'])}")


def test_an_ensemble_takes_the_geometric_mean_and_fails_with_any_member():
    def bell(centre):
        return lambda face: np.exp(-((np.arange(101) - centre) ** 2) / 50)

    both = answer(howold.Ensemble([bell(30), bell(42)], weights=[2, 1])).real
    assert both.age == pytest.approx(34, abs=0.05) and np.ptp(both.interval()) == pytest.approx(16.5, abs=0.2)
    assert answer(howold.Ensemble([bell(30), Forty()])).real == Point(pytest.approx(35, abs=0.01))
    assert answer(howold.Ensemble([bell(30), lambda face: None])).status == "refused"


def test_a_member_sees_its_own_view(hopper_face):
    wide = howold.FunctionModel(lambda face: Answer(), view="loose")
    (face,) = howold.estimate(HOPPER, howold.Ensemble(["default", wide]))
    assert face.age == pytest.approx(hopper_face.age, abs=2)
    assert face.decide(18) == "undetermined"  # the evidence was the member's, not the ensemble's


@given(st.lists(st.builds(Framing, st.integers(16, 300), st.floats(0.8, 3)), min_size=1, max_size=4))
def test_a_covering_view_loses_no_detail(framings):
    cover = Framing.covering(framings)
    assert all(f.margin <= cover.margin and f.side * cover.margin / f.margin <= cover.side + 0.5 for f in framings)


def test_reframing_keeps_the_landmarks_in_place():
    crop = Image.new("L", (LOOSE.side,) * 2)
    x, y = round(LOOSE.landmarks[0].real), round(LOOSE.landmarks[0].imag)
    crop.paste(255, (x - 3, y - 3, x + 3, y + 3))
    rows, columns = np.nonzero(np.asarray(ALIGNED.reframe(crop, LOOSE)) > 127)
    assert abs(complex(columns.mean() + 0.5, rows.mean() + 0.5) - ALIGNED.landmarks[0]) < 1


def test_averaging_over_views_ignores_a_mirror():
    model = howold.ViewAverage("default")
    crop = Image.open(COLLINS).convert("RGB").resize((model.view.side,) * 2)
    assert model.answer(crop).real.age == pytest.approx(model.answer(ImageOps.mirror(crop)).real.age, abs=0.05)


def test_nested_compositions_are_saved_whole(tmp_path):
    howold.register_backend("echo", Echo)
    plain = howold.load_model(plain_onnx(tmp_path / "plain.onnx", [[60], [0], [0]]), preprocessing={})
    members = [howold.ViewAverage("default", scales=[1]), howold.Calibrated(plain, OLDER), "echo:33"]
    model = howold.Calibrated(howold.Ensemble(members, [3, 2, 1]), OLDER)
    model.save(tmp_path / "mine.json")
    copy = pickle.loads(pickle.dumps(model))
    (tmp_path / "plain.onnx").unlink()
    assert isinstance(answer(model).real, Distribution)
    assert answer(tmp_path / "mine.json") == answer(model) == answer(copy)


@pytest.mark.parametrize("code", [Forty(), lambda face: 40, howold.Ensemble(["default", Forty()])])
def test_python_code_is_never_saved_in_silence(code, tmp_path):
    with pytest.raises(howold.ModelError, match="cannot be saved, because it is Python code"):
        howold.Calibrated(code, OLDER).save(tmp_path / "mine.json")
    assert not list(tmp_path.iterdir())


def test_a_second_calibration_replaces_the_first():
    assert answer(howold.Calibrated(howold.Calibrated(Forty(), OLDER), OLDER)).real.age == pytest.approx(50, abs=0.1)


def test_a_script_cannot_take_over_a_built_in_backend():
    with pytest.raises(howold.ModelError, match="prefix"):
        howold.register_backend("openai", Echo)


def test_a_spending_cap_cannot_be_copied(provider):
    model = howold.load_model("openai:m", base_url=provider.url, max_cost=1, price=(1, 1))
    with pytest.raises(howold.ModelError, match="spend max_cost again"):
        pickle.dumps(model)
