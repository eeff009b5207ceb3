import csv
import json
import random
import sqlite3
import subprocess
import time
from collections import Counter
from io import BytesIO

import numpy as np
import pytest
from conftest import COLLINS, COMMAND, HOPPER, ROCKET, grey, run
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from provider import HANG_UP, brightness, error, jpegs

import howold
from howold import ModelError, StoppedError, scoring
from howold.datasets import Sample
from howold.datasets.sampling import stratified_order
from howold.errors import DataError, HowoldError
from howold.media.degrade import Degradation
from howold.models.calls import batches

BOTH = pytest.mark.parametrize("backend", ["openai", "anthropic"])


def textured(age, seed):
    """Of the brightness that the server reads as `age`, with a fingerprint of its own."""
    pattern = np.random.default_rng(seed).permutation(np.repeat([-4, 4], 128)).reshape(16, 16)
    return Image.fromarray((2 * age + pattern).astype(np.uint8)).resize((32, 32), Image.Resampling.NEAREST)


def make_data(folder, count, seen_as=lambda age, n: age + 2):
    folder.mkdir()
    rows = [(f"{n}.png", 10 + n % 60, f"p{n // 2}", "ab"[n % 2]) for n in range(count)]
    for n, (name, age, _, _) in enumerate(rows):
        textured(seen_as(age, n), n).save(folder / name)
    (folder / "labels.csv").write_text("file,age,person,site\n" + "".join(",".join(map(str, r)) + "\n" for r in rows))
    return folder


@pytest.fixture
def photos(tmp_path):
    return make_data(tmp_path / "photos", 12)


@pytest.fixture
def bench(provider, tmp_path):
    def bench(data, models="openai:m", settings=None, **options):
        return howold.bench(data, models, out=tmp_path / "run", base_url=provider.url, **settings or {}, **options)

    return bench


class Middle:
    """Finds a face in the middle of any picture, so small that even a loose crop lies inside the picture."""

    def detect(self, picture):
        side = picture.width
        return [(0.375 * side, 0.375 * side, 0.25 * side, 0.25 * side)]


def rows(folder):
    with (folder / "predictions.csv").open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def test_the_demo_runs_straight_after_install(tmp_path):
    done = run("bench", "demo", "--quality", "--degrade", "blur=3", "--samples", "2", "--charts", "png", cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    figures = json.loads((tmp_path / "howold-run" / "metrics.json").read_text(encoding="utf-8"))
    assert (
        figures["default"]["n"] == 2 and figures["default"]["mae"] < 15 and "sharpness" in figures["default"]["groups"]
    )
    assert figures["default [blur=3]"]["interval_width"] > figures["default"]["interval_width"]
    assert (tmp_path / "howold-run" / "report.html").read_text(encoding="utf-8").count("data:image/jpeg") == 2


def test_a_run_scores_the_same_again_with_no_call_and_replies_stay_text(provider, photos, tmp_path):
    provider.says = lambda body: f"=<script>alert()</script> {brightness(body)}"
    models = ["-m", "openai:gpt-4o", "--base-url", provider.url, "-m", f"anthropic:m@{provider.url}"]
    done = run("bench", photos, *models, "--out", tmp_path / "run", "--samples", "3", "--format", "json")
    figures = json.loads(done.stdout)
    assert [(model["n"], model["mae"]) for model in figures.values()] == [(12, 2)] * 2
    assert [model["cost_per_1000"] for model in figures.values()] == [pytest.approx(0.77), None]
    assert all(row["reply"].startswith("'=<script>") for row in rows(tmp_path / "run"))
    page = (tmp_path / "run" / "report.html").read_text(encoding="utf-8")
    assert "<script>" not in page and "&lt;script&gt;" in page and "unknown for openai:gpt-4o" in page

    assert json.loads(run("score", tmp_path / "run", "--format", "json").stdout) == figures
    from_table = scoring.score(scoring.read_predictions([tmp_path / "run" / "predictions.csv"]), by=["site"]).as_json()
    assert from_table["openai:gpt-4o"]["intervals"] == figures["openai:gpt-4o"]["intervals"]
    assert len(provider.calls) == 24


def test_names_and_metadata_stay_here_and_the_picture_is_upright(provider, bench, tmp_path):
    (exif := Image.Exif()).update({0x0112: 6, 0x010E: "SECRET"})
    Image.new("RGB", (3000, 1500)).save(tmp_path / "SECRET.jpg", exif=exif, comment="SECRET", xmp=b"SECRET")
    (tmp_path / "labels.csv").write_text("file,age\nSECRET.jpg,30\n")
    bench(tmp_path / "labels.csv")
    (sent,) = jpegs(provider.calls[0])
    assert Image.open(BytesIO(sent)).size == (512, 1024)
    assert b"SECRET" not in sent and "SECRET" not in str([provider.calls, provider.headers])


def test_a_run_killed_at_random_loses_no_stored_reply(provider, tmp_path):
    photos, provider.delay, rng = make_data(tmp_path / "photos", 150), 0.01, random.Random(0)
    call = [
        "bench",
        photos,
        "-m",
        "openai:m",
        "--base-url",
        provider.url,
        "--out",
        tmp_path / "run",
        "--concurrency",
        4,
    ]
    stored = 0
    for _ in range(3):
        before, process = len(provider.calls), subprocess.Popen([*COMMAND, *map(str, call)], stderr=subprocess.DEVNULL)
        goal = before + rng.randint(10, 30)
        while len(provider.calls) < goal and process.poll() is None:
            time.sleep(0.001)
        process.kill()
        process.wait()
        database = sqlite3.connect(tmp_path / "run" / "replies.sqlite")
        earlier, (stored,) = stored, database.execute("SELECT count(*) FROM replies").fetchone()
        database.close()
        time.sleep(0.1)  # for the server to count what was on its way
        assert stored - earlier >= len(provider.calls) - before - 4  # all but those in flight
    before = len(provider.calls)
    figures = json.loads(run(*call, "--format", "json").stdout)["openai:m"]
    assert (figures["n"], figures["mae"], len(provider.calls) - before) == (150, 2, 150 - stored)


def test_a_dry_run_counts_and_writes_nothing(provider, photos, tmp_path):
    call = ["bench", photos, "-m", "openai:gpt-4o", "--out", tmp_path / "run", "--repeats", "2", "--format", "json"]
    (estimate,) = json.loads(run(*call, "--dry-run").stdout)  # and needs no key
    assert (estimate["calls"], estimate["likely_cost"]) == (24, pytest.approx(24 * 0.0008, rel=0.1))
    (estimate,) = json.loads(run("bench", photos, "-m", "default", *call[4:6], "--format", "json", "--dry-run").stdout)
    assert (estimate["calls"], estimate["most_cost"]) == (12, 0)
    assert not (tmp_path / "run").exists()


def test_a_bad_key_exits_with_its_cause_and_no_report(provider, photos, tmp_path):
    provider.script.extend([error(401, "Incorrect API key")] * 12)
    done = run("bench", photos, "-m", "openai:m", "--base-url", provider.url, "--out", tmp_path, "--concurrency", "1")
    assert done.returncode == 1 and "openai:m: the key was not accepted (HTTP 401: Incorrect API key)" in done.stderr
    assert len(provider.calls) <= 3 and not (tmp_path / "report.html").exists()


def test_what_was_paid_for_before_the_cap_is_scored(provider, photos, bench):
    settings = {"price": (1000, 0), "max_cost": 2}
    scores = bench(photos, settings=settings)
    assert scores.models["openai:m"].answered == len(provider.calls) == 6 and "spending cap" in scores.notes[0]
    assert bench(photos, settings=settings | {"max_cost": 9}).models["openai:m"].answered == len(provider.calls) == 12


def test_bad_data_is_reported_before_any_call(provider, photos, bench):
    with pytest.raises(DataError, match="no column colour"):
        bench(photos, by=["colour"])
    with pytest.raises(DataError, match="fitting needs 40"):
        bench(photos, calibrate=True)
    (photos / "3.png").unlink()
    with pytest.raises(DataError, match=r"1 of the pictures .*\n  line 5: 3\.png"):
        bench(photos)
    assert not provider.calls


def test_a_bad_picture_and_one_with_no_face_are_counted(bench, tmp_path):
    (tmp_path / "bad.jpg").write_bytes(HOPPER.read_bytes()[:500])
    (tmp_path / "labels.csv").write_text(f"file,age\n{HOPPER},77\n{ROCKET},1\nbad.jpg,3\n")
    scores = bench(tmp_path / "labels.csv", ["default", "openai:m"], crop=True)
    assert [model.failures for model in scores.models.values()] == [{"no_face": 1, "error": 1}] * 2


def test_a_users_own_predictions_are_not_replaced(photos, bench, tmp_path):
    (tmp_path / "run").mkdir()
    (tmp_path / "run" / "predictions.csv").write_text("mine")
    with pytest.raises(HowoldError, match="not from howold"):
        bench(photos)


@BOTH
def test_batches_are_split_halve_the_cost_and_are_cleared(backend, provider, photos, bench, monkeypatch):
    monkeypatch.setattr(batches, "MOST_BYTES", 8000)
    for _ in range(2):
        (figures,) = bench(photos, [f"{backend}:m"], batch=True, settings={"price": (10, 0)}).as_json().values()
        assert (figures["n"], figures["mae"], figures["cost_per_1000"]) == (12, 2, pytest.approx(1.5))
    sizes = [len(batch["requests"]) for batch in provider.batches.values()]
    assert sum(sizes) == 12 and len(provider.deleted) == len(sizes) > 1 and not provider.calls


@BOTH
def test_an_expired_batch_keeps_what_was_answered(backend, provider, photos, bench):
    provider.batch_answers = 5
    assert [m.failures for m in bench(photos, [f"{backend}:m"], batch=True).models.values()] == [{"failed": 7}]
    assert [m.answered for m in bench(photos, [f"{backend}:m"]).models.values()] == [12] and len(provider.calls) == 7


@BOTH
@pytest.mark.parametrize("retries", [0, 2])
def test_a_batch_whose_creation_went_unconfirmed_is_not_paid_twice(backend, retries, provider, photos, bench):
    provider.batch_script.append(HANG_UP)
    if not retries:
        with pytest.raises(StoppedError, match="batch API failed"):
            bench(photos, [f"{backend}:m"], batch=True, settings={"retries": 0})
    (model,) = bench(photos, [f"{backend}:m"], batch=bool(retries)).models.values()
    assert (model.answered, len(provider.batches), provider.calls) == (12, 1, [])


def test_batches_stay_within_the_cap_though_the_guess_of_tokens_is_low(provider, photos, bench):
    scores = bench(photos, batch=True, settings={"price": (1000, 0), "max_cost": 1, "detail": "low"})
    asked = sum(len(batch["requests"]) for batch in provider.batches.values())
    assert "spending cap" in scores.notes[0] and (len(provider.calls), asked) == (1, 4)  # 0.30 and 4 x 0.15


def test_a_batch_that_is_turned_down_or_lost_does_not_block_the_run(provider, photos, bench):
    provider.batch_script.append(error(404))
    with pytest.raises(StoppedError, match="404"):
        bench(photos, batch=True)
    assert bench(photos).models["openai:m"].answered == 12


def test_one_models_bad_key_keeps_the_others_report(provider, photos, bench):
    bench(photos)
    provider.script.extend([error(401)] * 12)
    assert [model.answered for model in bench(photos, ["openai:m", "openai:n"]).models.values()] == [12, 0]


def test_a_key_is_never_guessed_to_belong_to_a_server(provider, photos, monkeypatch, tmp_path):
    monkeypatch.setenv("MINE", "secret")
    with pytest.raises(ModelError, match="which one --api-key-env is for"):
        howold.bench(photos, [f"openai:m@{provider.url}", "anthropic:m"], api_key_env="MINE", dry_run=True)


def test_each_variant_meets_its_baseline(provider, photos, bench, tmp_path):
    (tmp_path / "mine.txt").write_text("\ufeffOlder, please.\n", encoding="utf-8")
    provider.says = lambda body: str(
        int(brightness(body)) + 5 * (body["messages"][0]["content"][1]["text"] == "Older, please.")
    )
    scores = bench(photos, prompt=["paper", f"@{tmp_path / 'mine.txt'}"], repeats=2)
    assert len(provider.calls) == 48 and list(scores.ranked) == ["openai:m"]
    assert {(c.first, c.second, c.difference.value, c.is_real) for c in scores.effects} == {
        ("openai:m [repeat 2]", "openai:m", 0, False),
        ("openai:m [mine prompt]", "openai:m", 5, True),
        ("openai:m [mine prompt, repeat 2]", "openai:m [mine prompt]", 0, False),
    }


@pytest.mark.parametrize("train", [False, True])
def test_examples_are_never_of_a_scored_person(train, provider, bench, tmp_path):
    photos = make_data(tmp_path / "photos", 20)
    other = make_data(tmp_path / "train", 40) if train else None  # its first half is the same pictures
    scores = bench(photos, shots=[0, 3], train=other)
    (examples,) = {tuple(t["content"] for t in body["messages"][1::2]) for body in provider.calls} - {()}
    scored_people = {sample.person for sample in scores.dataset.samples}
    assert len(examples) == 3 and scored_people.isdisjoint(f"p{(int(age) - 10) // 2}" for age in examples)


def test_calibration_and_fusion_mend_what_they_should(provider, bench, tmp_path):
    noise = np.random.default_rng(0).integers(-2, 3, 400)
    photos = make_data(tmp_path / "photos", 400, lambda age, n: age + 4 + 12 * (n % 2) + noise[n])
    figures = bench(photos, calibrate=True, calibrate_by="Site", crop=True, detector=Middle()).as_json()
    plain, overall, by_site = (figures[f"openai:m{mark}"] for mark in ("", " [calibrated]", " [calibrated by Site]"))
    assert plain["mae"] > 9 and 4 < overall["mae"] < 7 and by_site["mae"] < 1.6 and plain["n"] == 280
    assert (
        plain["interval_coverage"] is None and overall["interval_coverage"] > 82 and by_site["interval_coverage"] > 82
    )

    def erring(body):
        return str(int(brightness(body)) + (1 if body["model"] == "a" else -1) * (len(jpegs(body)[0]) % 7 - 3))

    provider.says = erring
    (tmp_path / "run").rename(tmp_path / "first run")
    figures = bench(
        make_data(tmp_path / "more", 140, lambda age, n: age), ["openai:a", "openai:b"], fuse=True
    ).as_json()
    assert figures["fusion"]["mae"] < 0.2 < 1 < figures["openai:a"]["mae"]


def test_features_help_a_blind_model_and_training_pictures_are_left_out(provider, bench, data):
    provider.says = lambda body: "30"
    scores = bench(data / "utkface" / "val", fuse=True, limit=40, fit_limit=60, train=data / "appa-real" / "val.csv")
    assert (
        scores.as_json()["openai:m [with the bundled network's features]"]["mae"]
        < 9
        < scores.as_json()["openai:m"]["mae"]
    )
    assert any("default was trained on 1, left out" in note for note in scores.notes)


def test_a_fingerprint_survives_a_new_size_and_encoding():
    from howold.media import open_picture
    from howold.media.fingerprints import Fingerprints, fingerprint

    known = Fingerprints.from_text(Fingerprints([fingerprint(open_picture(HOPPER))]).as_text())
    Image.open(HOPPER).resize((200, 234)).save(copy := BytesIO(), "JPEG", quality=50)
    assert [fingerprint(open_picture(picture)) in known for picture in (copy, COLLINS, grey(9))] == [True, False, False]


@given(st.lists(st.sampled_from([1, 25, 45, 80]), min_size=1, max_size=60), st.integers(0, 9), st.integers(1, 60))
def test_every_first_part_of_a_sample_keeps_the_mix_of_ages(ages, seed, limit):
    samples = [Sample(str(n), age) for n, age in enumerate(ages)]
    order = stratified_order(samples, seed)
    assert order == stratified_order(samples[::-1], seed) and sorted(s.name for s in order) == sorted(
        s.name for s in samples
    )
    chosen = Counter(sample.age for sample in order[:limit])
    assert all(abs(chosen[age] - count * chosen.total() / len(ages)) <= 1.5 for age, count in Counter(ages).items())


@pytest.mark.parametrize(
    ("mild", "harsh"), [("blur=0.3", "blur=3"), ("resolution=200", "resolution=20"), ("jpeg=60", "jpeg=3")]
)
def test_a_harsher_degradation_changes_more(mild, harsh, hopper):
    changes = [
        abs(np.asarray(Degradation.parse(how)(hopper), int) - np.asarray(hopper)).mean() for how in (mild, harsh)
    ]
    assert 0 < 2 * changes[0] < changes[1]


def by_brightness(face):
    return np.asarray(face).mean() / 2


@pytest.fixture
def here(tmp_path, monkeypatch):
    (folder := tmp_path / "here").mkdir()
    monkeypatch.chdir(folder)
    return folder


def test_a_function_is_benched_in_memory_and_its_report_can_be_saved(photos, here):
    models = {"=mine": howold.FunctionModel(by_brightness, view="whole"), "blind": lambda face: 30}
    scores = howold.bench(photos, models, detector=Middle(), over="12", false_accept_rate="5%")
    assert isinstance(scores, howold.Scores) and not list(here.iterdir())
    assert [(row["model"], row["mae"]) for row in scores.to_records()] == [("=mine", 2), ("blind", 14.5)]
    assert "<td>blind</td>" in scores._repr_html_() and "'blind': 14.5" in repr(scores)
    scores.save("report")
    assert json.loads((here / "report" / "metrics.json").read_text(encoding="utf-8")) == scores.metrics


def test_models_of_one_name_each_get_a_row(photos):
    scores = howold.bench(photos, [lambda face: 15, lambda face: 30], detector=Middle())
    assert {name: row["mae"] for name, row in scores.metrics.items()} == {"lambda": 3, "lambda 2": 14.5}


@pytest.mark.parametrize(
    "option",
    [{"limit": 0}, {"shots": 99}, {"degrade": "fog=1"}, {"over": 17.5}, {"target": "true"}, {"charts": "png"}],
    ids=str,
)
def test_a_bad_option_is_named(option, photos):
    with pytest.raises(DataError, match=next(iter(option))):
        howold.bench(photos, **option)


def test_paid_replies_outlive_a_run_that_was_given_no_folder(provider, photos, here):
    for out in (None, None, "run"):
        assert howold.bench(photos, "openai:m", base_url=provider.url, out=out).metrics["openai:m"]["n"] == 12
    (here / "howold-replies.sqlite").unlink()
    howold.bench(photos, "openai:m", base_url=provider.url, out="run")
    assert len(provider.calls) == 12


@pytest.mark.parametrize("batch", [False, True])
def test_a_compositions_paid_members_are_counted_capped_and_stored(batch, provider, photos, here):
    def run_pair(**options):
        members = [howold.load_model(f"openai:{name}", base_url=provider.url, price=(1000, 0)) for name in "ab"]
        pair = {"pair": howold.Ensemble([*members, by_brightness])}
        return howold.bench(photos, pair, out="run", detector=Middle(), batch=batch, **options)

    def asked():
        return len(provider.calls) + sum(len(batch["requests"]) for batch in provider.batches.values())

    assert (run_pair(dry_run=True).to_records()[0]["calls"], asked(), list(here.iterdir())) == (24, 0, [])
    assert "spending cap" in run_pair(max_cost=3.3).stopped if not batch else run_pair().stopped is None
    assert asked() == 24 if batch else 0 < asked() <= 11
    figures = run_pair().metrics["pair"]
    assert (figures["n"], asked(), figures["cost_per_1000"]) == (12, 24, pytest.approx(300 if batch else 600))


def test_a_loaded_model_keeps_its_own_cap_and_replies(provider, photos, here):
    model = howold.load_model("openai:m", base_url=provider.url, price=(1000, 0), max_cost=2, store="own.sqlite")
    for out in ("first", "second"):
        assert "cap of $2" in howold.bench(photos, model, out=out, max_cost=50).stopped
    (estimate,) = howold.bench(photos, "openai:m", base_url=provider.url, out="second", dry_run=True).estimates
    assert len(provider.calls) == estimate.stored == 6


def test_a_function_that_raises_costs_no_other_result(provider, photos, bench, caplog):
    def picky(face):
        return 1 / 0 if by_brightness(face) > 20 else 15

    scores = bench(photos, {"picky": howold.FunctionModel(picky, view="whole"), "paid": "openai:m"}, detector=Middle())
    assert (scores.metrics["picky"]["failures"], scores.metrics["paid"]["n"]) == ({"failed": 3}, 12)
    assert "picky raised an error for 3 pictures" in caplog.text
    with pytest.raises(ZeroDivisionError):
        howold.bench(photos, lambda face: 1 / 0, detector=Middle())


def test_a_model_that_stops_the_run_keeps_its_answers_and_is_asked_no_more(photos):
    quota = iter(range(5))

    def vendor(face):
        if next(quota, None) is None:
            raise StoppedError("the quota is spent")
        return 20

    scores = howold.bench(photos, vendor, detector=Middle())
    assert (scores.metrics["vendor"]["n"], scores.stopped) == (5, "vendor: the quota is spent")


@pytest.mark.parametrize("model", ["default", "openai:m"])
def test_a_calibrated_row_equals_the_file_that_calibrate_writes(model, provider, tmp_path, here):
    noise = np.random.default_rng(0).integers(-2, 3, 60)
    train = make_data(tmp_path / "train", 60, lambda age, n: age + 9 + noise[n])
    (test := tmp_path / "test").mkdir()
    for n in range(8):
        textured(25 + 4 * n, 100 + n).save(test / f"{n}.png")
    (test / "labels.csv").write_text("file,age\n" + "".join(f"{n}.png,{15 + 4 * n}\n" for n in range(8)))
    options = {"detector": Middle(), "base_url": provider.url, "store": "replies.sqlite"}
    checks = {"over": 18, "false_accept_rate": 0.3}

    row = howold.bench(test, model, train=train, calibrate=True, **options, **checks).metrics[f"{model} [calibrated]"]
    calls, path = len(provider.calls), "mine.onnx" if model == "default" else "mine.json"
    howold.calibrate(train, model, out=path, **options)
    shipped = howold.bench(test, path, **options, **checks).metrics[path]
    keys = ["n", "mae", "mbe", "interval_width", "interval_coverage", "age_checks"]
    assert [row[key] for key in keys] == [shipped[key] for key in keys] and row["n"] == 8
    assert len(provider.calls) == calls


def test_calibrate_takes_a_function_and_checks_its_output_first(tmp_path, here):
    photos, asked = make_data(tmp_path / "photos", 50, lambda age, n: age + 9), []
    with pytest.raises(ModelError, match="cannot be saved"):
        howold.calibrate(photos, asked.append, out="mine.json", detector=Middle())
    model = howold.calibrate(photos, howold.FunctionModel(by_brightness, view="whole"), detector=Middle())
    (row,) = model.to_records()
    assert isinstance(model, howold.Calibrated) and row["mae_after"] < 0.5 and row["mae_before"] == 9
    assert model.answer(grey(39)).real.age == pytest.approx(30, abs=0.5) and not asked and not list(here.iterdir())


def test_a_run_that_the_first_version_calibrated_is_resumed_with_no_new_call(provider, bench, tmp_path):
    photos = make_data(tmp_path / "photos", 140)
    bench(photos, ["openai:m"], fuse=True, detector=Middle())  # whole pictures, as that version asked for a fit
    record, calls = json.loads((path := tmp_path / "run" / "run.json").read_text()), len(provider.calls)
    path.write_text(json.dumps(record | {"howold": "0.1.0", "settings": {"models": ["openai:m"], "calibrate": True}}))
    (tmp_path / "run" / ".howold-results.json").unlink()
    for _ in range(2):
        assert bench(photos, calibrate=True).metrics["openai:m [calibrated]"]["mae"] < 0.5
    assert len(provider.calls) == calls
