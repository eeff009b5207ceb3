"""An output replaces its predecessor only when it is whole and is the job's own."""

import csv
import json
import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
from conftest import COMMAND, HOPPER, head, run

from howold.datasets import read_dataset
from howold.errors import DataError
from howold.files import replacing
from howold.scoring.folder import MANIFEST_FILE, check_folder, save_run
from howold.scoring.run import load_run

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="needs signals, links and /dev/full")

FIRST_RELEASE = (
    "file,status,face,x,y,width,height,score,age,age_low,age_high,apparent_age,apparent_low,apparent_high,"
    "over_21,decision_21,skipped_faces,first_frame_only,message\n"
    "old.jpg,ok,1,5,5,90,90,0.9,30.0,25.0,35.0,30.0,25.0,35.0,0.999,over,0,false,\n"
)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    head(64).save("a.jpg")
    shutil.copyfile("a.jpg", "b.jpg")
    return tmp_path


@pytest.fixture
def old(folder):
    (folder / "ages.csv").write_text(FIRST_RELEASE)
    return folder / "ages.csv"


def with_room_for(size):
    """Options for a process whose files cannot grow further, as on a full disk."""
    import resource

    return {
        "preexec_fn": lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (size, size)),
        "env": os.environ | {"PYTHONDONTWRITEBYTECODE": "1"},
    }


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir() if path.is_file()}


@pytest.mark.parametrize("suffix", ["csv", "json", "jsonl", "txt"])
def test_inputs_that_fail_never_cost_good_rows(suffix, folder):
    output = folder / f"ages.{suffix}"
    run("estimate", "a.jpg", "b.jpg", "broken.jpg", "--over", 21, "--level", 0.975, "-o", output)
    good = output.read_bytes()
    for inputs in (["broken.jpg"], ["a.jpg", "typo.jpg"]):
        done = run("estimate", *inputs, "-o", output)
        assert done.returncode == 1 and f"{inputs[-1]} could not be read" in done.stderr
        assert output.read_bytes() == good
    assert "typo.jpg" in (folder / f"ages.partial-2.{suffix}").read_text()

    run("estimate", "a.jpg", "b.jpg", "new.jpg", "-o", output)  # nothing is lost
    assert "new.jpg" in output.read_text()
    run("estimate", "a.jpg", "new.jpg", "-o", output)  # nothing fails that did not fail before
    assert "b.jpg" not in output.read_text()


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("ages.csv", FIRST_RELEASE.replace("message\n", "message,checked\n").replace("false,\n", "false,,yes\n")),
        ("ages.csv", FIRST_RELEASE.replace("false,\n", "false,,a remark with no heading\n")),
        ("labels.csv", "file,age,age_low,age_high\na.jpg,30,29,31\n"),
        ("package.json", '{"name": "mine"}'),
        ("list.json", "[\n1\n]\n"),
        ("labels.jsonl", '{"file": "a.jpg", "age": 30}\n'),
        ("notes.txt", "Ask about age_low\n"),
        ("wide.txt", "file\tage".encode("utf-16").decode("latin-1")),
    ],
)
def test_a_file_with_anyone_elses_work_is_refused(name, text, folder):
    (folder / name).write_text(text, encoding="latin-1")
    before, done = contents(folder), run("estimate", "a.jpg", "-o", name)
    assert done.returncode == 2 and f"will not replace {name}" in done.stderr and contents(folder) == before


def start_long_job(folder, count=5000):
    job = subprocess.Popen([*COMMAND, "estimate", "-o", "ages.csv", *["a.jpg"] * count], stderr=subprocess.PIPE)
    draft = folder / "ages.partial.csv"
    while job.poll() is None and not (draft.exists() and "a.jpg" in draft.read_text()):
        time.sleep(0.01)
    return job


@linux_only
@pytest.mark.parametrize("stop", ["SIGINT", "SIGKILL"])
def test_a_stopped_job_leaves_its_rows_beside_the_old_file(stop, folder, old):
    job = start_long_job(folder)
    job.send_signal(getattr(signal, stop))
    said = job.communicate(timeout=60)[1]
    assert old.read_text() == FIRST_RELEASE and "a.jpg,ok" in (folder / "ages.partial.csv").read_text()
    assert stop == "SIGKILL" or (job.returncode == 130 and b"ages.partial.csv" in said)


@linux_only
def test_with_no_old_file_ctrl_c_leaves_the_rows_under_their_name(folder):
    job = start_long_job(folder)
    job.send_signal(signal.SIGINT)
    job.communicate(timeout=60)
    assert [path.name for path in folder.glob("ages*")] == ["ages.csv"]


@linux_only
def test_two_jobs_at_once_both_keep_their_rows(folder, old):
    slow = start_long_job(folder, 60)
    slow.send_signal(signal.SIGSTOP)
    quick = run("estimate", "b.jpg", "-o", old)
    slow.send_signal(signal.SIGCONT)
    assert b"changed while this job ran" in slow.communicate(timeout=60)[1]
    assert (quick.returncode, slow.returncode) == (0, 1) and old.read_text().count("b.jpg,ok") == 1
    assert (folder / "ages.partial.csv").read_text().count("a.jpg,ok") == 60


@linux_only
def test_a_link_and_permissions_survive(folder, old):
    old.chmod(0o600)
    (folder / "latest.csv").symlink_to(old)
    assert run("estimate", "a.jpg", "-o", "latest.csv").returncode == 0
    assert (folder / "latest.csv").is_symlink() and "a.jpg" in old.read_text() and old.stat().st_mode & 0o777 == 0o600


@linux_only
def test_streams_are_written_to_and_not_replaced(folder):
    call = [*COMMAND, "estimate", "a.jpg", "--format", "jsonl", "-o"]
    os.mkfifo("pipe")
    with subprocess.Popen([*call, "pipe"]):
        row = (folder / "pipe").read_text()
    (folder / "log").write_text("before\n")
    with (folder / "log").open("a") as log:
        subprocess.run([*call, "/dev/stdout"], stdout=log, check=True)
    assert json.loads(row)["status"] == "ok" and (folder / "log").read_text() == f"before\n{row}"


@linux_only
def test_a_full_disk_leaves_the_old_rows_and_only_whole_new_ones(folder, old):
    done = run("estimate", *["a.jpg"] * 20, "-o", "ages.csv", **with_room_for(700))
    assert done.returncode == 1 and done.stderr.endswith("Error: ages.csv: File too large\n")
    rows = list(csv.reader((folder / "ages.partial.csv").read_text().splitlines()))
    assert old.read_text() == FIRST_RELEASE and rows[-1] == rows[1]


@linux_only
@pytest.mark.parametrize(
    "call",
    [["--help"], ["models"], ["estimate", HOPPER], ["compare", HOPPER, HOPPER, "--format", "csv"]],
    ids=lambda call: call[0],
)
def test_a_full_standard_output_gives_a_message(call):
    with Path("/dev/full").open("w") as full:
        done = subprocess.run([*COMMAND, *call], stdout=full, stderr=subprocess.PIPE, text=True)
    assert done.returncode == 1 and done.stderr.endswith("Error: No space left on device\n")
    assert "Traceback" not in done.stderr


@linux_only
def test_a_full_disk_shows_through_pytorchs_own_error(folder):
    pytest.importorskip("torch")
    script = "import torch, pathlib, howold.files as f\n"
    script += "with f.replacing(pathlib.Path('state.pt')) as path: torch.save(torch.ones(9999), path)"
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, **with_room_for(5000))
    assert done.stderr.endswith("File too large: 'state.pt'\n") and not list(folder.glob("state*"))


def test_two_writers_never_share_a_draft(folder):
    with replacing(folder / "x") as first, replacing(folder / "x") as second:
        first.write_text("first")
        second.write_text("second")
    assert [path.read_text() for path in folder.glob("x*")] == ["first"]


@pytest.mark.parametrize(
    "call",
    [
        ["train", "--out", "theirs.onnx"],
        ["train", "--method", "lora", "--out", "theirs.json"],
        ["calibrate", "--out", "theirs.onnx"],
        ["calibrate", "-m", "openai:m", "--out", "theirs.json"],
    ],
)
def test_a_strangers_file_is_not_taken_for_a_model(call, folder):
    (folder / "labels.csv").write_text("file,age\na.jpg,30\n")
    (folder / call[-1]).write_text('{"name": "mine"}')
    before, done = contents(folder), run(*call, "labels.csv")
    assert done.returncode == 2 and "not a howold age model" in done.stderr and contents(folder) == before


def scores(name, ages=range(20, 26), prefix="", said=30):
    rows = "".join(f"{prefix}{number}.jpg,{age},{said}\n" for number, age in enumerate(ages))
    Path(name).write_text(f"file,true_age,prediction\n{rows}")
    return name


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    """Two photos with labels, and a run on them."""
    folder = tmp_path_factory.mktemp("finished")
    (folder / "photos").mkdir()
    for size in (60, 64):
        head(size).save(folder / "photos" / f"{size}.jpg")
    (folder / "photos" / "labels.csv").write_text("file,age\n60.jpg,70\n64.jpg,71\n")
    assert run("bench", "photos", "--out", "run", cwd=folder).returncode == 0
    return folder


@pytest.fixture(params=["today's", "the first release's"])
def earlier_run(request, finished, folder):
    shutil.copytree(finished, folder, dirs_exist_ok=True)
    if request.param != "today's":
        (folder / "run" / MANIFEST_FILE).unlink()
    return folder / "run"


def test_a_run_goes_on_after_its_data_is_moved_corrected_and_added_to(earlier_run, folder):
    shutil.copyfile("a.jpg", "photos/new.jpg")
    (folder / "photos" / "labels.csv").write_text("file,age\n60.jpg,77\n64.jpg,78\nnew.jpg,79\n")
    assert run("bench", "photos", "--degrade", "blur=2", "--out", earlier_run).returncode == 0
    assert json.loads((earlier_run / "metrics.json").read_bytes())["default [blur=2]"]["n"] == 3


def test_a_run_is_not_replaced_by_another_job(earlier_run, folder):
    before = contents(earlier_run)
    shutil.copytree("photos", "others")
    for size in (60, 64):  # other pictures, under the same names and labels
        head(size + 9).save(f"others/{size}.jpg")
    for call, cause in [
        (["bench", "others"], "results on other data"),
        (["score", scores("vendor.csv")], "results on other data"),
        (["train", "others", "--test", "photos"], "a run of howold bench"),
    ]:
        done = run(*call, "--out", earlier_run)
        assert done.returncode == 2 and cause in done.stderr and contents(earlier_run) == before


def test_a_runs_table_with_a_users_column_is_kept(earlier_run):
    table = earlier_run / "predictions.csv"
    table.write_text(edited := table.read_text().replace("\n", ",mine\n"))
    assert "will not replace" in run("bench", "photos", "--out", earlier_run).stderr and table.read_text() == edited


def test_a_comparison_is_not_replaced_by_training_on_other_data(finished, folder):
    earlier = load_run(finished / "run")
    first, second = (read_dataset(Path(scores(f"{name}.csv", prefix=name))) for name in "ab")
    save_run(earlier, "", folder / "run", "train", first)
    check_folder(folder / "run", earlier.dataset, "train", first)
    with pytest.raises(DataError, match="training on other data"):
        check_folder(folder / "run", earlier.dataset, "train", second)


@pytest.mark.parametrize("name", ["tables.tex", "tables.md", "report.html", "metrics.json", "scatter.png"])
def test_a_report_replaces_no_strangers_file(name, folder):
    (folder / name).write_text("\\begin{tabular}{lr}\n\\toprule\nmine")
    table = scores("vendor.csv")
    before, done = contents(folder), run("score", table, "--out", ".", "--charts", "png")
    assert done.returncode == 2 and f"will not replace {name}" in done.stderr and contents(folder) == before


@linux_only
def test_a_report_is_replaced_whole_or_not_at_all(folder):
    run("score", scores("vendor.csv"), "--out", "paper")
    before = contents(folder / "paper")
    done = run("score", scores("vendor.csv", said=31), "--out", "paper", **with_room_for(30_000))
    assert done.stderr.endswith("report.html: File too large\n")
    assert "earlier results in paper are kept" in run("score", scores("vendor.csv", said=""), "--out", "paper").stderr
    assert "other data" in run("score", scores("vendor.csv", ages=range(40, 46)), "--out", "paper").stderr
    assert contents(folder / "paper") == before
    assert run("score", scores("vendor.csv"), scores("rival.csv"), "--out", "paper").returncode == 0
