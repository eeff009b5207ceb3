"""One decision for a whole picture, which fails closed."""

import csv
import json
from io import BytesIO

import numpy as np
import pytest
from conftest import COLLINS, HOPPER, ROCKET, head, run
from PIL import Image, ImageOps

import howold
from benchmarks import scenes
from howold.ages import Answer, Distribution


def passes_by_the_rows(path):
    """The rule that the docs give for `estimate --over`."""
    rows = json.loads(run("estimate", path, "--over", 18, "--format", "json").stdout)
    return all(
        row["decision_18"] == "over" and not row["skipped_faces"] and not row["first_frame_only"] for row in rows
    )


def face_aged(age):
    estimate = Distribution.laplace(age, 1)
    answer = Answer(estimate, evidence=howold.load_model().evidence, uncorrected=estimate)
    return howold.Face(howold.Box(0, 0, 99, 99), 0.9, answer)


def test_an_adult_passes():
    check = howold.check(HOPPER, over=18)
    assert check and (check.decision, check.reason, len(check.faces)) == ("over", "the face is 18 or over", 1)
    assert passes_by_the_rows(HOPPER)


@pytest.mark.parametrize("options", [{}, {"cropped": True}])
def test_a_picture_with_no_face_does_not(options):
    check = howold.check(Image.new("RGB", (300, 300)), 18, **options)
    assert not check and check.decision == "undetermined" and "no face" in check.reason


@pytest.mark.parametrize(
    ("ages", "decision", "reason"),
    [
        ([50, 60], "over", "both faces are 18 or over"),
        ([50, 18], "undetermined", "face 2 of 2: the chance of being"),
        ([50, 18, 4], "under", "1 of 3 faces is under 18"),
    ],
)
def test_every_face_must_be_over(ages, decision, reason):
    check = howold.Result(map(face_aged, ages), thorough=True).check(18)
    assert check.decision == decision and reason in check.reason and bool(check) == (decision == "over")


def test_neither_a_quick_scan_nor_a_part_of_a_file_can_pass():
    assert "thorough" in howold.estimate(HOPPER).check(18).reason
    assert not howold.Result([face_aged(50)], thorough=True, error="cut off").check(18)


def test_a_stretch_of_frames_that_reads_as_a_minor_is_not_outweighed():
    adult, path = face_aged(50), np.zeros((1, 6))
    people = [
        howold.Person(adult.box, 0.9, adult.answer, path=path, stretches=(face_aged(age).answer,))
        for age in (45, 19, 15)
    ]
    assert [person.decide(18) for person in people] == ["over", "undetermined", "undetermined"]


@pytest.mark.parametrize("kind", [kind for kind in scenes.SPOILERS if "Small" not in kind])
def test_a_face_that_is_hard_to_see_is_found_beside_an_adult(kind, hopper):
    other = scenes.SPOILERS[kind](scenes.Portrait.of(COLLINS), np.random.default_rng(0))
    result = howold.check(scenes.side_by_side(hopper, other), 18).faces
    assert any(face.box.x + face.box.width / 2 > hopper.width for face in [*result, *result.skipped])


@pytest.mark.parametrize("kind", ["Blue mask", "Black mask", "Half hidden", "Half cut off by the frame"])
def test_a_covered_face_is_undetermined_however_old(kind):
    check = howold.check(scenes.SPOILERS[kind](scenes.Portrait.of(HOPPER), np.random.default_rng(0)), 18)
    assert check.decision == "undetermined" and "too much of the face is" in check.reason


def test_a_close_up_is_undetermined(hopper):
    assert "cut off" in howold.check(hopper.crop((200, 172, 335, 285)), 18).reason


def test_a_small_face_stops_a_check(hopper, tmp_path):
    hopper.paste(head(16), (20, 400))
    hopper.save(path := tmp_path / "two.png")
    assert howold.check(path, 18).reason == "1 face too small to judge" and not passes_by_the_rows(path)


def test_a_drawing_marks_the_face_that_was_not_judged(hopper, tmp_path):
    hopper.paste(head(16), (20, 400))
    hopper.save(path := tmp_path / "two.png")
    run("check", path, "--over", 18, "--draw", tmp_path / "drawn")
    x, y, _, height = howold.check(path, 18).faces.skipped[0].box
    assert Image.open(tmp_path / "drawn" / "two.png").getpixel((x, y + height // 2)) == (255, 210, 63)


def test_a_higher_least_score_hides_no_face_from_a_check():
    check = howold.check(HOPPER, 18, min_score=0.999)
    assert not check and check.faces.skipped_faces == 1 and "suspected" in check.reason


def test_further_frames_stop_a_check(hopper):
    hopper.save(file := BytesIO(), "WEBP", save_all=True, append_images=[ImageOps.flip(hopper)], quality=95)
    check = howold.check(file, 18)
    assert not check and "further frames" in check.reason and check.rulings[0].decision == "over"


def test_a_gain_map_passes_unless_it_shows_someone_else(hopper):
    hopper.save(photo := BytesIO(), "JPEG", quality=95, xmp=b'<x:xmpmeta hdrgm:Version="1.0"/>')
    grey, with_stranger = hopper.convert("L"), hopper.convert("L")
    with_stranger.paste(Image.open(COLLINS).resize((200, 250)), (0, 350))
    checks = []
    for layer in (grey, with_stranger):
        layer.point(lambda level: level // 2).reduce(2).save(appended := BytesIO(), "JPEG")
        checks.append(howold.check(photo.getvalue() + appended.getvalue(), 18))
    assert checks[0] and not checks[1] and "in a map" in checks[1].reason


def test_a_face_under_transparent_pixels_stops_a_check(hopper):
    for beside, passes in [(Image.open(ROCKET), True), (Image.open(COLLINS), False)]:
        scene = scenes.side_by_side(hopper, beside)
        scene.putalpha(Image.new("L", hopper.size, 255).crop((0, 0, *scene.size)))
        assert bool(howold.check(scene, 18)) == passes


def test_a_small_face_is_never_over_though_it_is_given_an_age():
    check = howold.check(ImageOps.expand(head(18), 100), 18, min_size=0)
    assert check.faces[0].age and check.reason == "the face is too small"


def test_a_clip_of_an_adult_passes_by_path_or_as_bytes(tmp_path):
    from howold.media.video_writing import write_video

    with (path := tmp_path / "clip.mp4").open("wb") as file:
        write_video([(frame / 10, head(120)) for frame in range(15)], file)
    for source in (path, path.read_bytes(), BytesIO(path.read_bytes())):
        check = howold.check(source, 18)
        assert check and check.faces.duration > 1


def test_the_command_gives_one_row_for_each_input(tmp_path):
    (broken := tmp_path / "=broken.jpg").write_bytes(b"no picture")
    for _ in range(2):  # it knows its own table again
        done = run("check", HOPPER, ROCKET, broken.name, "--over", 18, "-o", "out.csv", cwd=tmp_path)
        rows = list(csv.DictReader((tmp_path / "out.csv").read_text().splitlines()))
        assert done.returncode == 1 and not list(tmp_path.glob("*partial*"))
    assert [(row["decision"], row["status"], row["faces_over"]) for row in rows] == [
        ("over", "ok", "1"),
        ("undetermined", "no_face", "0"),
        ("undetermined", "error", "0"),
    ]
    assert rows[2]["file"] == "./=broken.jpg" and "not a picture" in rows[2]["reason"]
    assert run("estimate", HOPPER, "-o", tmp_path / "out.csv").returncode == 2


def test_the_command_needs_a_limit_and_prints_the_reason():
    for limits in ([], ["--over=21", "--over=13"], ["--over=17.5"]):
        assert run("check", HOPPER, *limits).returncode == 2
    assert run("check", HOPPER, "--over", 18).stdout.splitlines()[1].split(maxsplit=2) == [
        *("over", "ok", f"{HOPPER}  (the face is 18 or over)")
    ]


@pytest.fixture(scope="module")
def faults(data):
    if not (folder := data.parent / "faults").is_dir():
        pytest.skip("needs the faults folder beside HOWOLD_DATA")
    return folder


def test_no_picture_or_clip_with_a_child_in_it_passes(faults):
    rows = json.loads(run("check", faults / "checks", "--over", 18, "--format", "json").stdout)
    assert len(rows) == 10 and not [row for row in rows if row["decision"] == "over" or row["status"] == "error"]
    assert not [row["file"] for row in rows if passes_by_the_rows(row["file"])]


@pytest.mark.parametrize(
    ("name", "faces"), [("mask.png", 1), ("turned_135.png", 1), ("half_face.png", 1), ("branches.jpg", 5)]
)
def test_hard_pictures_give_their_faces(name, faces, faults):
    assert len(howold.estimate(faults / "pictures" / name)) == faces
