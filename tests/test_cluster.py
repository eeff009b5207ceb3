"""Every command here runs in the cluster's network namespace, so that even a broken guard could reach nothing."""

import csv
import json
import os
import shutil
import signal
import subprocess
import sys
import time

import pytest
from conftest import COLLINS, COMMAND, HOPPER, ROCKET, head, python_examples, run
from hypothesis import given
from hypothesis import strategies as st

from benchmarks.sealed_cluster import can_seal, sealed_cluster

pytest.importorskip("ray")
pytest.importorskip("av")

from pyarrow import parquet
from test_archives import pack

from howold.ages import Answer, Point
from howold.cluster.parts import split
from howold.cluster.results import PartFolder
from howold.cluster.storage import Entry, locate
from howold.cluster.worker import Worker
from howold.errors import HowoldError
from howold.faces import Framing
from howold.media.video_writing import write_video
from howold.models import Model
from howold.pipeline.rows import RowLayout

UV_SWITCH = "RAY_ENABLE_UV_RUN_RUNTIME_ENV"


@pytest.fixture(scope="module")
def cluster():
    if not can_seal():
        pytest.skip("needs a network namespace that has only loopback (unshare, nsenter and ip)")
    with sealed_cluster(cores=2) as started:
        yield started


@pytest.fixture
def photos(tmp_path):
    (tmp_path / "in" / "sub").mkdir(parents=True)
    for name, source in {"a.jpg": HOPPER, "sub/深, b.jpg": COLLINS, "c.jpg": ROCKET, "upload": HOPPER}.items():
        shutil.copyfile(source, tmp_path / "in" / name)
    (tmp_path / "in" / "cut.jpg").write_bytes(HOPPER.read_bytes()[:9000])
    (tmp_path / "in" / "notes.txt").touch()
    return tmp_path / "in"


def start(cluster, folder, *arguments, variables=(), command="estimate"):
    call = [*cluster.inside, *variables, *COMMAND, command, "--ray", cluster.address, *map(str, arguments)]
    return subprocess.Popen(call, cwd=folder, stderr=subprocess.PIPE, encoding="utf-8")


def finish(job):
    try:
        return job.communicate(timeout=300)[1]
    finally:
        job.kill()


def in_order(rows):
    return sorted(rows, key=lambda row: row["file"])


def csv_rows(*paths):
    return in_order(row for path in paths for row in csv.DictReader(path.read_text("utf-8").splitlines()))


def test_the_rows_are_a_local_runs_though_a_worker_is_killed(cluster, photos, tmp_path):
    for number in range(60):
        head(40 + number).save(photos / f"{number}.jpg")
    shutil.copyfile(HOPPER, photos / os.fsdecode(b"caf\xe9.jpg"))
    with (photos / "clip.mp4").open("wb") as file:
        write_video([(0, head(80)), (0.1, head(80))], file)
    options = ["in", "--over", 18, "--distribution"]
    job = start(cluster, tmp_path, *options, "-o", "out", "--part-size", 8)
    while job.poll() is None and not any(tmp_path.glob("out/part-*")):
        time.sleep(0.01)
    for worker in (workers := list(cluster.workers())):
        os.kill(worker, signal.SIGKILL)
    done_at_kill = len(list(tmp_path.glob("out/part-*")))
    notes = finish(job)
    assert workers and done_at_kill < len(list(tmp_path.glob("out/part-*")))
    assert job.returncode == 1 and "1 input could not be read" in notes and "notes.txt" in notes
    local = json.loads(run("estimate", *options, "--format", "json", cwd=tmp_path).stdout)
    local = [row | {"file": row["file"].encode(errors="backslashreplace").decode()} for row in local]
    assert in_order(parquet.read_table(tmp_path / "out").to_pylist()) == in_order(local)
    assert [path.name for path in tmp_path.glob("out/_*")] == ["_job.json"]


def test_a_check_gives_the_rows_of_a_local_one(cluster, photos, tmp_path):
    finish(start(cluster, tmp_path, "in", "--over", 18, "-o", "out", command="check"))
    local = json.loads(run("check", "in", "--over", 18, "--format", "json", cwd=tmp_path).stdout)
    assert in_order(parquet.read_table(tmp_path / "out").to_pylist()) == in_order(local)
    assert {row["decision"] for row in local} == {"over", "undetermined"}


def test_workers_run_the_same_two_stages_as_a_local_check(cluster, photos, tmp_path):
    options = ["in", "--over", 30, "-m", "accurate"]
    run("check", *options, "-o", "local.csv", cwd=tmp_path)  # first, since the cluster could download nothing
    finish(start(cluster, tmp_path, *options, "-o", "out.csv", "--workers", 1, command="check"))
    assert csv_rows(*tmp_path.glob("out.csv/part-*")) == csv_rows(tmp_path / "local.csv") != []


def test_archives_and_pairs_give_the_rows_of_a_local_run(cluster, tmp_path):
    (tmp_path / "in").mkdir()
    for name in ("a.tar.gz", "b.zip", "c.parquet"):
        pack(tmp_path / "in" / name, {"x.jpg": HOPPER.read_bytes(), "y.jpg": b"broken"})
    (tmp_path / "job.py").write_text(
        "import howold, numpy, PIL.Image\n"
        f"image = PIL.Image.open({str(HOPPER)!r})\n"
        "sources = ['in', ('a', image), ('b', numpy.asarray(image)), ('c', None)]\n"
        f"summary = howold.check(sources, 18, ray={cluster.address!r}, output='out', workers=1)\n"
        "assert summary.to_records() == howold.check(sources, 18).to_records()\n"
        "print(summary.inputs, summary.failed, summary.passed)"
    )
    call = [*cluster.inside, sys.executable, "job.py"]
    assert subprocess.check_output(call, cwd=tmp_path, text=True, timeout=300).split() == ["9", "4", "5"]


def test_archives_in_a_store_are_streamed_and_counted(tmp_path):
    (tmp_path / "in").mkdir()
    for name in ("a.tar.gz", "b.zip", "c.parquet"):
        pack(tmp_path / "in" / name, {"x.jpg": HOPPER.read_bytes(), "y.jpg": b"broken"})
    store, results = (
        locate((tmp_path / "in").as_uri()),
        PartFolder(locate(tmp_path / "out"), "csv", RowLayout(keys=True)),
    )
    results.claim({})
    for part in split(store.entries(print), 0, 1000):
        outcome = Worker([store], results, {})({field: [value] for field, value in part._asdict().items()})
        assert (outcome["inputs"], outcome["failures"]) == ([2], [1])


def test_a_rerun_from_a_uri_keeps_finished_parts_and_follows_changes(cluster, photos, tmp_path):
    arguments = [photos.as_uri(), "-o", (tmp_path / "out.csv").as_uri(), "--part-size", 1, "--workers", 1]
    assert "Parts written: 5; kept from before: 0" in finish(start(cluster, tmp_path, *arguments))
    before = {path: path.stat().st_mtime_ns for path in tmp_path.glob("out.csv/part-*")}
    shutil.copyfile(COLLINS, photos / "a.jpg")
    shutil.copyfile(HOPPER, photos / "new.jpg")
    job = start(cluster, tmp_path, *arguments)
    assert "Parts written: 2; kept from before: 4" in finish(job) and job.returncode == 1
    assert sum(path.exists() and path.stat().st_mtime_ns == made for path, made in before.items()) == 4
    run("estimate", photos, "-o", tmp_path / "local.csv")
    local = [row | {"file": f"file://{row['file']}"} for row in csv_rows(tmp_path / "local.csv")]
    assert csv_rows(*tmp_path.glob("out.csv/part-*")) == local


@pytest.mark.parametrize("example", python_examples("docs/cluster.md"), ids=lambda example: "example")
def test_the_docs_example_runs(example, cluster, photos, tmp_path):
    code = example.replace("/shared/photos", str(photos)).replace("/shared/", f"{tmp_path}/")
    call = [*cluster.inside, sys.executable, "-c", code.replace('"auto"', repr(cluster.address))]
    subprocess.run(call, cwd=tmp_path, check=True, timeout=300)
    assert sum(len(parquet.read_table(part)) for part in tmp_path.glob("ages/part-*")) == 5


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--ray", "local"], "never starts one"),
        (["--ray", "auto"], "never starts one"),
        (["--ray", "127.0.0.1:1"], "no Ray cluster answers"),
        (["-m", "openai:any", "--base-url", "http://127.0.0.1:1/v1", "--max-cost", 1], "may cost money"),
        (["--draw", "drawn"], "cannot go with --ray"),
    ],
)
def test_a_wrong_call_does_nothing(cluster, tmp_path, arguments, cause):
    job = start(cluster, tmp_path, HOPPER, "-o", "out", *arguments, variables=["RAY_ADDRESS=local"])
    assert cause in finish(job) and job.returncode == 2 and not any(tmp_path.iterdir())


def test_a_folder_is_never_shared_with_other_files_or_another_job(photos, tmp_path):
    with pytest.raises(HowoldError, match="is in use"):
        PartFolder(locate(photos), "csv", RowLayout()).claim({})
    results = PartFolder(locate(tmp_path / "out"), "csv", RowLayout())
    results.claim({"level": 0.9, "over": (18,)})
    with pytest.raises(HowoldError, match="another level;"):
        results.claim({"level": 0.8, "over": (18,)})


def test_a_missing_input_is_an_error_row_by_path_or_uri(tmp_path):
    for name in (str(tmp_path / "gone"), (tmp_path / "gone").as_uri()):
        assert list(locate(name).entries(print)) == [Entry(name, problem="No such file or directory")]


def test_outdated_parts_come_back_when_their_inputs_do(tmp_path):
    results = PartFolder(locate(tmp_path), "parquet", RowLayout())
    results.write("a", [])
    assert results.keep_only([]) == 1 and not results.has("a")
    assert results.keep_only(["a"]) == 0 and results.has("a")


class Deadly(Model):
    """Ends its worker at the sight of a grey photo."""

    view = Framing(8, 3)

    def answer(self, crop):
        if crop == crop.convert("L").convert("RGB"):
            raise SystemExit
        return Answer(Point(50))


def only_part(folder):
    (part,) = split(locate(folder).entries(lambda path, reason: None), 0, 1000)
    return {field: [value] for field, value in part._asdict().items()}


def test_a_file_that_keeps_killing_its_worker_becomes_an_error_row(photos, tmp_path):
    results = PartFolder(locate(tmp_path / "out"), "csv", RowLayout())
    results.claim({})
    head(80).convert("L").save(photos / "grey.png")
    worker = Worker([locate(photos)], results, {"model": Deadly()})
    for _ in range(3):
        with pytest.raises(SystemExit):
            worker(only_part(photos))
    assert worker(only_part(photos))["failures"] == [2]
    rows = csv_rows(*tmp_path.glob("out/part-*"))
    assert [row["status"] for row in rows] == ["ok", "no_face", "error", "error", "ok", "ok"]
    assert "died" in rows[3]["message"]


def test_a_node_without_the_shared_disk_finishes_nothing(photos, tmp_path):
    worker = Worker([locate(photos)], PartFolder(locate(tmp_path / "elsewhere"), "csv", RowLayout()), {})
    assert "cannot see" in worker(only_part(photos))["problem"][0] and not (tmp_path / "elsewhere").exists()


@given(st.integers(0, 600), st.integers(1, 30))
def test_parts_hold_each_input_once_and_outlast_a_new_one(count, size):
    entries = [Entry(f"{number}.jpg") for number in range(count)]
    parts = list(split(entries, 0, size))
    assert [entry for part in parts for entry in part.entries()] == entries
    assert all(len(part.entries()) <= 3 * size for part in parts)
    assert len(set(parts) - set(split([Entry("new.jpg"), *entries], 0, size))) <= 6


@pytest.mark.parametrize(
    ("first", "variables", "shipped"),
    [("howold.cluster", [], []), ("ray", [], []), ("ray", [f"{UV_SWITCH}=1"], ["py_executable", "working_dir"])],
)
def test_uv_run_ships_the_working_folder_only_on_request(first, variables, shipped, cluster, tmp_path):
    (tmp_path / "uv").symlink_to("/bin/sh")  # Ray looks for an ancestor whose command line starts with `uv run`
    (tmp_path / "run").write_text('"$@"; exit $?')
    (tmp_path / "job.py").write_text(
        f"import {first}, ray, howold.cluster\n"
        f"with howold.cluster.joined({cluster.address!r}):\n"
        "    print(*sorted(ray.get_runtime_context().runtime_env.keys() & {'py_executable', 'working_dir'}))"
    )
    call = [*cluster.inside, "env", "-u", UV_SWITCH, *variables, "./uv", "run", sys.executable, "job.py"]
    assert subprocess.check_output(call, cwd=tmp_path, text=True, timeout=300).split() == shipped
