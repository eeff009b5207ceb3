import json
import os
import re
import signal
import socket
import struct
import subprocess
import sys
import tempfile
import threading
import zlib
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import ExitStack, contextmanager
from http.client import HTTPResponse
from io import BytesIO

import httpx
import numpy as np
import pytest
from conftest import COLLINS, COMMAND, HOPPER, ROCKET, ROOT, head, run
from PIL import Image
from test_unread import clip
from test_video import OLD, film, scene

import howold
from howold.ages import Answer, Distribution, Evidence, HeldOut, Point, Status
from howold.faces import Framing
from howold.models import Model
from howold.parallel import usable_cores
from howold.pipeline.rows import RowLayout
from howold.server.app import create_app
from howold.server.limits import Limits
from howold.server.listening import listen, server_for, url_of
from howold.studies.compare import compare_faces

TOKEN = "a-token-for-these-tests"
PATIENCE = 30  # seconds; only a failing test waits this long
FORM = {"Content-Type": "multipart/form-data; boundary=b"}
OPENING = b'--b\r\nContent-Disposition: form-data; name="file"; filename="a.jpg"\r\n\r\n'
CLOSING = b"\r\n--b--\r\n"


class Scripted(Model):
    """A paid model that counts its calls, and holds them while `open` is cleared."""

    view, is_paid = Framing(32, 1), True

    def __init__(self, reply=None, concurrency=None):
        self.reply, self.concurrency, self.calls = reply or Answer(Point(41)), concurrency, []
        self.open, self.entered = threading.Event(), threading.Semaphore(0)
        self.open.set()

    def answer(self, crop):
        self.calls.append(crop)
        self.entered.release()
        self.open.wait(PATIENCE)
        if isinstance(self.reply, Exception):
            raise self.reply
        return self.reply


def sure_of(age, evidence=None):
    """An answer with no doubt, by default from a model that read 40 people of each age exactly."""
    ages, real = [*range(100)] * 40, Distribution(np.arange(101) == age)
    evidence = evidence or Evidence([HeldOut("exact", [*range(len(ages))], ages, ages, ages)])
    return Answer(real, uncorrected=real, evidence=evidence)


@contextmanager
def serving(model, token=None, **limits):
    with listen("127.0.0.1", 0, has_token=False) as listener:
        server = server_for(create_app(model, "scripted" if model.is_paid else "default", token, Limits(**limits)))
        with httpx.Client(base_url=url_of(listener), timeout=PATIENCE, trust_env=False, verify=False) as client:
            thread = threading.Thread(target=server.run, args=([listener],))
            thread.start()
            try:
                yield client
            finally:
                server.should_exit = True
                thread.join()


@pytest.fixture(scope="module")
def client():
    with serving(howold.load_model()) as client:
        yield client


def encoded(image, format_="JPEG", **options):
    image.save(file := BytesIO(), format_, **options)
    return file.getvalue()


def group(*sizes, canvas=(640, 240)):
    image = Image.new("RGB", canvas, "gray")
    for n, size in enumerate(sizes):
        image.paste(head(size), (20 + 200 * n, 20))
    return encoded(image, quality=95)


def png_declaring(width, height):
    content = encoded(Image.new("RGB", (1, 1)), "PNG")
    header = b"IHDR" + struct.pack(">II", width, height) + content[24:29]
    return content[:12] + header + struct.pack(">I", zlib.crc32(header)) + content[33:]


FACE = encoded(head(60))
CLIP = clip(head(64))
MORE_THAN_A_PICTURE = {
    "a motion photo's clip": FACE + CLIP,
    "a second picture": encoded(head(60), "MPO", save_all=True, append_images=[Image.open(COLLINS).resize((99, 99))]),
    "further frames": encoded(head(60), "PNG", save_all=True, append_images=[head(60).rotate(5)]),
}


def estimate(client, content=FACE, name="a.jpg", headers=None, **options):
    return client.post("/v1/estimate", files={"file": (name, content)}, params=options, headers=headers)


def check(client, content=FACE, name="a.jpg", **options):
    return client.post("/v1/check", files={"file": (name, content)}, params={"over": 18} | options)


def begin_upload(client, framing, body=b"", call="estimate"):
    connection = socket.create_connection((client.base_url.host, client.base_url.port), PATIENCE)
    lines = [f"POST /v1/{call} HTTP/1.1", "Host: localhost", f"Content-Type: {FORM['Content-Type']}", framing]
    connection.sendall("\r\n".join([*lines, "", ""]).encode() + body)
    return connection


def whole_upload(client, content, call="estimate"):
    body = OPENING + content + CLOSING
    return begin_upload(client, f"Content-Length: {len(body)}", body, call)


def reply_on(connection):
    with connection, HTTPResponse(connection) as reply:
        reply.begin()
        return reply.status, json.load(reply).get("detail")


def hang_up(connection):
    """Returns once the server has noticed."""
    with connection:
        connection.shutdown(socket.SHUT_WR)
        assert connection.recv(1) == b""


def test_faces_are_the_commands_rows(client):
    options = ("--over", 18, "--over", 65, "--level", 0.8, "--false-accept-rate", 0.05, "--distribution")
    rows = json.loads(run("estimate", HOPPER.name, *options, "--format", "json", cwd=HOPPER.parent).stdout)
    reply = estimate(
        client, HOPPER.read_bytes(), HOPPER.name, over=[18, 65], level=0.8, false_accept_rate=0.05, distribution=True
    )
    assert reply.json()["faces"] == rows


def test_what_was_left_unjudged_is_told(client):
    assert estimate(client, ROCKET.read_bytes()).json()["faces"] == []
    reply = estimate(client, group(100, 40), min_size=60).json()
    skipped = howold.estimate(group(100, 40), min_size=60).skipped
    assert (len(reply["faces"]), reply["skipped_faces"]) == (1, 1)
    assert reply["skipped"] == [skipped[0].box._asdict() | {"cause": "small", "time": None}]
    animation = encoded(head(60), "GIF", save_all=True, append_images=[head(60).rotate(5)])
    assert estimate(client, animation).json()["first_frame_only"]


def test_an_age_check_finds_distant_faces(client):
    scene = Image.new("RGB", (3000, 1800), "gray")
    scene.paste(head(500))
    scene.paste(head(14), (2000, 900))
    for options in ({"over": 18}, {"over": 18, "thorough": False}):
        assert len(estimate(client, encoded(scene), min_size=0, **options).json()["faces"]) == 2
    assert check(client, encoded(scene), min_size=0).json()["faces"] == 2


def test_a_check_is_the_commands_row(client, tmp_path):
    uploads = {"one.jpg": HOPPER.read_bytes(), "none.jpg": ROCKET.read_bytes(), "small.jpg": group(100, 40)}
    uploads |= {
        "motion.jpg": FACE + CLIP,
        "clip.mp4": CLIP,
        "no suffix": CLIP,
        "clip.ts": clip(head(64), kind="mpegts"),
    }
    uploads |= {"clip.wmv": clip(head(64), kind="asf"), "picture.mp4": FACE}
    for name, content in uploads.items():
        (tmp_path / name).write_bytes(content)
    options = ("--over", 21, "--false-accept-rate", 0.05, "--min-size", 50, "--format", "json")
    rows = json.loads(run("check", *uploads, *options, cwd=tmp_path).stdout)
    for row, (name, content) in zip(rows, uploads.items(), strict=True):
        reply = check(client, content, name, over=21, false_accept_rate=0.05, min_size=50).json()
        assert {column: reply[column] for column in row} == row and row["status"] != "error"
        assert (len(reply["judged"]), len(reply["skipped"])) == (row["faces"], row["skipped_faces"])


def test_a_check_gives_each_faces_row_and_ruling(client):
    content = group(100, 80)
    expected = howold.check(content, 50)
    judged, rows = check(client, content, over=50).json()["judged"], estimate(client, content, over=50).json()["faces"]
    assert len(judged) == 2
    assert judged == [row | ruling._asdict() for row, ruling in zip(rows, expected.rulings, strict=True)]


def test_shares_may_be_percentages(client):
    reply = check(client, false_accept_rate="5%", level="80%").json()
    assert reply["false_accept_rate"] == 0.05 and reply == check(client, false_accept_rate=0.05, level=0.8).json()


def test_a_clips_skipped_faces_have_their_time(tmp_path):
    content = film(tmp_path / "a.mkv", [scene()] * 10 + [scene((OLD, 20))] * 10).read_bytes()
    expected = howold.check(tmp_path / "a.mkv", 18, model := Scripted(), min_size=999).faces.skipped
    with serving(model) as client:
        reply = check(client, content, min_size=999, preview=True).json()
    assert [face["time"] for face in reply["skipped"]] == [round(face.time, 3) for face in expected]
    assert reply["preview_time"] == reply["skipped"][0]["time"] > 0


@pytest.mark.parametrize("unread", MORE_THAN_A_PICTURE)
def test_a_file_with_more_than_its_picture_never_passes(unread):
    with serving(Scripted(sure_of(50))) as client:
        checked, estimated = (call(client, MORE_THAN_A_PICTURE[unread], over=18).json() for call in (check, estimate))
    assert (checked["decision"], checked["faces_over"], checked["unread"]) == ("undetermined", 1, unread)
    assert unread in checked["reason"] and (estimated["unread"], estimated["first_frame_only"]) == (unread, True)


@pytest.mark.parametrize(
    ("content", "name", "query", "cause"),
    [
        (FACE, "a.jpg", "", "over: this option is required, and goes in the query string"),
        (FACE, "a.jpg", "over=18&false_accept_rate=50%25", "less than 0.5"),
        (FACE, "a.jpg", "over=18&level=most%25", "level: 'most%' is not a share"),
        (FACE, "a.jpg", "over=18&level=nan", "level: "),
        (FACE, "a.jpg", "over=21&over=13", "one age limit"),
        (FACE, "a.jpg", "over=0", "over: "),
        (FACE, "a.jpg", "over=18&thorough=false", "no such option"),
        (FACE[:1500], "a.mp4", "over=18", "picture is damaged"),
        (b"", "a.mp4", "over=18", "empty"),
        (b"text", "a.jpg", "over=18", "HEIC), nor a clip (MP4"),
        (b"text", "a.mp4", "over=18", "not a video"),
        (CLIP[: len(CLIP) // 2], "a.mp4", "over=18", "cut off"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_refused_check_has_no_decision(client, content, name, query, cause):
    reply = client.post(f"/v1/check?{query}", files={"file": (name, content)})
    assert reply.status_code == 422 and list(reply.json()) == ["detail"] and cause in reply.text


@pytest.fixture(scope="module")
def cuts(tmp_path_factory):
    """Forty shots, each of which is a person of its own."""
    shots = [scene((OLD, 20), backdrop=backdrop) for backdrop in ("black", "white")] * 20
    return film(tmp_path_factory.mktemp("clips") / "cuts.mkv", shots).read_bytes()


def test_a_clip_that_was_read_in_part_never_passes(cuts):
    with serving(Scripted(sure_of(50))) as client:
        reply = check(client, cuts[: len(cuts) // 4]).json()
    assert (reply["decision"], reply["status"]) == ("undetermined", "error") and "cut off" in reply["reason"]
    assert len(reply["judged"]) == reply["faces"] > 0


def test_a_clip_is_refused_at_the_limits(cuts):
    with serving(model := Scripted(sure_of(50)), clip_time=0.01) as client:
        reply = check(client, cuts)
    assert reply.status_code == 422 and "limit of 0.01 s" in reply.text and len(model.calls) < 40
    with serving(model, pixels=10_000) as client:
        assert "limit of 0.01 megapixels" in check(client, cuts).json()["detail"]


def test_clips_take_turns_and_stop_when_their_client_leaves(cuts):
    model = Scripted(concurrency=1)
    model.open.clear()
    with serving(model, clips_waiting=0) as client:
        connection = whole_upload(client, cuts, "check?over=18")
        assert model.entered.acquire(timeout=PATIENCE)
        assert check(client, CLIP).status_code == 503
        assert check(client, encoded(Image.new("RGB", (99, 99)))).status_code == 200
        hang_up(connection)
        client.get("/health")
        model.open.set()
        assert check(client).status_code == 200
    assert len(model.calls) == 2


def test_a_clip_without_the_video_extra_is_refused(client, monkeypatch):
    monkeypatch.setitem(sys.modules, "av", None)
    monkeypatch.delitem(sys.modules, "howold.media.video")
    reply = check(client, CLIP)
    assert reply.status_code == 415 and 'pip install ".[video]"' in reply.json()["detail"]
    assert check(client).status_code == 200


def test_compare_gives_the_librarys_change(client):
    before, after = [COLLINS.read_bytes(), FACE], [HOPPER.read_bytes()]
    files = [("before", content) for content in before] + [("after", content) for content in after]
    reply = client.post("/v1/compare?level=0.8", files=files).json()
    change = compare_faces(*([howold.estimate(content)[0] for content in side] for side in (before, after)), 0.8)
    for field in ("before", "after", "change", "low", "high", "smallest_detectable", "reliably_detectable"):
        assert reply[field] == round(getattr(change, field), 1)
    assert (reply["verdict"], len(reply["pictures"]["before"])) == (change.verdict, 2)


@pytest.mark.parametrize(
    ("content", "cause"),
    [(ROCKET.read_bytes(), "no face"), (group(80, 80), "2 faces"), (b"text", "not a picture")],
    ids=["none", "several", "unreadable"],
)
def test_compare_names_a_picture_that_it_cannot_use(client, content, cause):
    reply = client.post("/v1/compare", files={"before": FACE, "after": ("é.jpg", content)})
    assert reply.status_code == 422
    assert re.match(f"the after picture 'é.jpg'.*{cause}", reply.json()["detail"])


@pytest.mark.parametrize(
    ("request_", "status", "cause"),
    [
        ({"files": {"file": b""}}, 422, "empty"),
        ({"files": {"file": b"text"}}, 422, "not a picture"),
        ({"files": {"file": FACE[:1500]}}, 422, "cut off"),
        ({"files": {"file": png_declaring(60_000, 60_000)}}, 422, "300 megapixels"),
        ({"files": {"file": png_declaring(17_000, 17_000)}}, 422, "too many for a file of"),
        ({"files": {"file": png_declaring(1, 20_000_000)}}, 422, "over the limit"),
        ({"files": {"photo": FACE}}, 422, "only file, not 'photo'"),
        ({"files": {"file": FACE}, "data": {"over": "18"}}, 422, "query string"),
        ({"files": {"file": (None, "a.jpg")}}, 422, "must be a file"),
        ({"files": {"file": FACE}, "params": {"older": 18}}, 422, "older: this call has no such option"),
        ({"files": [("file", FACE)] * 2}, 422, "the limit is 1"),
        *(
            ({"files": {"file": FACE}, "params": {name: value}}, 422, f"{name}: ")
            for name, value in [("over", 101), ("level", "nan"), ("min_size", -1), ("ovre", 18)]
        ),
        ({"content": FACE}, 415, "multipart/form-data"),
        ({"content": FACE, "headers": {"Content-Type": "multipart/form-data"}}, 400, "boundary"),
        ({"content": FACE, "headers": FORM}, 400, "cannot be read"),
        ({"content": OPENING + FACE, "headers": FORM}, 400, "cut off"),
    ],
)
def test_a_bad_request_is_told_its_cause(client, request_, status, cause):
    reply = client.post("/v1/estimate", **request_)
    assert reply.status_code == status and cause in reply.json()["detail"]


def test_sixteen_clients_each_get_their_own_answer(client):
    def ask(n):
        content = encoded(head(40 + n)) if n % 4 else b"text"
        reply = estimate(client, content, f"{n}.jpg")
        if n % 4 == 0:
            return reply.status_code == 422
        (row,) = RowLayout().rows(howold.estimate(content))
        return reply.json()["faces"] == [row | {"file": f"{n}.jpg"}]

    with ThreadPoolExecutor(16) as pool:
        assert all(pool.map(ask, range(32)))


def test_a_large_upload_never_touches_the_disk(client, monkeypatch, tmp_path):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "absent"))  # so that spooling would fail
    assert estimate(client, FACE + bytes(3_000_000)).json()["faces"]
    assert check(client, CLIP + struct.pack(">I4s", 3_000_008, b"free") + bytes(3_000_000)).json()["faces"]


@pytest.mark.parametrize(
    ("reply", "expected"),
    [
        (Answer(Point(41)), {"status": "ok", "age": 41, "age_low": None, "apparent_age": None}),
        (Answer(status=Status.REFUSED, message="no"), {"status": "refused", "age": None, "message": "no"}),
    ],
)
def test_any_model_serves(reply, expected):
    with serving(Scripted(reply)) as client:
        (face,) = estimate(client, over=18, distribution=True).json()["faces"]
        assert face.items() >= (expected | {"over_18": None, "decision_18": "undetermined"}).items()
        compared = client.post("/v1/compare", files={"before": FACE, "after": FACE})
        assert compared.status_code == (200 if expected["age"] else 422)
        assert client.get("/v1/about").json()["sends_faces"]


def test_a_stopped_model_is_not_mistaken_for_overload():
    with serving(Scripted(howold.StoppedError("the spending cap is reached"))) as client:
        reply = estimate(client)
    assert reply.status_code == 502 and "spending cap" in reply.text and "Retry-After" not in reply.headers


def test_another_site_cannot_spend_the_model():
    with serving(model := Scripted()) as client:
        port = client.base_url.port
        for headers in (
            {"Origin": "https://other.example"},
            {"Origin": "null"},
            {"Origin": f"http://127.0.0.1:{port + 1}"},
            {"Host": f"rebound.example:{port}", "Origin": f"http://rebound.example:{port}"},
            {"Host": "127.0.0.1.rebound.example"},
        ):
            assert estimate(client, headers=headers).status_code == 403
        assert not model.calls
        for host in (f"localhost:{port}", f"[::1]:{port}", "127.0.0.1"):
            assert estimate(client, headers={"Host": host, "Origin": f"http://{host}"}).status_code == 200


def test_a_token_guards_the_api_under_any_name():
    with serving(model := Scripted(), TOKEN) as client:
        for given in ("", "Bearer", "Bearer wrong", f"Basic {TOKEN}", "Bearer é".encode()):
            assert estimate(client, headers={"Authorization": given}).status_code == 401
        assert check(client).status_code == client.get("/v1/about").status_code == 401 and not model.calls
        assert [client.get(path).status_code for path in ("/", "/health", "/docs")] == [200] * 3
        assert estimate(client, headers={"Authorization": f"Bearer {TOKEN}", "Host": "ages.example"}).status_code == 200


def test_an_oversized_upload_is_refused_before_it_ends():
    refused = (413, "the upload is over the limit of 0.01 MB")
    with serving(Scripted(), upload_bytes=10_000, uploads_held=1) as client:
        assert reply_on(begin_upload(client, "Content-Length: 10001")) == refused
        chunk = OPENING + bytes(10_000)
        assert (
            reply_on(begin_upload(client, "Transfer-Encoding: chunked", b"%x\r\n%s" % (len(chunk), chunk))) == refused
        )
        assert estimate(client, bytes(20_000_000)).status_code == 413
        assert estimate(client).status_code == 200


def test_slow_uploads_hold_no_slot():
    with serving(Scripted(), waiting=1) as client, ExitStack() as stalled:
        for _ in range(100):
            stalled.enter_context(begin_upload(client, "Content-Length: 60000000", OPENING))
        assert estimate(client).status_code == 200


def test_a_stalled_upload_is_dropped():
    with serving(Scripted(), upload_patience=0.2) as client:
        assert reply_on(begin_upload(client, "Content-Length: 900000", OPENING + bytes(800_000)))[0] == 408


def test_uploads_share_a_bounded_memory():
    model = Scripted()
    model.open.clear()
    with serving(model, upload_bytes=len(FACE) * 3 // 2, uploads_held=1) as client:
        first = whole_upload(client, FACE)
        assert model.entered.acquire(timeout=PATIENCE)
        assert estimate(client).status_code == 503
        model.open.set()
        assert reply_on(first)[0] == 200
        hang_up(begin_upload(client, f"Content-Length: {len(FACE) + 200}", OPENING + FACE))
        assert estimate(client).status_code == 200


def test_overload_is_shed_and_the_model_is_not_crowded():
    model, room = Scripted(concurrency=1), usable_cores() + 2
    model.open.clear()
    with serving(model, waiting=2) as client, ThreadPoolExecutor(room + 1) as pool:
        replies = (call.result() for call in as_completed([pool.submit(estimate, client) for _ in range(room + 1)]))
        shed = next(replies)
        assert (shed.status_code, shed.headers["Retry-After"]) == (503, "1")
        assert client.get("/health").json() == {"status": "ok"}
        assert model.entered.acquire(timeout=PATIENCE) and len(model.calls) == 1
        model.open.set()
        assert [reply.status_code for reply in replies] == [200] * room


def test_large_pictures_take_turns_and_let_others_pass():
    model = Scripted(concurrency=4)
    model.open.clear()
    with serving(model, large_pixels=100_000) as client:
        large = [whole_upload(client, group(80)) for _ in range(6)]
        assert model.entered.acquire(timeout=PATIENCE)
        assert estimate(client, encoded(Image.new("RGB", (99, 99)))).status_code == 200
        assert len(model.calls) == 1
        model.open.set()
        assert [reply_on(connection)[0] for connection in large] == [200] * 6


def test_a_client_that_left_costs_no_further_call():
    model = Scripted(concurrency=1)
    model.open.clear()
    with serving(model) as client:
        connections = [whole_upload(client, group(80, 80, 80)) for _ in range(usable_cores() + 2)]
        assert model.entered.acquire(timeout=PATIENCE)
        for connection in connections:
            hang_up(connection)
        client.get("/health")
        model.open.set()
        assert estimate(client).status_code == 200
    assert len(model.calls) == 2


def test_the_command_serves_and_logs_nothing():
    command = [*COMMAND, "serve", "--port", "0", "--max-upload", "1", "--max-megapixels", "2"]
    environment = os.environ | {"HOWOLD_TOKEN": TOKEN}
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, env=environment) as server:
        try:
            url = re.search(r"http://127\.0\.0\.1:\d+", server.stdout.readline().decode())[0]
            with httpx.Client(base_url=url, timeout=PATIENCE, trust_env=False) as client:
                assert estimate(client).status_code == 401
                client.headers["Authorization"] = f"Bearer {TOKEN}"
                assert estimate(client).json()["faces"]
                assert estimate(client, bytes(1_000_001)).status_code == 413
                assert "limit of 2 megapixels" in estimate(client, png_declaring(2000, 2000)).text
                assert client.post("/v1/estimate", content=b"--bx" + FACE, headers=FORM).status_code == 400
        finally:
            server.send_signal(signal.SIGINT)
        assert (server.stdout.read(), server.wait()) == (b"", 130)


def test_a_server_that_cannot_start_says_why():
    with pytest.raises(howold.HowoldError, match="needs a token"):
        listen("0.0.0.0", 0, has_token=False)
    with pytest.raises(howold.HowoldError, match="16 or more"):
        create_app(Scripted(), token="short")
    with listen("127.0.0.1", 0, has_token=False) as taken:
        result = run("serve", "--port", port := taken.getsockname()[1])
    assert result.returncode == 2 and f"port {port} is in use" in result.stderr


def test_a_missing_extra_is_named():
    code = "import sys; sys.modules['uvicorn'] = None; from howold.__main__ import main; main()"
    result = subprocess.run([sys.executable, "-c", code, "serve"], capture_output=True, text=True)
    assert result.returncode == 2 and 'pip install ".[serve]"' in result.stderr


def test_every_call_and_its_options_are_documented(client):
    manual, paths = (
        (ROOT / "docs" / "server.md").read_text(encoding="utf-8"),
        client.get("/openapi.json").json()["paths"],
    )
    options = {
        option["name"] for path in paths.values() for call in path.values() for option in call.get("parameters", [])
    }
    assert "over" in options and [name for name in (*paths, *options) if f"{name}`" not in manual] == []
