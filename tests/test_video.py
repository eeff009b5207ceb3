import csv
import io
import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import time
from dataclasses import dataclass
from fractions import Fraction
from itertools import cycle, pairwise
from threading import Event

import numpy as np
import pytest
from conftest import COLLINS, COMMAND, HOPPER, head, run
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageFilter

import howold
from howold.ages import Answer, Distribution, Point, Status
from howold.ages.pooling import pooled
from howold.faces import Framing
from howold.faces.track import BEST_FRAMES
from howold.models import Model
from howold.pipeline.rows import RowLayout

av = pytest.importorskip("av")

SIZE = (320, 192)
OLD = head(70)
YOUNG = Image.open(COLLINS).resize(OLD.size, Image.Resampling.LANCZOS, box=(130, 15, 320, 205))


def scene(*placed, backdrop="grey"):
    image = Image.new("RGB", SIZE, backdrop)
    for face, left in placed:
        image.paste(face, (left, 30))
    return image


def film(path, images, times=None, codec="libx264", prepare=lambda stream: None, **options):
    """At 20 frames a second, unless `times` says otherwise."""
    with av.open(str(path), "w", options=options) as container:
        quickest = {"libx264": {"preset": "ultrafast"}, "libvpx": {"cpu-used": "8"}}.get(codec, {})
        stream = container.add_stream(codec, 20, options={"g": "10", "b": "1M", **quickest})
        stream.codec_context.width, stream.codec_context.height = images[0].size
        tick = stream.codec_context.time_base = Fraction(1, 1000 if times else 20)
        prepare(stream)
        for number, image in enumerate(images):
            frame = av.VideoFrame.from_image(image)
            frame.pts, frame.time_base = round(times[number] / tick) if times else number, tick
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return path


def walking(count):
    return [scene((OLD, 10 + 3 * step)) for step in range(count)]


def spans(people):
    return [(round(person.first_seen, 2), round(person.last_seen, 2)) for person in people]


@pytest.fixture(scope="module")
def walk(tmp_path_factory):
    return film(tmp_path_factory.mktemp("clips") / "walk.mp4", walking(40))


def test_a_moving_face_is_one_person_no_surer_than_a_photo(walk):
    (person,), (face,) = howold.estimate(walk), howold.estimate(scene((OLD, 10)))
    assert spans([person]) == [(0, 1.95)] and person.age == pytest.approx(face.age, abs=5)
    assert np.ptp(person.interval) > 0.85 * np.ptp(face.interval)
    assert person.box_at(1.1).x - person.box_at(0).x == pytest.approx(66, abs=4)
    assert howold.Estimator().estimate_video(walk.read_bytes()) == [person]


def test_two_people_keep_their_own_ages(tmp_path):
    frames = [scene((OLD, 2 * step), (YOUNG, 130 + 2 * step)) for step in range(20)]
    old, young = sorted(howold.estimate(film(tmp_path / "a.mp4", frames)), key=lambda person: person.box.x)
    assert spans([old, young]) == [(0, 0.95)] * 2 and old.age > young.age + 20


@pytest.mark.parametrize("backdrop", ["grey", "navy"])
@pytest.mark.parametrize("length", [1, 2, 9])
def test_a_cut_parts_faces_in_one_place_however_short_the_shot(tmp_path, backdrop, length):
    frames = [scene((OLD, 90))] * 7 + [scene((YOUNG, 90), backdrop=backdrop)] * length + [scene((OLD, 90))] * 4
    people = howold.estimate(film(tmp_path / "a.mp4", frames), fps=1)
    back = 7 + length
    assert spans(people) == [(0, 0.3), (0.35, (back - 1) / 20), (back / 20, (back + 3) / 20)]
    assert people[1].age < people[0].age - 20


@pytest.mark.parametrize("thorough", [False, True])
def test_a_softer_face_that_dissolves_in_is_another_person(tmp_path, thorough):
    old = head(80)
    young = Image.open(COLLINS).resize(old.size, box=(130, 20, 320, 210)).filter(ImageFilter.GaussianBlur(0.7))
    shares = [min(max(min(n - 60, 110 - n) / 15, 0), 1) for n in range(170)]
    frames = (
        scene((Image.blend(old, young, share), 80 + round(12 * np.sin(n / 17)))) for n, share in enumerate(shares)
    )
    people = howold.estimate(film(tmp_path / "dissolve.mp4", list(frames)), thorough=thorough)
    young = [span for span in spans(people) if span[0] < 4.2 < span[1]]
    assert young and all(first > 3 and last < 5.5 for first, last in young)
    assert min(person.age for person in people) < 50 < 65 < max(person.age for person in people)


def follows(person, lefts):
    """Whether each box is where one head was pasted, given its left edge at each frame."""
    middles = [(seen.box.x + seen.box.width / 2, lefts[round(seen.time * 20)]) for seen in person.sightings]
    return all(abs(middle - left - OLD.width / 2) < 30 for middle, left in middles)


STEPS = np.arange(60)


@pytest.mark.parametrize("thorough", [False, True])
@pytest.mark.parametrize(
    ("old", "young"),
    [
        pytest.param(100 + 12 * np.maximum(STEPS - 10, 0), 100 + 12 * np.maximum(50 - STEPS, 0), id="door"),
        pytest.param(4 * STEPS - 20, 220 - 4 * STEPS, id="crossing"),
        pytest.param(12 * STEPS - 100, 12 * STEPS - 220, id="queue"),
    ],
)
def test_people_who_pass_through_one_place_are_not_joined(tmp_path, old, young, thorough):
    frames = [scene((OLD, int(a)), (YOUNG, int(b))) for a, b in zip(old, young, strict=True)]
    people = howold.estimate(film(tmp_path / "a.mp4", frames), thorough=thorough)
    assert all(follows(person, old) or follows(person, young) for person in people)
    ages = [person.age for person in people if len(person.path) > 1]
    assert min(ages) < 50 < 60 < max(ages)


def test_screening_gives_the_youngest_stretch_from_the_bundled_model(walk):
    (plain,), (screened,) = (howold.estimate(walk, Scripted(Answer(Point(30))), thorough=on) for on in (False, True))
    (stretch,) = screened.stretches
    assert plain.stretches == () and screened.age == pytest.approx(30)
    assert stretch.real.age == pytest.approx(howold.estimate(walk)[0].age, abs=5) and stretch.apparent.interval()


def test_a_video_that_was_stopped_says_so(walk):
    (stop := Event()).set()
    assert "stopped before the end" in howold.Estimator()._estimate_video(walk, 1, stop).error


def test_a_face_too_small_to_judge_is_counted_once(tmp_path):
    result = howold.estimate(film(tmp_path / "a.mp4", [scene((OLD, 10), (head(21), 250))] * 15), thorough=True)
    assert (len(result), result.skipped_faces) == (1, 1)


def test_sharp_frames_weigh_more(tmp_path):
    blurs = [0, 0, *np.linspace(0, 2, 18), *[2] * 20]
    frames = [scene((OLD.filter(ImageFilter.GaussianBlur(float(radius))), 90)) for radius in blurs]
    (person,) = howold.estimate(film(tmp_path / "a.mp4", frames))
    sharp, blurred = (howold.estimate(frames[n])[0].age for n in (0, -1))
    assert abs(person.age - sharp) < abs(person.age - blurred)


@pytest.mark.parametrize(("degrees", "mirrored"), [(90, False), (180, False), (270, False), (0, True), (90, True)])
def test_phone_rotation_gives_upright_boxes(tmp_path, degrees, mirrored):
    upright = scene((OLD, 20))
    stored = (upright.transpose(Image.Transpose.FLIP_LEFT_RIGHT) if mirrored else upright).rotate(-degrees, expand=True)
    clip = film(tmp_path / "a.mov", [stored], prepare=lambda s: s.set_display_rotation(degrees, hflip=mirrored))
    assert howold.estimate(clip)[0].box == pytest.approx(howold.estimate(upright)[0].box, abs=4)


def test_squeezed_pixels_are_widened(tmp_path):
    def widen(stream):
        stream.codec_context.sample_aspect_ratio = Fraction(2)

    clip = film(tmp_path / "a.mp4", [scene((OLD, 150)).resize((160, 192))], prepare=widen)
    assert howold.estimate(clip)[0].box == pytest.approx(howold.estimate(scene((OLD, 150)))[0].box, abs=5)


def test_times_follow_a_variable_frame_rate_into_the_drawing(tmp_path):
    times = [0, 0.02, 0.04, 3, 3.5, 9]
    clip = film(tmp_path / "a.mkv", [scene()] * 2 + [scene((OLD, 90))] * 3 + [scene()], times)
    people = howold.estimate(clip)
    assert spans(people) == [(0.04, 3.5)] and not people.error
    with av.open(str(howold.draw_video(clip, people, tmp_path / "drawn.mp4"))) as drawn:
        frames = list(drawn.decode(video=0))
    assert [frame.time for frame in frames] == pytest.approx(times)
    x, y, _, height = people[0].box
    edges = [np.asarray(frame.to_image(), int)[y + height // 2, x - 2 : x + 4] for frame in frames]
    assert [(edge[:, 0] - edge[:, 2]).max() > 80 for edge in edges] == [False, False, True, True, True, False]


@pytest.mark.parametrize(
    ("name", "codec", "options"),
    [
        ("a.mp4", "libx264", {"movflags": "faststart"}),
        ("a.mkv", "libx264", {}),
        ("a.webm", "libvpx", {}),
        ("a.avi", "mpeg4", {}),
        ("a.flv", "libx264", {}),
        ("a.wmv", "wmv2", {}),
    ],
)
def test_a_cut_off_file_gives_what_was_read_and_cannot_pass(tmp_path, name, codec, options):
    clip = film(tmp_path / name, walking(40), codec=codec, **options)
    whole = howold.estimate(clip, fps=1)
    assert spans(whole) == [(0, 1.95)] and not whole.error
    os.truncate(clip, clip.stat().st_size * 6 // 10)
    person, rest = RowLayout(over=(18,), video=True).rows(howold.estimate(clip, fps=1))
    assert person["status"] == "ok" and 0.3 < person["last_seen"] < 1.6
    assert (rest["status"], rest["decision_18"]) == ("error", "undetermined") and "cut off" in rest["message"]


@pytest.mark.parametrize("name", ["clip.mp4", "clip.mkv", "clip.avi"])
def test_tags_in_an_old_encoding_change_nothing(tmp_path, name):
    def tag(stream):
        stream.metadata["title"] = stream.container.metadata["title"] = "Chateau"

    clean = film(tmp_path / name, walking(20), codec="mpeg4", prepare=tag)
    assert b"Chateau" in clean.read_bytes()
    (old := tmp_path / f"old-{name}").write_bytes(clean.read_bytes().replace(b"Chateau", "Château".encode("latin-1")))
    assert [person.age for person in howold.estimate(old)] == [howold.estimate(clean)[0].age]


def test_joined_recordings_run_on(tmp_path):
    part = film(tmp_path / "a.ts", walking(40)).read_bytes()
    (tmp_path / "upload").write_bytes(part * 2)
    assert spans(howold.estimate(tmp_path / "upload", fps=1)) == [(0, 1.95), (1.99, 3.94)]


@pytest.mark.parametrize(("keep", "cause"), [(0, "empty"), (3000, "cut off before its index")])
def test_a_video_with_no_frame_is_an_error(tmp_path, walk, keep, cause):
    (tmp_path / "a.mp4").write_bytes(walk.read_bytes()[:keep])
    with pytest.raises(howold.PictureError, match=cause):
        howold.estimate(tmp_path / "a.mp4")


def test_a_playlist_opens_no_address_and_no_other_file(tmp_path, walk, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copy(walk, "walk.mp4")
    with socket.create_server(("127.0.0.1", 0)) as server:
        address = f"http://127.0.0.1:{server.getsockname()[1]}/a.mp4"
        playlist = "#EXTM3U\n#EXT-X-TARGETDURATION:2\n#EXTINF:2,\n{}\n#EXT-X-ENDLIST\n"
        texts = ["ffconcat version 1.0\nfile walk.mp4\n", playlist.format("walk.mp4"), playlist.format(address)]
        for number, text in enumerate(texts):
            (tmp_path / f"{number}.mp4").write_text(text)
        results = list(howold.Estimator().stream(["0.mp4", "1.mp4", "2.mp4", address, "concat:walk.mp4|walk.mp4"]))
        assert [bool(result.error and not result) for result in results] == [True] * 5
        server.setblocking(False)
        with pytest.raises(BlockingIOError):
            server.accept()


class Scripted(Model):
    view = Framing(64, 1.5)

    def __init__(self, *answers):
        self.answers, self.calls = cycle(answers), 0

    def answer(self, crop):
        self.calls += 1
        return next(self.answers)


REFUSAL = Answer(status=Status.REFUSED, message="no")


@pytest.mark.parametrize(
    ("answers", "expected"),
    [
        ([Answer(Point(30))], ("ok", 30, None)),
        ([Answer(Point(30)), REFUSAL], ("ok", 30, "the model gave no age for 2 of 5 frames")),
        ([REFUSAL], ("refused", None, "no")),
    ],
)
def test_any_model_serves_and_is_asked_about_few_frames(walk, answers, expected):
    model = Scripted(*answers)
    (row,) = RowLayout(video=True).rows(howold.estimate(walk, model))
    assert (row["status"], row["age"], row["message"]) == expected and row["age_low"] is row["apparent_age"] is None
    assert model.calls == BEST_FRAMES < row["frames"]


@given(st.lists(st.tuples(st.floats(5, 80), st.floats(0.01, 20)), min_size=1, max_size=5))
def test_pooling_never_narrows_and_keeps_every_doubt(frames):
    bells = [Distribution(np.exp(-0.5 * ((np.arange(101) - age) / 3) ** 2)) for age, _ in frames]
    weights = np.array([weight for _, weight in frames])
    together = pooled([Answer(bell) for bell in bells], weights).real
    assert np.ptp(together.interval()) >= min(np.ptp(bell.interval()) for bell in bells) - 0.3
    chances = [bell.probability_over(18) for bell in bells]
    assert together.probability_over(18) == pytest.approx(np.average(chances, weights=weights), abs=1e-9)


def test_pooling_carries_over_the_other_fields_of_a_good_answer():
    @dataclass(frozen=True)
    class Marked(Answer):
        mark: int = 0

    together = pooled([REFUSAL, Marked(Point(20), mark=7), Marked(Point(30), mark=7)], [1, 1, 1])
    assert (together.mark, together.status, together.real.age) == (7, Status.OK, 25)


def test_a_mixed_folder_in_every_format(tmp_path, walk):
    shutil.copy(HOPPER, tmp_path / "a.jpg")
    shutil.copy(walk, tmp_path / "b 深.MP4")
    text = {kind: run("estimate", tmp_path, "--format", kind).stdout for kind in ("json", "csv", "table")}
    picture, person = json.loads(text["json"])
    (alone,) = RowLayout().rows(howold.estimate(tmp_path / "a.jpg"))
    assert picture == alone | dict.fromkeys(("first_seen", "last_seen", "frames"))
    assert (person["first_seen"], person["last_seen"]) == (0, 1.95)
    assert [row["last_seen"] for row in csv.DictReader(io.StringIO(text["csv"]))] == ["", "1.95"]
    assert "0:00.0-0:0" in text["table"].splitlines()[2]


def test_per_frame_rows_and_drawings(tmp_path, walk):
    (tmp_path / "walk.mp4").write_text("mine")
    done = run("estimate", walk, "--per-frame", "--fps", 2, "--draw", tmp_path, "--format", "json")
    rows = json.loads(done.stdout)
    assert [row["time"] for row in rows] == [0, 0.5, 1, 1.5, 1.95] and len({row["age"] for row in rows}) == 1
    assert all(a["x"] < b["x"] for a, b in pairwise(rows))
    assert sorted(path.name for path in tmp_path.iterdir()) == ["walk-2.mp4", "walk.mp4"]
    assert (tmp_path / "walk.mp4").read_text() == "mine"


@pytest.mark.skipif(os.name != "posix", reason="needs signals")
def test_ctrl_c_leaves_no_half_drawn_video(tmp_path):
    (tmp_path / "long.ts").write_bytes(film(tmp_path / "a.ts", [scene()] * 40).read_bytes() * 50)
    arguments = ["estimate", "long.ts", "--fps", "0.01", "--draw", "out"]
    job = subprocess.Popen([*COMMAND, *arguments], cwd=tmp_path, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE)
    while job.poll() is None and not any((tmp_path / "out").glob("*")):
        time.sleep(0.01)
    time.sleep(0.2)  # Python puts off a signal that lands just as its main thread starts to wait
    job.send_signal(signal.SIGINT)
    assert (job.communicate(timeout=60)[1], job.returncode) == (b"", 130) and not any((tmp_path / "out").iterdir())


def test_without_the_extra_pictures_go_on(walk):
    script = "import sys; sys.modules['av'] = None; from howold.__main__ import main; main()"
    command = [sys.executable, "-c", script, "estimate", walk, HOPPER, "--format", "json"]
    video, picture = json.loads(subprocess.run(command, capture_output=True).stdout)
    assert 'pip install ".[video]"' in video["message"] and (video["status"], picture["status"]) == ("error", "ok")


def test_real_clips(data):
    folder = data / "formats" / "video"
    assert spans(howold.estimate(folder / "one_face_expressions.mp4")) == [(0, 19.64)]
    assert spans(howold.estimate(folder / "face_then_no_face.mov")) == [(0, 2.37)]
    stage = spans(howold.estimate(folder / "stage_with_cuts.mp4"))
    assert not [cut for cut in (1.5, 3.57, 7.87) for first, last in stage if first < cut < last]
    singer = [span for span in stage if 3.57 < span[0] < 7.87]  # one sharp turn of his head may start a new row
    assert len(singer) <= 2 and (singer[0][0], singer[-1][1]) == (3.58, 7.85)
