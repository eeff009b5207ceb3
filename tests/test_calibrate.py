import json

import numpy as np
import pytest
from conftest import HOPPER, head, run
from PIL import Image

import howold
from howold.ages import Distribution, Point
from howold.ages.calibration import Calibration
from howold.network import BUNDLED


@pytest.mark.parametrize("as_estimate", [Point, lambda age: Distribution.laplace(age, 1)])
def test_a_correction_mends_bias_and_covers_in_every_range(as_estimate):
    rng = np.random.default_rng(0)
    said = rng.uniform(10, 60, 3000)
    truths = 1.2 * said + 3 + rng.normal(0, said / 10)
    correction = Calibration.fit([as_estimate(age) for age in said[:1000]], truths[:1000])
    fitted = [correction(as_estimate(age)) for age in said[1000:]]
    errors = np.array([estimate.age for estimate in fitted]) - truths[1000:]
    covered = np.array(
        [e.interval()[0] <= truth <= e.interval()[1] for e, truth in zip(fitted, truths[1000:], strict=True)]
    )
    for part in (said[1000:] < 25, said[1000:] > 45):
        assert abs(errors[part].mean()) < 0.8 and 0.85 < covered[part].mean() < 0.97


def test_a_fit_to_adults_does_not_make_children_adults():
    rng = np.random.default_rng(0)
    truths = rng.uniform(25, 35, 200)
    correction = Calibration.fit([Point(age) for age in truths + rng.normal(0, 4, 200)], truths)
    assert [correction(Point(age)).age for age in (5, 14)] == pytest.approx([5, 14], abs=0.5)
    assert correction(Point(17)).probability_over(18) < 0.9 and correction(Point(70)).age > 60


def test_a_model_that_always_says_the_same_can_be_corrected():
    correction = Calibration.fit([Point(25)] * 40, np.linspace(40, 60, 40))
    assert correction(Point(25)).age == pytest.approx(50, abs=0.6) and correction(Point(None)).age is None


@pytest.fixture(scope="module")
def photos(tmp_path_factory):
    folder = tmp_path_factory.mktemp("photos")
    for n in range(45):
        noise = np.random.default_rng(n).normal(0, 3, (175, 175, 3))
        Image.fromarray((np.asarray(head(100)) + noise).clip(0, 255).astype(np.uint8)).save(folder / f"{n}.png")
    (folder / "labels.csv").write_text("file,age\n" + "".join(f"{n}.png,{58 + n % 5}\n" for n in range(45)))
    return folder


def test_the_bundled_model_is_fitted_into_a_file_of_its_own(photos, tmp_path):
    done = run("calibrate", photos, "--out", tmp_path / "mine.onnx")
    assert "Real age, on 45 pictures" in done.stdout, done.stderr
    (before,), (after,) = (howold.estimate(photos / "0.png", model) for model in ("default", tmp_path / "mine.onnx"))
    assert before.age > 70 and after.age == pytest.approx(60, abs=1.5) and after.apparent_age == before.apparent_age
    assert after.decide(18) == "over"  # on the default's evidence, which it keeps


def test_ages_that_a_correction_would_not_improve_are_kept():
    from howold.ages import Answer
    from howold.datasets import Sample
    from howold.datasets.predict import Prediction
    from howold.studies.calibrate import fit_calibrations

    misses = np.random.default_rng(0).normal(0, 5, 30)
    pairs = [(20 + n, 20 + n + sign * miss) for n, miss in enumerate(misses) for sign in (1, -1)]
    predictions = [Prediction(Sample(str(age), age=age), "ok", answer=Answer(Point(said))) for said, age in pairs]
    calibrations, (result,) = fit_calibrations(predictions, ["real"])
    assert result.ages_kept and calibrations["real"](Point(23)).age == pytest.approx(23, abs=0.05)


def test_a_fit_to_adults_passes_nobody_whom_the_default_stops(data, tmp_path):
    if not (table := data.parent / "faults" / "checks" / "mostly_adults.csv").exists():
        pytest.skip("needs the faults folder beside HOWOLD_DATA")
    assert run("calibrate", table, "--out", tmp_path / "mine.onnx").returncode == 0
    teenagers = sorted((data / "fgnet").glob("*A1[3-7]*"))
    default, mine = (
        {result.file for result in howold.Estimator(model, thorough=True).stream(teenagers) if result.check(18)}
        for model in ("default", tmp_path / "mine.onnx")
    )
    assert len(teenagers) == 159 and mine <= default and len(default) <= 2


def test_a_hosted_model_decides_once_it_has_been_shown_teenagers(provider, photos, tmp_path):
    provider.says, path = lambda body: "20", tmp_path / "mine.json"
    rows = "".join(f"{photos / f'{n}.png'},{13 + n % 5},p{n}\n" for n in range(45))
    (tmp_path / "t.csv").write_text(f"file,age,person\n{rows}")
    done = run("calibrate", tmp_path / "t.csv", "-m", "openai:m", "--base-url", provider.url, "--out", path)
    assert "rate of 1%, the model passes nobody for a limit of 13 or 16 or 18 or 21" in done.stderr
    for said, rate, decision in [("60", 0.05, "over"), ("60", 0.01, "undetermined"), ("20", 0.05, "undetermined")]:
        provider.says = lambda body, said=said: said
        assert howold.check(HOPPER, 18, path, base_url=provider.url, false_accept_rate=rate).decision == decision


def test_a_hosted_model_gains_intervals_and_keeps_to_its_server(provider, photos, tmp_path, monkeypatch):
    provider.says, path = lambda body: "40", tmp_path / "mine.json"
    for _ in range(2):
        run("calibrate", photos, "-m", "openai:m", "--base-url", provider.url, "--prompt", "plain", "--out", path)
    assert len(provider.calls) == 45
    (face,) = howold.estimate(HOPPER, path, base_url=provider.url)
    assert face.interval[0] < 60 < face.interval[1] < 66
    assert "lacks evidence" in face.ruling(18).reason  # none of the photos is of a teenager
    assert provider.calls[-1]["messages"][0]["content"][1]["text"].startswith("How old is this person")

    monkeypatch.setenv("OPENAI_API_KEY", "set")
    for server in (provider.url, "https://api.openai.com/v1"):
        path.write_text(json.dumps(json.loads(path.read_text()) | {"server": server}))
        with pytest.raises(howold.ModelError, match="name it with --base-url"):
            howold.load_model(path)
    path.write_text(json.dumps(json.loads(path.read_text()) | {"settings": {"api_key_env": "HOME"}}))
    with pytest.raises(howold.ModelError, match="cannot set api_key_env"):
        howold.load_model(path, base_url=provider.url)


def test_the_labels_cannot_be_replaced_by_a_model(photos):
    assert "must be named NAME.onnx" in run("calibrate", photos, "--out", photos / "labels.csv").stderr


def test_a_fit_does_not_make_unknown_training_pictures_known(photos, tmp_path):
    onnx = pytest.importorskip("onnx")
    graph = onnx.load(BUNDLED / "age.onnx")
    onnx.helper.set_model_props(graph, {p.key: p.value for p in graph.metadata_props if p.key == "howold"})
    onnx.save(graph, tmp_path / "foreign.onnx")
    run("calibrate", photos, "-m", tmp_path / "foreign.onnx", "--out", tmp_path / "mine.onnx")
    assert howold.load_model().exposure_known and not howold.load_model(tmp_path / "mine.onnx").exposure_known
