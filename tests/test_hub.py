"""Fetching weights, from a loopback server and into a cache of the test's own."""

import hashlib
import os
import subprocess
import sys
import threading
import time
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from random import Random

import pytest
from test_detectors import blue_spot_yunet

import howold
from howold import hub
from howold.hub import HubFile
from howold.models.shipped import SHIPPED

WHOLE, OFFSET, SIZE = Random(0).randbytes(4_000_000), 1_200_000, 2_500_000
CONTENT = WHOLE[OFFSET : OFFSET + SIZE]
WANTED = HubFile("part", "maker/model", "abc", "whole.bin", SIZE, hashlib.sha256(CONTENT).hexdigest(), OFFSET)
ADDRESS = "/maker/model/resolve/abc/whole.bin"


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        server = self.server
        if self.path not in (ADDRESS, "/moved"):
            return self.send_error(404)
        if server.redirects and self.path == ADDRESS:
            self.send_response(302)
            self.send_header("Location", "/moved")
            return self.end_headers()
        first, last = map(int, self.headers["Range"].removeprefix("bytes=").split("-"))
        server.starts.append(first - OFFSET)
        body = server.content[first : last + 1] if server.has_ranges else server.content
        self.send_response(206 if server.has_ranges else 200)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        cut = server.cuts.pop(0) if server.cuts else len(body)
        self.wfile.write(body[:cut])
        if cut < len(body) and server.pauses:
            server.resume.wait(60)
            self.wfile.write(body[cut:])
        return None

    def log_message(self, *arguments):
        pass


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    for name in ("HOWOLD_HUB", "HF_HUB_OFFLINE", "HF_HUB_CACHE"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("HF_HOME", str(tmp_path / "huggingface"))
    monkeypatch.setenv("HOWOLD_CACHE", str(tmp_path / "cache"))
    (tmp_path / "cache").mkdir()
    return tmp_path / "cache"


@pytest.fixture(autouse=True)
def server(monkeypatch):
    """`starts` notes where each request began. `cuts` says after how many bytes each reply breaks off, or pauses."""
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.content, server.starts, server.cuts, server.resume = WHOLE, [], [], threading.Event()
        server.has_ranges, server.redirects, server.pauses = True, False, False
        server.handle_error = lambda *_: None  # a client that hangs up is no fault
        monkeypatch.setenv("HF_ENDPOINT", f"http://127.0.0.1:{server.server_port}/")
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.resume.set()
        server.shutdown()


def fetch_in_another_process():
    program = f"import logging; logging.basicConfig(level='INFO'); from howold.hub import *; fetch({WANTED!r})"
    return subprocess.Popen([sys.executable, "-c", program], stderr=subprocess.PIPE, text=True)


def wait_for_a_megabyte(partial):
    deadline = time.monotonic() + 60
    while not (partial.exists() and partial.stat().st_size >= 10**6):
        assert time.monotonic() < deadline
        time.sleep(0.01)


def put(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content)


@pytest.mark.parametrize("server_kind", [{}, {"has_ranges": False}, {"redirects": True}])
def test_the_wanted_bytes_are_fetched_once(server_kind, server, cache, monkeypatch):
    vars(server).update(server_kind)
    assert hub.fetch(WANTED).read_bytes() == CONTENT and not (cache / "part.partial").exists()
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    assert hub.fetch(WANTED) == cache / "part" and server.starts == [0]


def test_offline_means_no_request(server, monkeypatch):
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    with pytest.raises(howold.ModelError, match=r"HF_HUB_OFFLINE is set.*HOWOLD_HUB"):
        hub.fetch(WANTED)
    assert not server.starts


def test_howold_hub_may_be_an_address(server, monkeypatch):
    monkeypatch.setenv("HOWOLD_HUB", os.environ["HF_ENDPOINT"])
    monkeypatch.setenv("HF_ENDPOINT", os.environ["HF_ENDPOINT"] + "wrong")
    assert hub.fetch(WANTED).read_bytes() == CONTENT


@pytest.mark.parametrize("has_ranges", [True, False])
def test_a_cut_connection_mends_itself(has_ranges, server):
    server.has_ranges = has_ranges
    server.cuts = [300_000] * 4 if has_ranges else [OFFSET + 300_000 * n for n in (1, 2, 3, 4)]
    assert hub.fetch(WANTED).read_bytes() == CONTENT
    assert server.starts == [0, 300_000, 600_000, 900_000, 1_200_000]


def test_a_server_that_stops_sending_is_given_up_and_what_came_is_kept(server):
    server.cuts = [300_000, 0, 0]
    with pytest.raises(howold.ModelError, match="ends early"):
        hub.fetch(WANTED)
    assert hub.fetch(WANTED).read_bytes() == CONTENT and server.starts == [0, 300_000, 300_000, 300_000]


def test_a_killed_download_goes_on_from_where_it_was(server, cache):
    server.cuts, server.pauses = [1_500_000], True
    with fetch_in_another_process() as job:
        wait_for_a_megabyte(cache / "part.partial")
        job.kill()
    assert not WANTED.cached.exists()
    assert hub.fetch(WANTED).read_bytes() == CONTENT and server.starts == [0, 10**6]


def test_of_two_processes_one_downloads_and_the_other_waits(server, cache):
    server.cuts, server.pauses = [1_500_000], True
    with fetch_in_another_process() as first:
        wait_for_a_megabyte(cache / "part.partial")
        with fetch_in_another_process() as second:
            said = second.stderr.readline()
            server.resume.set()
    assert "Waiting for another job" in said and (first.returncode, second.returncode) == (0, 0)
    assert WANTED.cached.read_bytes() == CONTENT and server.starts == [0]


@pytest.mark.parametrize("name", ["part", "part.partial"])
@pytest.mark.parametrize("size", [1000, SIZE, SIZE + 1])
def test_a_corrupt_file_in_the_cache_is_replaced(name, size, cache):
    (cache / name).write_bytes(bytes(size))
    assert hub.fetch(WANTED).read_bytes() == CONTENT and not (cache / "part.partial").exists()


def test_wrong_content_is_refused_and_none_of_it_is_kept(server, cache):
    server.content = WHOLE[: OFFSET + 5] + b"other" + WHOLE[OFFSET + 10 :]
    with pytest.raises(howold.ModelError, match=WANTED.sha256):
        hub.fetch(WANTED)
    assert not any(path.stat().st_size for path in cache.iterdir())


def test_a_file_that_the_hub_lacks_is_an_error_that_says_what_to_do():
    with pytest.raises(howold.ModelError, match=r"404.*put other\.bin of maker/model in a folder"):
        hub.fetch(replace(WANTED, file="other.bin"))


@pytest.mark.parametrize("place", ["part", "maker/model/whole.bin", "whole.bin"])
def test_a_folder_stands_in_for_the_hub(place, server, tmp_path, monkeypatch):
    monkeypatch.setenv("HOWOLD_HUB", str(tmp_path / "hub"))
    with pytest.raises(howold.ModelError, match="HOWOLD_HUB"):
        hub.fetch(WANTED)
    put(tmp_path / "hub" / place, CONTENT if place == "part" else WHOLE)
    assert hub.fetch(WANTED).read_bytes() == CONTENT and not server.starts


def test_hugging_faces_own_cache_saves_the_download(server, tmp_path):
    put(tmp_path / "huggingface/hub/models--maker--model/snapshots/abc/whole.bin", WHOLE)
    assert hub.fetch(WANTED).read_bytes() == CONTENT and not server.starts


def test_a_cache_that_has_the_file_is_only_read(cache):
    (cache / "part").write_bytes(CONTENT)
    cache.chmod(0o555)
    before = cache.stat().st_mtime_ns  # root could write there all the same
    assert hub.fetch(WANTED) == cache / "part" and cache.stat().st_mtime_ns == before
    cache.chmod(0o755)


@pytest.mark.parametrize("obstacle", ["part.lock", "part.partial"])
def test_a_cache_that_cannot_be_written_is_named(obstacle, cache):
    (cache / obstacle).mkdir()
    with pytest.raises(howold.ModelError) as error:
        hub.fetch(WANTED)
    assert f"into {cache}" in str(error.value)


def test_yunet_is_named_once(tmp_path, monkeypatch):
    pinned, other = (blue_spot_yunet(tmp_path / f"{side}.onnx", side) for side in (640, 320))
    content = pinned.read_bytes()
    monkeypatch.setattr(hub, "YUNET", replace(hub.YUNET, size=len(content), sha256=hashlib.sha256(content).hexdigest()))
    model = SHIPPED["open"]("cpu")
    model.load_detector(other)
    with pytest.raises(howold.ModelError, match="name the file once"):
        model.load_detector()
    model.load_detector(pinned)
    pinned.unlink()
    assert "MIT" in model.load_detector().terms and "MIT" in howold.load_detector("yunet").terms
