import csv
import io
import json
import os
import shutil
import signal
import subprocess
import sys

import pytest
from conftest import COLLINS, COMMAND, HOPPER, ROCKET, head, run
from PIL import Image

posix_only = pytest.mark.skipif(os.name != "posix", reason="needs signals, links, pipes or a terminal")


def rows(*arguments, **options):
    return json.loads(run("estimate", "--format", "json", *arguments, **options).stdout)


def copies(folder, *names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(HOPPER, folder / name)


def test_every_format_gives_the_librarys_answer(hopper_face):
    outputs = {
        kind: run("estimate", HOPPER, ROCKET, "--over", 18, "--format", kind) for kind in ("csv", "json", "jsonl")
    }
    assert {(done.returncode, done.stderr) for done in outputs.values()} == {(0, "")}
    face, none = json.loads(outputs["json"].stdout)
    assert [face, none] == [json.loads(line) for line in outputs["jsonl"].stdout.splitlines()]
    assert " ".join(face).startswith(
        "file status face x y width height score age age_low age_high apparent_age apparent_low apparent_high over_18"
    )
    assert (face["age"], face["age_low"], face["age_high"]) == pytest.approx(
        (hopper_face.age, *hopper_face.interval), abs=0.05
    )
    assert (face["status"], face["decision_18"]) == ("ok", "over")
    assert (none["status"], none["age"], none["decision_18"]) == ("no_face", None, "undetermined")
    first, second = csv.DictReader(io.StringIO(outputs["csv"].stdout))
    assert list(first) == list(face) and float(first["age"]) == face["age"] and second["age"] == ""


def test_the_table_is_for_people(hopper_face):
    header, row = run("estimate", HOPPER, "--over", 18, "--level", "80%").stdout.splitlines()
    assert "80% range" in header and "over 18" in header
    age, low, high = (round(years, 1) for years in (hopper_face.age, *hopper_face.interval_at(0.8)))  # as in a row
    assert row.split()[:3] == ["1", f"{age:.0f}", f"{low:.0f}-{high:.0f}"]


def test_the_false_accept_rate_moves_the_decision():
    decisions = [rows(COLLINS, "--over", 18, "--false-accept-rate", rate)[0]["decision_18"] for rate in ("0.1%", 0.3)]
    assert decisions == ["undetermined", "over"]


def test_the_distribution_agrees_with_the_probability():
    (row,) = rows(COLLINS, "--distribution", "--over", 30)
    assert sum(row["distribution"][30:]) == pytest.approx(row["over_30"], abs=1e-3)


def test_screening_rows_say_what_was_not_judged(tmp_path, hopper):
    pair = head(100).crop((0, 0, 240, 175))
    pair.paste(head(18), (190, 60))
    pair.save(tmp_path / "a.png")
    Image.new("RGB", hopper.size).save(tmp_path / "b.gif", save_all=True, append_images=[hopper])
    small, animation = rows(tmp_path)
    assert (small["status"], small["skipped_faces"], small["message"]) == ("ok", 1, "1 face too small to judge")
    assert animation["first_frame_only"] and "first frame" in animation["message"]


def test_bad_files_get_error_rows_and_the_rest_go_on(tmp_path):
    copies(tmp_path, "a.jpg", "z.jpg")
    (tmp_path / "cut.jpg").write_bytes(HOPPER.read_bytes()[:9000])
    (tmp_path / "empty.png").touch()
    (tmp_path / "film.mp4").touch()
    (tmp_path / "nothing").mkdir()
    done = run("estimate", tmp_path, tmp_path / "missing.jpg", tmp_path / "nothing", "--format", "json")
    found = json.loads(done.stdout)
    assert [row["status"] for row in found] == ["ok", "error", "error", "error", "ok", "error", "error"]
    assert found[0]["age"] == found[4]["age"] and found[6]["message"] == "the folder holds no pictures"
    assert done.returncode == 1 and "5 inputs could not be read" in done.stderr


def test_folders_are_walked_in_order_and_say_what_they_skipped(tmp_path):
    names = ["A b.JPG", "[red].jpg", "sub/déjà, vu.jpeg", "sub/深/😀.jpg", "upload"]
    copies(tmp_path, *names, "._A b.JPG", "__MACOSX/x.jpg")
    (tmp_path / "notes.txt").write_text("BMX club")
    done = run("estimate", ".", "-o", "out.csv", cwd=tmp_path, env=os.environ | {"PYTHONIOENCODING": "ascii"})
    with (tmp_path / "out.csv").open(encoding="utf-8", newline="") as file:
        assert [row["file"].replace(os.sep, "/") for row in csv.DictReader(file)] == [f"./{name}" for name in names]
    assert "Skipped 2 (system litter)" in done.stderr and "notes.txt" in done.stderr


@posix_only
def test_walks_survive_pipes_and_links(tmp_path):
    os.mkfifo(tmp_path / "pipe.jpg")
    (tmp_path / "loop").symlink_to(tmp_path)
    (tmp_path / "broken.jpg").symlink_to(tmp_path / "gone")
    (tmp_path / "linked.jpg").symlink_to(HOPPER)
    assert [row["status"] for row in rows(tmp_path, timeout=30)] == ["error", "ok"]


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse these names")
def test_names_stay_text(tmp_path):
    names = ["=cmd.jpg", "-1.jpg", "@x.jpg", "[red].jpg", "\x1b[2J\r\n.jpg", os.fsdecode(b"caf\xe9.jpg")]
    copies(tmp_path, *names)
    assert [row["file"] for row in rows("--", *names, cwd=tmp_path)] == names
    text = run("estimate", "--format", "csv", "--", *names, cwd=tmp_path).stdout
    assert [row["file"] for row in csv.DictReader(io.StringIO(text))][:4] == [*(f"./{n}" for n in names[:3]), names[3]]
    table = run("estimate", "--", *names, cwd=tmp_path).stdout
    assert len(table.splitlines()) == 7 and "[red].jpg" in table and "\x1b" not in table


def test_drawings_mirror_the_folders_and_replace_nothing(tmp_path, hopper):
    copies(tmp_path, "a/x.jpg", "b/x.jpg")
    hopper.save(tmp_path / "a" / "x.webp")
    assert len(rows(tmp_path / "a" / "x.jpg", tmp_path / "b", "--draw", tmp_path / "b" / "out")) == 2
    copies(tmp_path, "b/out/a/x.jpg")
    assert len(rows(tmp_path, "--draw", tmp_path / "b" / "out")) == 3
    drawn = {path.relative_to(tmp_path / "b/out").as_posix(): path for path in (tmp_path / "b/out").rglob("*.jpg")}
    assert sorted(drawn) == ["a/x-2.jpg", "a/x.jpg", "a/x.webp.jpg", "b/x-2.jpg", "b/x.jpg"]
    assert drawn["a/x.jpg"].read_bytes() == (tmp_path / "a" / "x.jpg").read_bytes() == HOPPER.read_bytes()
    assert Image.open(drawn["b/x.jpg"]).size == hopper.size


def test_a_drawing_that_fails_is_told_and_its_row_kept(tmp_path):
    copies(tmp_path, "in/sub/x.jpg", "out/sub")
    done = run("estimate", "in", "--draw", "out", "--format", "csv", cwd=tmp_path)
    assert done.returncode == 1 and "Could not draw" in done.stderr and ",ok," in done.stdout


def test_originals_are_not_mistaken_for_output(tmp_path):
    copies(tmp_path, "kids/a.dng")
    for arguments in (["--draw", "kids"], ["--format", "csv", "-o", "kids/a.dng"]):
        assert run("estimate", ".", *arguments, cwd=tmp_path).returncode == 2
    assert [path.read_bytes() for path in (tmp_path / "kids").iterdir()] == [HOPPER.read_bytes()]


def test_an_age_check_scans_thoroughly(tmp_path):
    scene = Image.new("RGB", (4800, 4800))
    scene.paste(head(300))
    scene.paste(head(26), (2000, 2000))
    scene.save(path := tmp_path / "scene.jpg", quality=95)
    assert [len(rows(path, "--over", 18, *flag)) for flag in ([], ["--quick"])] == [2, 1]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["-o", "a.jpg", "--format", "csv"], "will not write results over"),
        (["-o", "out.xlsx"], "cannot tell a format"),
        (["-o", "missing/out.csv"], "cannot write"),
        (["--draw", "."], "holds the originals"),
        (["--level", "90"], "not between 0 and 1"),
        (["--level", "nan"], "not between 0 and 1"),
        (["--distribution"], "no room"),
        (["-m", "best"], "no model 'best'"),
    ],
)
def test_a_wrong_call_exits_with_2_and_loses_nothing(arguments, cause, tmp_path):
    copies(tmp_path, "a.jpg")
    done = run("estimate", ".", *arguments, cwd=tmp_path)
    assert done.returncode == 2 and cause in done.stderr and not done.stdout
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [HOPPER.read_bytes()]


def start_long_job(kind):
    arguments = ["estimate", "--format", kind, *[HOPPER.name] * 5000]
    job = subprocess.Popen(
        [*COMMAND, *arguments], cwd=HOPPER.parent, stdout=subprocess.PIPE, stderr=subprocess.PIPE, bufsize=0
    )
    return job, b"".join(job.stdout.readline() for _ in range(4))


@posix_only
def test_ctrl_c_leaves_valid_json():
    job, start = start_long_job("json")
    job.send_signal(signal.SIGINT)
    rest, errors = job.communicate(timeout=30)
    assert 3 <= len(json.loads(start + rest)) < 5000
    assert job.returncode == 130 and not errors


@posix_only
def test_a_closed_pipe_ends_quietly():
    job, _ = start_long_job("json")
    job.stdout.close()
    assert job.wait(timeout=30) == 141 and not job.stderr.read()


@posix_only
def test_a_long_job_shows_progress_on_a_terminal_only(tmp_path):
    script = "import sys, time; from howold.progress import track as p; "
    script += "print(sum(p((time.sleep(0.1) or 1 for _ in range(14)), lambda: 14)))"
    ours, theirs = os.openpty()
    pytest.importorskip("termios").tcsetwinsize(theirs, (24, 80))
    os.set_blocking(ours, False)
    command = [sys.executable, "-c", script]
    assert subprocess.check_output(command, stderr=theirs, env=os.environ | {"TERM": "xterm"}) == b"14\n"
    assert b"/14" in os.read(ours, 65536)
    assert subprocess.check_output(command, stderr=subprocess.STDOUT) == b"14\n"


def test_models_states_the_terms_and_downloads_nothing(tmp_path, monkeypatch):
    monkeypatch.setenv("HOWOLD_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("HOWOLD_HUB", str(tmp_path))
    line, accurate, open_line, *backends = run("models").stdout.splitlines()
    assert accurate.startswith("accurate ") and "non-commercial" in accurate
    assert open_line.startswith("open ") and "Apache 2.0" in open_line and not (tmp_path / "cache").exists()
    assert [backend.partition(":")[0] for backend in backends] == ["openai", "anthropic", "hf", "siglip", "python"]
    assert line.startswith("default ") and "non-commercial" in line


def test_results_replace_earlier_results_but_not_a_table_of_labels(tmp_path):
    (labels := tmp_path / "labels.csv").write_text("file,age\na.jpg,30\n")
    assert run("estimate", HOPPER, "-o", labels).returncode == 2 and labels.read_text() == "file,age\na.jpg,30\n"
    assert [run("estimate", HOPPER, "-o", tmp_path / "ages.csv").returncode for _ in range(2)] == [0, 0]
