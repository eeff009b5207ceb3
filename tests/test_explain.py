import json
import threading

import numpy as np
import pytest
from conftest import COLLINS, HOPPER, ROCKET, head, run
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from howold import DataError, PictureError, estimate, load_model
from howold.ages import Answer, Point, Status
from howold.faces import Framing
from howold.models import Model
from howold.progress import logger
from howold.studies.explain import draw_explanation, explain
from howold.studies.explain.explanation import count_calls
from howold.studies.explain.regions import GRIDS, hidden, regions


class EyeReader(Model):
    """Gives a bare real age that rises with the contrast around one eye."""

    view = Framing(side=160, margin=1.8)
    concurrency = 3

    def __init__(self, refuses=lambda call: False):
        self.calls, self.threads, self._refuses, self._lock = 0, set(), refuses, threading.Lock()

    def answer(self, crop):
        with self._lock:
            self.calls += 1
            self.threads.add(threading.get_ident())
            if self._refuses(self.calls):
                return Answer(status=Status.REFUSED, message="I cannot say")
        eye = self.view.landmarks[0]
        patch = crop.convert("L").crop((eye.real - 4, eye.imag - 4, eye.real + 4, eye.imag + 4))
        return Answer(Point(20 + float(np.std(patch))))


def two_faces():
    picture = Image.new("RGB", (560, 350))
    picture.paste(head(200), (0, 0))
    picture.paste(head(120), (350, 0))
    return picture


@given(st.sampled_from(GRIDS), st.integers(64, 512), st.floats(1, 2))
def test_regions_tile_a_square_inside_the_crop(grid, side, margin):
    boxes = np.array([region.box for region in regions(Framing(side, margin), grid)])
    sides = boxes[:, 2:] - boxes[:, :2]
    assert len(boxes) == grid**2 and boxes.min() >= 0 and boxes.max() <= side and sides.min() > 0
    assert sides.prod(axis=1).sum() == (boxes.max() - boxes.min()) ** 2


def test_it_finds_what_a_model_looks_at():
    model = EyeReader()
    found = explain(HOPPER, model, target="apparent")
    (region, effect), *others = found.ranked
    assert region.name == "left eye" and effect > 5
    assert all(effect == 0 for other, effect in others if other.row > 5 or other.column > 5)
    assert model.calls == count_calls() and len(model.threads) <= 1 + model.concurrency
    assert (found.target, found.notes) == ("real", ("The model gives no apparent age, so its real age stands in.",))


def test_faces_are_numbered_as_estimate_numbers_them_and_only_one_is_asked_about():
    model = EyeReader()
    found = explain(two_faces(), model, face=2, grid=2)
    assert model.calls == count_calls(2)
    assert found.face == estimate(two_faces(), model)[1]
    with pytest.raises(PictureError, match="no face 3: the picture has 2"):
        explain(two_faces(), model, face=3)


def test_a_failure_never_becomes_a_number():
    found = explain(HOPPER, EyeReader(refuses=lambda call: call == 3), grid=3)
    assert list(found.effects.values()).count(None) == 1 and len(found.ranked) == 8
    assert "no age for 1 of the 9" in found.notes[0] and draw_explanation(found).mode == "RGB"
    model = EyeReader(refuses=lambda call: True)
    refused = explain(HOPPER, model)
    assert (refused.effects, refused.face.status, model.calls) == ({}, Status.REFUSED, 1)


def test_the_top_regions_move_the_bundled_model_more_than_random_ones():
    model, rng = load_model(), np.random.default_rng(0)
    found = explain(COLLINS, model, grid=6)

    def shift(chosen):
        return abs(model.answer(hidden(found.crop, chosen)).real.age - found.face.age)

    ranked = [region for region, _ in found.ranked]
    assert shift(ranked[:3]) > np.mean([shift(rng.choice(ranked, 3, replace=False)) for _ in range(8)])


def test_the_command_draws_and_never_replaces_the_photo(tmp_path, hopper_face):
    Image.open(HOPPER).save(photo := tmp_path / "photo.png")
    original = photo.read_bytes()
    done = run("explain", photo, "--grid", 3, "--format", "json", "-o", photo)
    answer = json.loads(done.stdout)
    assert (done.returncode, len(answer["rows"]), len(answer["distribution"])) == (0, 9, 101)
    assert answer["age"] == pytest.approx(hopper_face.age, abs=0.1)
    assert photo.read_bytes() == original and Image.open(tmp_path / "photo-2.png").width > 2000


def test_no_face_gets_no_map(tmp_path):
    done = run("explain", ROCKET, cwd=tmp_path)
    assert (done.returncode, done.stdout, list(tmp_path.iterdir())) == (1, "", [])
    assert "no face was found" in done.stderr


def test_a_paid_model_has_its_calls_stated_first(caplog, monkeypatch):
    class Paid(EyeReader):
        is_paid = True

        def answer(self, crop):
            assert "This makes up to 10 calls" in caplog.text
            return super().answer(crop)

    monkeypatch.setattr(logger, "propagate", True)
    with caplog.at_level("INFO", "howold"):
        explain(HOPPER, model := Paid(), grid=3)
    assert model.calls == 10


def test_the_function_takes_any_model_and_detector_and_shows_its_picture(tmp_path, hopper):
    options = {"detector": lambda image: [(170, 100, 190, 230)], "grid": "2", "output": tmp_path / "map.jpg"}
    found = explain(hopper, lambda face: float(np.mean(face)) / 4, **options)
    assert found.face.box == (170, 100, 190, 230) and Image.open(tmp_path / "map.jpg").format == "JPEG"
    assert [record["effect"] for record in found.to_records()] == [round(e, 2) for e in found.effects.values()]
    assert "data:image/jpeg" in found._repr_html_() and repr(found).startswith("Explanation('Real age")
    for wrong in ({"output": "map.gif"}, {"grid": 2.5}, {"grid": 99}, {"target": "both"}):
        with pytest.raises(DataError):
            explain(hopper, **wrong)
