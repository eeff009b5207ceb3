"""`estimate` and `check` on every kind of input, and resuming them."""

import base64
import io
import json
import os
import pickle
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from conftest import COMMAND, HOPPER, ROCKET, head, run
from PIL import Image
from pyarrow import table
from test_archives import pack
from test_pictures import Pipe, saved

import howold
from howold import progress
from howold.models import registry
from howold.models.backend import Backend, Reply
from howold.parallel import cpu_quota, map_in_order

FILES = {f"{size}.jpg": saved(head(size), "JPEG") for size in (60, 70, 80)}


@pytest.fixture(autouse=True)
def photos(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("photos").mkdir()
    for name, content in FILES.items():
        Path("photos", name).write_bytes(content)


def column(results, name):
    return [record[name] for record in results.to_records()]


def test_every_container_gives_the_ages_of_a_folder():
    folder, stems = howold.estimate("photos"), [name[:2] for name in FILES]
    assert "key" not in folder.to_records()[0] and None not in column(folder, "age")
    Path("shards").mkdir()
    tar = pack(Path("shards/a.tar.gz"), FILES)
    frame = {"id": [5, 6, 7], "image": [{"bytes": content, "path": None} for content in FILES.values()]}
    for source, keys in [
        ("shards", stems),
        (tar.read_bytes(), stems),
        (Pipe(tar.read_bytes()), stems),
        (pack(Path("a.zip"), FILES), stems),
        (pack(Path("a.parquet"), FILES), list(FILES)),
        (FILES, list(FILES)),
        (iter(FILES.items()), list(FILES)),
        (pd.DataFrame(frame), [5, 6, 7]),
        (table(frame), [5, 6, 7]),
        (pd.DataFrame({"file": column(folder, "file")}, index=[*"abc"]), [*"abc"]),
        (pd.Series(column(folder, "file")), [0, 1, 2]),
        ([{"__key__": name, "jpg": content} for name, content in FILES.items()], list(FILES)),
    ]:
        results = howold.estimate(source)
        assert (column(results, "age"), column(results, "key")) == (column(folder, "age"), keys)


def test_tensors_and_data_urls_are_single_pictures(hopper, hopper_face):
    first = np.asarray(hopper).transpose(2, 0, 1)
    url = "data:image/jpeg;base64," + base64.b64encode(HOPPER.read_bytes()).decode()
    assert howold.estimate(first) == howold.estimate(first / 255) == howold.estimate(url) == [hopper_face]
    torch = pytest.importorskip("torch")
    tensor = torch.tensor(first / 255, requires_grad=True)
    assert howold.estimate(tensor[None]) == [[hopper_face]]
    assert howold.estimate(tensor.bfloat16())[0].age == pytest.approx(hopper_face.age, abs=1)


def test_a_null_is_an_error_row():
    for source in (pd.DataFrame({"file": [None, str(HOPPER)]}), [pd.NA, HOPPER], {"a": 3, "b": HOPPER}):
        assert column(howold.estimate(source), "status") == ["error", "ok"]


def test_checks_are_true_only_if_there_is_one_and_all_pass():
    for sources, passes in [([HOPPER], True), ([], False), ([HOPPER, ROCKET], False), ([HOPPER, None], False)]:
        Path("out.csv").unlink(missing_ok=True)
        assert bool(howold.check(sources, 18)) == bool(howold.check(sources, 18, output="out.csv")) == passes


@pytest.mark.parametrize("job", ["estimate", "check"])
def test_records_are_the_commands_rows_in_every_format(job):
    Path("list.txt").write_text("photos/60.jpg\r\n\r\ngone.jpg")
    tar = pack(Path("a.tar"), FILES).read_bytes()
    call = [*COMMAND, job, "-", "--files-from", "list.txt", "--over", "18", "--format", "json"]
    rows = json.loads(subprocess.run(call, input=tar, capture_output=True).stdout)
    assert [row["file"] for row in rows] == [*(f"<stream>::{name}" for name in FILES), "photos/60.jpg", "gone.jpg"]
    for output in (None, "out.csv", "out.json", "out.parquet"):
        assert getattr(howold, job)(io.BytesIO(tar), files_from="list.txt", over=18, output=output).to_records() == rows


@pytest.mark.parametrize(
    "wrong",
    [
        {"over": [[18]]},
        {"false_accept_rate": "few"},
        {"false_accept_rate": 2},
        {"level": 2},
        {"workers": "all"},
        {"fps": 0},
        {"min_score": 2},
    ],
)
@pytest.mark.parametrize("job", [howold.estimate, howold.check])
def test_a_wrong_option_raises_howolds_own_error(job, wrong):
    with pytest.raises(howold.HowoldError, match=r"must be|is not a share"):
        job("photos", **{"over": 18} | wrong)


def test_a_limit_from_numpy_is_written_as_a_number():
    (row,) = howold.check("photos/80.jpg", np.int64(18), output="out.json", workers="1").to_records()
    assert row["limit"] == 18


def test_a_face_gives_a_record(hopper_face):
    (record,) = hopper_face.to_records()
    assert record["age"] == round(hopper_face.age, 1) and "file" not in record


def test_a_picture_and_a_list_come_through_standard_input():
    for arguments, given, file in [
        (["-"], FILES["60.jpg"], "<stream>"),
        (["--files-from", "-"], b"photos/60.jpg\0", "photos/60.jpg"),
    ]:
        row = json.loads(subprocess.check_output([*COMMAND, "estimate", "--format", "jsonl", *arguments], input=given))
        assert (row["file"], row["status"]) == (file, "ok") and "key" not in row


def test_drawings_of_members_stay_in_their_folder():
    howold.estimate(pack(Path("a.zip"), {"../../x.jpg": FILES["60.jpg"]}), draw="drawn")
    assert list(Path().rglob("x.jpg")) == [Path("drawn/a.zip/x.jpg")]


def test_an_output_among_the_inputs_is_no_input():
    for _ in range(2):
        summary = howold.estimate("photos", output="photos/ages.parquet")
        assert summary.inputs == 3 and "key" not in summary.to_records()[0]


KILLED = """
import os, sys, howold.pipeline.rows as rows
each_row = rows.RowLayout.each_row
rows.RowLayout.each_row = lambda self, result: os._exit(9) if "80" in result.file else each_row(self, result)
import howold; howold.estimate(sys.argv[1], output=sys.argv[2], workers=1)
"""


@pytest.mark.parametrize(
    ("source", "suffix"), [("photos", "csv"), ("a.tar", "json"), ("a.zip", "parquet"), ("photos", "txt")]
)
def test_a_killed_job_is_resumed_to_the_same_file(source, suffix):
    if source != "photos":
        pack(Path(source), FILES)
    howold.estimate(source, output=f"whole.{suffix}")
    assert subprocess.run([sys.executable, "-c", KILLED, source, f"out.{suffix}"]).returncode == 9
    with Path(f"out.partial.{suffix}").open("ab") as file:
        file.write(b"half a ro")
    estimate, judged = howold.Estimator._estimate, []
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(howold.Estimator, "_estimate", lambda *call: judged.append(1) or estimate(*call))
        howold.estimate(source, output=f"out.{suffix}")
    assert len(judged) == 1 and Path(f"out.{suffix}").read_bytes() == Path(f"whole.{suffix}").read_bytes()
    assert [name for name in os.listdir() if "out" in name] == [f"out.{suffix}"]  # noqa: PTH208


def test_the_command_resumes_and_says_so():
    job = subprocess.Popen([*COMMAND, "estimate", "-o", "out.csv", *["photos"] * 30])
    draft = Path("out.partial.csv")
    while job.poll() is None and not (draft.exists() and "80.jpg" in draft.read_text()):
        time.sleep(0.01)
    job.kill()
    job.wait()
    assert "Resumed: 90 of 90" in run("estimate", "-o", "out.csv", *["photos"] * 30).stderr


@pytest.mark.parametrize("change", ["picture", "option", "function", "backend"])
def test_stale_rows_are_never_reused(change, monkeypatch):
    def interrupted():
        yield from ["photos/60.jpg"] * 9
        raise KeyboardInterrupt

    age = 30

    class Constant(Backend):
        def __init__(self, name, settings):
            self.identity = {"weights": age}

        def send(self, question):
            return {"text": str(age)}

        def read(self, raw):
            return Reply(raw["text"])

    monkeypatch.setitem(registry._registered, "constant", Constant)
    options = {"function": {"model": lambda face: age}, "backend": {"model": "constant:x"}}.get(change, {})
    with pytest.raises(KeyboardInterrupt):
        howold.estimate(interrupted(), output="out.csv", workers=1, **options)
    stale, age = Path("out.csv").read_text().splitlines()[1], 40
    if change == "picture":
        Path("photos/60.jpg").write_bytes(FILES["80.jpg"])
    howold.estimate(
        iter(["photos/60.jpg"]), output="out.csv", **options, **{"level": "50%"} if change == "option" else {}
    )
    assert Path("out.csv").read_text().splitlines()[1] != stale


def test_an_estimator_and_a_picture_pickle(hopper_face):
    from howold.media import open_picture

    assert pickle.loads(pickle.dumps(howold.Estimator())).estimate(HOPPER) == [hopper_face]
    frames = saved(head(60), "GIF", save_all=True, append_images=[head(70)])
    assert pickle.loads(pickle.dumps(open_picture(Image.open(io.BytesIO(frames))))).unread == "further frames"


@pytest.mark.parametrize("disabled", [False, True])
def test_a_silenced_process_draws_no_bar(disabled, monkeypatch):
    bars = []
    monkeypatch.setattr(progress, "_QUIET_SECONDS", -1)
    monkeypatch.setattr(progress.logger, "disabled", disabled)
    monkeypatch.setattr(os, "isatty", lambda descriptor: True)
    assert list(progress.track(range(3), lambda: bars.append(1) or 3)) == [0, 1, 2]
    assert bool(bars) != disabled


def test_large_inputs_are_not_read_far_ahead():
    read = []
    outcomes = map_in_order(str, (read.append(n) or n for n in range(9)), 1, bytes_held=lambda item: 2**27)
    assert next(outcomes) == "0" and read == [0]


@pytest.mark.parametrize(
    ("group", "files", "cores"),
    [
        ("0::/", {"cpu.max": "150000 100000"}, 1.5),
        ("0::/a/b", {"a/b/cpu.max": "max 100000", "a/cpu.max": "200000 100000"}, 2),
        ("4:cpu,cpuacct:/docker/x", {"cpu/cpu.cfs_quota_us": "300000", "cpu/cpu.cfs_period_us": "100000"}, 3),
        ("4:cpu:/", {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, float("inf")),
    ],
)
def test_the_cpu_quota_is_read_from_either_kind_of_cgroup(group, files, cores, tmp_path):
    for name, text in ({"proc/self/cgroup": group} | {f"sys/fs/cgroup/{n}": t for n, t in files.items()}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    assert cpu_quota(tmp_path) == cores


@pytest.mark.parametrize(
    "held",
    [
        np.array,
        lambda paths: list(np.array(paths)),
        lambda paths: pd.array(paths, dtype="string"),
        pd.Categorical,
        lambda paths: pd.DataFrame({"file": paths, "age": 30}).set_index("file"),
        lambda paths: pd.DataFrame({"file": paths, "age": 30, "site": "a"}).set_index("file"),
    ],
)
def test_paths_in_an_array_or_an_index_are_read(held):
    paths = [f"photos/{name}" for name in FILES]
    results = howold.estimate(held(paths))
    assert column(results, "file") == paths
    assert column(results, "age") == column(howold.estimate(paths), "age")


def test_an_index_of_names_does_not_displace_the_only_column_of_pictures():
    frame = pd.DataFrame({"data": FILES}).rename_axis("file")
    assert column(howold.estimate(frame), "age") == column(howold.estimate("photos"), "age")


def test_score_takes_what_estimate_and_check_return():
    truth = [{"file": f"photos/{name}", "age": 50} for name in FILES]
    results = howold.estimate("photos")
    expected = howold.score(results.to_records(), truth)
    for given in (results, results[:], [results], {"model": results}, howold.estimate("photos", output="ages.csv")):
        assert howold.score(given, truth).to_records() == expected.to_records()
    assert "18" in howold.score(howold.check("photos", over=18), truth).metrics["model"]["age_checks"]
    with pytest.raises(howold.DataError, match="score that folder"):
        howold.score(expected)
