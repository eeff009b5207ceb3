import json
import re
from zipfile import ZipFile

import pytest
from conftest import HOPPER, run
from openpyxl import Workbook

from howold.datasets import read_dataset
from howold.errors import DataError
from howold.scoring import read_predictions, score


@pytest.fixture
def scored(tmp_path):
    def scored(predictions, truth="file,age\nval/a.jpg,20\nval/b.jpg,30\n", **options):
        (tmp_path / "model.csv").write_text(predictions, encoding="utf-8")
        (tmp_path / "truth.csv").write_text(truth or "", encoding="utf-8")
        labels = read_dataset(tmp_path / "truth.csv") if truth else None
        return score(read_predictions([tmp_path / "model.csv"], labels), **options)

    return scored


@pytest.mark.parametrize("name", ["val/a.jpg", "a.jpg", "A.JPG", "a", "./val/a.jpg", "C:\\data\\val\\a.jpg"])
def test_names_match_by_their_endings(name, scored):
    assert scored(f"file,age\n{name},22\ntrain/b.jpg,99\n").as_json()["model"]["mae"] == 2


def test_the_command_takes_a_sheet_and_a_table_in_an_archive(tmp_path):
    book = Workbook()
    for row in (["file", "age"], ["a.jpg", 22]):
        book.active.append(row)
    book.save(tmp_path / "book.xlsx")
    with ZipFile(tmp_path / "data.zip", "w") as archive:
        archive.writestr("val.csv", "file,age\na.jpg,20\n")
        archive.write(HOPPER, "a.jpg")
    done = run("score", "book.xlsx#Sheet", "--truth", "data.zip::val.csv", "--format", "json", cwd=tmp_path)
    assert json.loads(done.stdout)["book"]["mae"] == 2
    missing = run("score", "gone.csv", cwd=tmp_path)
    assert missing.returncode == 2 and "cannot read gone.csv" in missing.stderr


def test_failures_are_counted_never_scored(scored):
    found = scored("file,status,age\na.jpg,refused,20\n").as_json()["model"]
    assert (found["mae"], found["coverage"], found["failures"]) == (None, 0, {"refused": 1, "missing": 1})


@pytest.mark.parametrize(
    ("predictions", "cause"),
    [
        ("file,age\na.jpg,-1\n", "line 2: age -1 is not from"),
        ("file,age\na.jpg,20\nA.jpg,21\n", "line 3: model has a second prediction"),
        ("file,age,model_age\na.jpg,20,25\n", "either age or model_age"),
        ("file,face,age\na.jpg,0,25\n", "line 2: face 0"),
        ("file,age\nz.jpg,20\n", "no file in .* is one of truth.csv"),
        ("file,age,age_low,age_high\na.jpg,20,25,15\n", "low end is above"),
    ],
)
def test_doubtful_predictions_are_refused(predictions, cause, scored):
    with pytest.raises(DataError, match=cause):
        scored(predictions)


def test_a_name_that_fits_two_pictures_is_refused(scored):
    with pytest.raises(DataError, match="any of 2"):
        scored("file,age\n1.jpg,20\n", truth="file,age\na/1.jpg,20\nb/1.jpg,30\n")


def test_each_label_meets_the_matching_estimate(scored):
    truth = "file,age,apparent_age\na.jpg,20,30\n"
    both = [scored("file,age,apparent_age\na.jpg,21,33\n", truth, target=t) for t in (None, "apparent")]
    assert [scores.as_json()["model"]["mae"] for scores in both] == [1, 3]
    stand_in = scored("file,age\na.jpg,21\n", truth, target="apparent")
    assert stand_in.as_json()["model"]["mae"] == 9 and any("stands in" in note for note in stand_in.notes)


def test_labels_beside_a_prediction_are_never_scored_as_answers(scored):
    found = scored("file,age,apparent_age,prediction\na.jpg,20,22,29\n", truth=None, target="apparent").as_json()
    assert found["model"]["mae"] == 7


def test_every_picture_is_in_one_group(scored):
    rows = [f"{n},30,31,{'none' if n % 2 else 'yes'},{max(0, n - 150) * 1e-3 + 1.7e9}" for n in range(200)]
    scores = scored("\n".join(["file,true_age,age,glasses,time", *rows]), truth=None, by=["glasses", "time"])
    for groups in scores.as_json()["model"]["groups"].values():
        assert sum(group["mae"]["n"] for group in groups.values()) == 200


def test_a_table_may_hold_its_own_labels_and_groups(scored):
    rows = "model,file,age,prediction,site,seconds\nx,a,20,21,N,1\nx,b,30,35,S,2\ny,a,20,23,N,3\ny,b,30,,S,4\n"
    found = scored(rows, truth=None, by=["Site"]).as_json()
    assert (found["x"]["mae"], found["y"]["mae"], found["y"]["failures"]) == (3, 3, {"empty": 1})
    assert {site: row["mae"]["value"] for site, row in found["x"]["groups"]["site"].items()} == {"N": 1, "S": 5}


def test_estimates_can_be_scored_as_written(tmp_path, hopper_face):
    run("estimate", HOPPER.parent, "-o", tmp_path / "ours.csv")
    (tmp_path / "truth.csv").write_text("file,age\ngrace_hopper.jpg,77\nrocket.jpg,1\n")
    done = run("score", tmp_path / "ours.csv", "--truth", tmp_path / "truth.csv", "--format", "json")
    found = json.loads(done.stdout)["ours"]
    assert found["mae"] == pytest.approx(hopper_face.age - 77, abs=0.05) and found["interval_coverage"] == 100
    assert found["failures"] == {"no_face": 1} and "no label, not scored: 1," in done.stderr


def test_the_report_is_self_contained_and_keeps_names_as_text(tmp_path):
    names = ["<script>x</script>", "_a|b$ & 100%$", "silent"]
    rows = [f"{name},{n}.jpg,{n + 5},{'' if name == 'silent' else n + len(name)}" for name in names for n in range(30)]
    (tmp_path / "all.csv").write_text("\n".join(["model,file,true_age,age", *rows]))
    done = run("score", tmp_path / "all.csv", "--out", tmp_path / "run", "--charts", "png")
    assert done.returncode == 1 and "No score for silent" in done.stderr and "Warning" not in done.stderr
    page, markdown, latex, figures = (
        (tmp_path / "run" / name).read_text(encoding="utf-8")
        for name in ("report.html", "tables.md", "tables.tex", "metrics.json")
    )
    assert "<script" not in page and "&lt;script&gt;x" in page
    assert set(re.findall(r'(?:src|href)="(\w+)', page)) == {"data"}
    assert r"\_a\|b\$" in markdown and r"\_a\textbar{}b\$ \& 100\%\$" in latex
    assert [model["mae"] for model in json.loads(figures).values()] == [8, 13, None]
    assert len(list((tmp_path / "run").glob("*.png"))) == page.count("<img") == 5


def test_a_third_partys_file_gets_its_known_score(data):
    done = run("score", data / "lap2016/test_predictions.csv", "--truth", data / "lap2016/test_gt.csv")
    assert "1,836 of 1,978" in done.stdout and "6.212" in done.stdout and "0.463" in done.stdout


def test_the_function_scores_data_frames_and_writes_only_when_asked(tmp_path, monkeypatch):
    import howold

    pandas = pytest.importorskip("pandas")
    monkeypatch.chdir(tmp_path)
    truth = pandas.DataFrame({"file": ["a.jpg", "b.jpg"], "age": [16, 30]})
    frames = {name: truth.assign(age=truth["age"] + miss) for name, miss in (("far", 5), ("near", 1))}
    scores = howold.score(frames, truth=truth, over=18, false_accept_rate="5%")
    assert [(row["model"], row["mae"]) for row in scores.to_records()] == [("near", 1), ("far", 5)]
    assert "18" in scores.metrics["far"]["age_checks"] and not list(tmp_path.iterdir())
    howold.score(frames, truth=truth, out="report")
    assert (tmp_path / "report" / "report.html").exists()
