import csv
import json
import re

import numpy as np
import pytest
from conftest import HOPPER, run
from PIL import Image
from scipy.stats import binomtest

from howold.ages import Evidence, HeldOut, Point
from howold.datasets import read_dataset
from howold.errors import DataError
from howold.models.wrapper import Wrapper
from howold.report import contents
from howold.report.check_charts import check_charts
from howold.report.page import write_report
from howold.scoring import read_predictions, score
from howold.scoring.binomial import exact_interval, trials_needed
from howold.studies.bench import bench


@pytest.fixture
def table(tmp_path):
    def table(header, rows, name="model"):
        lines = [f"file,{header}", *(f"{n}.jpg," + ",".join(map(str, row)) for n, row in enumerate(rows))]
        (path := tmp_path / f"{name}.csv").write_text("\n".join(lines), encoding="utf-8")
        return path

    return table


def checked(path, limit=18, **options):
    """The first model's figures, and the notes."""
    scores = score(read_predictions([path]), over=[limit], **options)
    return next(iter(scores.as_json().values()))["age_checks"][str(limit)], " ".join(scores.age_checks[0].notes)


def counts(rate):
    return rate["count"], rate["people"]


@pytest.mark.parametrize("total", [1, 2, 7, 100, 1234, 200_000])
def test_intervals_are_scipys(total):
    for count in {0, 1, total // 100, total // 3, total - 1, total}:
        assert exact_interval(count, total) == pytest.approx(binomtest(count, total).proportion_ci(), abs=1e-9)


@pytest.mark.parametrize(("share", "needed"), [(0.05, 72), (0.01, 368), (0.001, 3688)])
def test_the_people_needed_to_show_a_rate(share, needed):
    assert trials_needed(share) == needed
    assert binomtest(0, needed).proportion_ci().high <= share < binomtest(0, needed - 1).proportion_ci().high


def test_each_age_has_its_rate_and_no_answer_never_passes(table):
    rows = [(12.9, 30), (13, 17.99), (17, 18), (17.9, ""), (18, 18), (18, 17), (27, ""), (28, 40), (60, 50)]
    found, _ = checked(table("true_age,age", rows))
    rule = found["threshold_at_limit"]
    by_age = {age: counts(rate) for age, rate in rule["by_age"].items()}
    assert by_age == {"0-12": (1, 1), "13": (0, 1), "17": (1, 2), "18": (1, 2), "27": (0, 1), "28+": (2, 2)}
    accepts, held = rule["false_accepts"], rule["held_back"]
    assert (counts(accepts), accepts["unanswered"], counts(held), held["unanswered"]) == ((1, 3), 1, (2, 5), 1)
    assert [accepts["low"] / 100, accepts["high"] / 100] == pytest.approx(binomtest(1, 3).proportion_ci())
    curve = {p["threshold"]: (p["false_accepts"]["count"], p["held_back"]["count"]) for p in found["trade_off"]}
    assert [curve[threshold] for threshold in (17, 18, 18.5, 41)] == [(2, 1), (1, 2), (0, 3), (0, 4)]


def test_many_photos_of_one_person_are_one_person_at_their_worst(table):
    rows = [(17, 15, "ann")] * 500 + [(17, 19, "ann"), (17, 15, "bob"), (20, 25, "cy"), (20, 17, "cy")]
    found, notes = checked(table("true_age,age,person", rows))
    rule = found["threshold_at_limit"]
    assert counts(rule["false_accepts"]) == (1, 2) and rule["false_accepts"]["pictures"] == 502
    assert counts(rule["held_back"]) == (1, 1) and counts(rule["by_age"]["20"]) == (0, 1)
    assert found["fitted_threshold"] is None and "too few people" in found["missing"]["fitted_threshold"]
    assert "aged 13-17: 2. That is too few" in notes


def test_the_fitted_threshold_is_the_lowest_that_keeps_the_rate(table):
    teenagers = [(13 + n % 5, 10 + n / 10) for n in range(200)]  # read as 10 to 29.9
    path = table("true_age,age", [*teenagers, (5, 60), (30, 29), (30, 29.1)])
    rule = checked(path, false_accept_rate=0.05)[0]["fitted_threshold"]
    assert (rule["threshold"], counts(rule["false_accepts"]), counts(rule["held_back"])) == (29.1, (9, 200), (1, 2))
    assert checked(path, false_accept_rate=0.001)[0]["fitted_threshold"] is None


def test_no_threshold_is_fitted_without_the_hardest_ages(table):
    found, notes = checked(table("true_age,age", [(13 + n % 4, 15) for n in range(400)]))
    assert found["fitted_threshold"] is None and "No threshold is fitted at 18" in notes


@pytest.mark.parametrize(
    ("estimates", "verdict"),
    [
        ([15] * 72, "met"),
        ([15] * 71, "too few people to tell"),
        ([15] + [""] * 200, "too few people to tell"),
        ([15] * 90 + [20] * 10, "too few people to tell"),
        ([15] * 89 + [20] * 11, "missed"),
    ],
)
def test_a_rate_is_met_or_missed_only_by_its_whole_interval(estimates, verdict, table):
    found, _ = checked(table("true_age,age", [(17, age) for age in estimates]), false_accept_rate=0.05)
    assert found["threshold_at_limit"]["verdict"] == verdict


def test_the_youngest_of_the_five_years_cannot_show_that_a_rate_is_met(table):
    found, _ = checked(table("true_age,age", [(13, 17)] * 400))
    assert found["threshold_at_limit"]["verdict"] == "too few people to tell"
    assert "the 400 here count as 0, because too few are in the years nearest" in found["threshold_at_limit"]["caveat"]


def test_people_who_count_as_fewer_are_explained(table):
    _, notes = checked(table("true_age,age", [(15, 15)] * 102 + [(17, 15)] * 18))
    assert "aged 13-17: 120." in notes and "the 120 here count as 45, because too few are in the years nearest" in notes


def test_a_verdict_that_is_not_the_intervals_says_why(table):
    path = table("true_age,status,decision_18", [(17, "ok", "under")] * 10 + [(17, "no_face", "")] * 390)
    line = contents.for_terminal(score(read_predictions([path])))[0].plain()[1]
    assert "0 of 400" in line and "too few people to tell (it takes 368 with an answer, and there are 10)" in line


@pytest.mark.parametrize(
    "unasked", [[], [("error", "undetermined", 18)] * 391, [("failed", "", 18)] * 391, [("ok", "under", 21)] * 391]
)
def test_pictures_that_were_never_asked_about_are_left_out(unasked, table):
    truth = read_dataset(table("age", [(17,)] * 400 + [(30,)], "truth"))
    path = table("status,decision,limit", [("ok", "under", 18)] * 10 + unasked)
    scores = score(read_predictions([path], truth), over=[18])
    line = contents.for_terminal(scores)[0].plain()[1]
    assert "0.0 (0.0 to 30.8; 0 of 10; 390 left out)" in line and "- (no people; 1 left out)" in line
    assert "390 aged 13-17 and 1 aged 18+" in " ".join(scores.age_checks[0].notes)


CHECK_HEADER = "true_age,decision,limit,false_accept_rate,youngest_age"
CHECK_ROWS = [(15, "under", 18, 0.05, 12), (17, "undetermined", 18, "5%", 19), (30, "over", 18, 0.05, 33)]


def test_a_table_of_checks_is_held_to_its_own_rate(table):
    found, notes = checked(path := table(CHECK_HEADER, CHECK_ROWS))
    assert found["false_accept_rate"] == found["own_decision"]["made_for"] == 0.05 and "repeat" not in notes
    assert found["threshold_at_limit"] is None
    assert "rate of 5%; for 1%, repeat the check" in checked(path, false_accept_rate=0.01)[1]
    assert "does not say for which false-accept rate" in checked(table("true_age,decision_18", [(17, "over")]))[1]
    with pytest.raises(DataError, match="differ in false_accept_rate"):
        checked(table(CHECK_HEADER, [*CHECK_ROWS, (30, "over", 18, 0.01, 33)]))


def test_a_report_of_decisions_explains_only_what_it_shows(table, tmp_path):
    write_report(score(read_predictions([table(CHECK_HEADER, CHECK_ROWS)])), tmp_path / "out")
    page = re.sub(r"base64,[^\"]*", "", (tmp_path / "out" / "report.html").read_text("utf-8"))
    assert re.search(r"Scored on \d{4}-\d\d-\d\d", page) and "made for 5%" in page
    assert not re.search("fitted|Read as|MBE|MAPE|bootstrap", page)


@pytest.mark.parametrize(
    ("ages", "axis"),
    [
        ((16, 19), ["0-12", *map(str, range(13, 28)), "28+"]),
        (("3-9", "10-19", "20-29"), ["3-9", "10-19", "20-29"]),
        (("8-12", "25-32"), ["8-12", "18", "25-32"]),
    ],
)
def test_the_chart_has_the_limit_and_does_not_join_across_a_gap(ages, axis, table):
    scores = score(read_predictions([table("true_age,decision_18", [(age, "over") for age in ages])]))
    (axes,) = next(check_charts(scores, scores.age_checks[0])).figure.axes
    assert [label.get_text() for label in axes.get_xticklabels()] == axis
    drawn = np.flatnonzero(~np.isnan(np.array(axes.lines[0].get_ydata(), float)))
    assert [axis[place] for place in drawn] == [str(ages[0]), str(ages[-1])]


def test_decisions_are_not_ranked_beside_ages(table):
    paths = [table(CHECK_HEADER, CHECK_ROWS, "checked"), table("age", [(14,), (19,), (31,)], "ages")]
    scores = score(read_predictions(paths), over=[18])
    for shown in (contents.for_terminal(scores), contents.for_print(scores)):
        assert next(one.title for one in shown if "checked" in one.markdown()) == "Age check at 18"


def test_groups_have_their_own_rates(table):
    rows = [(17, 19, "north"), (17, 20, "north"), (17, 15, "south"), (30, 16, "south")]
    sites = checked(table("true_age,age,site", rows), by=["site"])[0]["threshold_at_limit"]["groups"]["site"]
    assert [counts(site["by_age"]["17"]) for site in sites.values()] == [(2, 2), (0, 1)]
    assert [site["held_back"]["value"] for site in sites.values()] == [None, 100]


def test_a_band_that_spans_the_limit_is_on_neither_side(table):
    found, notes = checked(table("true_age,age", [("3-9", 20), ("10-19", 20), ("20-29", 17), ("30-39", 35)]))
    rule = found["threshold_at_limit"]
    assert list(rule["by_age"]) == ["3-9", "20-29", "30-39"] and "spans 18, left out of that check: 1" in notes
    assert (counts(rule["false_accepts"]), counts(rule["held_back"])) == ((0, 0), (1, 2))


def test_a_tables_own_decision_stands_beside_the_thresholds(table):
    rows = [(17, 20, "ok", "undetermined"), (17, 30, "ok", "Over"), (17, 30, "refused", "over"), (19, 9, "ok", "under")]
    path = table("true_age,age,status,decision_18", rows)
    found, _ = checked(path)
    own = found["own_decision"]
    assert (counts(own["false_accepts"]), own["false_accepts"]["unanswered"]) == ((1, 3), 1)
    assert counts(own["called_under"]) == (1, 1) and counts(found["threshold_at_limit"]["false_accepts"]) == (2, 3)
    found, notes = checked(path, 21)
    assert found["own_decision"] is None and "decisions for 18, but none for 21" in notes


@pytest.mark.parametrize(
    ("header", "row", "cause"),
    [
        ("true_age,age,decision_18", (17, 20, "yes"), "the decision 'yes'"),
        ("true_age,decision,limit", (17, "over", ""), "line 2: a decision needs its limit"),
        ("true_age,decision", (17, "over"), "nor a decision with its limit"),
        ("true_age,decision,limit", (17, "over", 21), "decisions only for 21, so it cannot be scored at 18"),
        (CHECK_HEADER, (17, "over", 18, 5, 30), "the false_accept_rate '5'"),
        ("decision,limit,youngest_age", ("over", 18, 30), "no true_age column"),
        ("age,decision,limit,youngest_age", (17, "over", 18, 30), "name it true_age"),
        ("true_apparent_age,prediction", (17, 20), "needs real ages"),
    ],
)
def test_what_cannot_be_checked_is_refused(header, row, cause, table):
    with pytest.raises(DataError, match=cause):
        checked(table(header, [row]))


def test_the_table_of_howold_check_is_scored_with_no_ages(tmp_path):
    run("check", HOPPER.parent, "--over", 16, "-o", tmp_path / "ours.csv")
    with (tmp_path / "ours.csv").open(encoding="utf-8") as file:
        passed = sum(row["decision"] == "over" for row in csv.DictReader(file))
    (tmp_path / "truth.csv").write_text("file,age\ngrace_hopper.jpg,77\neileen_collins.jpg,42\nrocket.jpg,15\n")
    done = run("score", tmp_path / "ours.csv", "--truth", tmp_path / "truth.csv", "--out", tmp_path / "out")
    assert done.returncode == 0 and "Ages 11-15 passed" in done.stdout and "MAE" not in done.stdout
    found = json.loads((tmp_path / "out" / "metrics.json").read_text(encoding="utf-8"))["ours"]
    own = found["age_checks"]["16"]["own_decision"]
    assert counts(own["held_back"]) == (2 - passed, 2) and own["false_accepts"]["unanswered"] == 1
    assert found["failures"] == {"no_face": 1}


def test_every_output_has_the_report(table, tmp_path):
    rows = [(n % 40, n % 40 + n % 7, "fm"[n % 3 == 0], "over" if n % 40 > 24 else "undetermined") for n in range(400)]
    path, out = table("true_age,age,sex,decision_18", rows), tmp_path / "out"
    done = run("score", path, "--over", 18, "--over", 3, "--false-accept-rate", "5%", "--out", out, "--charts", "svg")
    assert done.returncode == 0 and "Warning" not in done.stderr
    for text in [done.stdout, *((out / n).read_text("utf-8") for n in ("tables.md", "tables.tex", "report.html"))]:
        for words in ("Ages 13-17 passed", "Ages 0-2 passed", "Own decision", "0.0 to 7.1; 0 of 50", "Sex", "fitted"):
            assert words in text
    assert {chart.stem for chart in out.glob("over-18-*")} == {f"over-18-{n}" for n in ("ages", "trade-off", "by-sex")}


def test_a_rate_needs_a_limit(table, tmp_path):
    for call in (["score", table("true_age,age", [(17, 20)])], ["bench", "demo"]):
        done = run(*call, "--false-accept-rate", "5%", cwd=tmp_path)
        assert done.returncode == 2 and "needs --over" in done.stderr


@pytest.fixture
def benched(provider, tmp_path):
    """A whole face, one that is cut off and none, all labelled 17, before a model that reads each as 40."""
    hopper = Image.open(HOPPER)
    images = {"whole": hopper, "cut": hopper.crop((235, 0, 512, 600)), "blank": Image.new("RGB", (99, 99))}
    for name, image in images.items():
        image.save(tmp_path / f"{name}.jpg")
    (tmp_path / "labels.csv").write_text("file,age\nwhole.jpg,17\ncut.jpg,17\nblank.jpg,17\n")
    provider.says = lambda body: "40"
    evidence = Evidence([HeldOut.of("teenagers", [(n, 13 + n % 5, Point(20)) for n in range(100)])])
    model = tmp_path / "model.json"
    Wrapper("openai:m", {"prompt": "Age?"}, "", {}, "", provider.url, evidence=evidence.as_card()).save(model)
    bench(tmp_path / "labels.csv", model, out=tmp_path / "run", base_url=provider.url, over=(18, 21))
    return tmp_path / "run"


@pytest.mark.parametrize("source", [".", "predictions.csv"])
def test_a_run_keeps_the_models_own_decisions(source, benched):
    found, _ = checked(benched / source)
    own, plain = (found[rule]["false_accepts"] for rule in ("own_decision", "threshold_at_limit"))
    assert (counts(own), own["unanswered"], counts(plain)) == ((1, 3), 1, (2, 3))
    found, notes = checked(benched / source, 21)
    assert found["own_decision"] is None and "lacks evidence to call anyone over 21" in notes


def test_a_run_is_scored_again_at_other_limits_even_if_stored_without_decisions(benched):
    assert [check.limit for check in score(read_predictions([benched])).age_checks] == [18, 21]
    assert "for a false-accept rate of 1%; for 5%" in checked(benched, false_accept_rate=0.05)[1]
    record = json.loads((benched / "run.json").read_text())
    del record["over"], record["false_accept_rate"], next(iter(record["models"].values()))["decisions"]
    (benched / "run.json").write_text(json.dumps(record))
    found, notes = checked(benched, 20)
    assert counts(found["threshold_at_limit"]["false_accepts"]) == (2, 3) and "bench command with --over 20" in notes
