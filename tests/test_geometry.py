import cmath

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from howold.faces import FaceLocation, Framing, boxes
from howold.media import Picture

steps = st.builds(cmath.rect, st.floats(0.3, 7), st.floats(-3.14, 3.14))
box_lists = st.lists(
    st.builds(lambda x, y, w, h: [x, y, x + w, y + h], *[st.floats(0, 100)] * 2, *[st.floats(1, 60)] * 2), min_size=1
).map(np.array)


@given(steps, st.complex_numbers(max_magnitude=1000))
def test_placing_recovers_a_similarity_transform(step, origin):
    framing = Framing(192, 1.3)
    assert framing.place(origin + step * framing.landmarks) == pytest.approx((step, origin), abs=1e-6)


@given(steps, st.sampled_from([(800, 600), (2403, 1801)]))
def test_a_crop_shows_a_spot_where_the_transform_says(step, size):
    image = Image.new("L", size)
    image.paste(255, (380, 280, 420, 320))
    crop = np.asarray(Picture.of(image).warp(step, 400 + 300j - step * (100 + 80j), 256))[..., 0].astype(float)
    ys, xs = np.indices(crop.shape) + 0.5
    assert (np.average(xs, weights=crop), np.average(ys, weights=crop)) == pytest.approx(
        (100, 80), abs=0.6 + 1 / abs(step)
    )


@pytest.mark.parametrize("shrink", [2, 3.3, 6])
def test_shrinking_crops_do_not_alias(shrink):
    stripes = Image.fromarray(np.tile(np.array([0, 255], np.uint8), (600, 300)))
    assert np.asarray(Picture.of(stripes).warp(shrink, 0, 64)).std() < 45  # plain sampling would give 127


def test_outside_the_picture_is_black():
    white = Picture.of(Image.new("RGB", (100, 100), "white"))
    crop = np.asarray(white.warp(5, -250 - 250j, 128))
    assert crop[:45].max() == 0 and crop[75:].max() == 0 and crop[55:65, 55:65].min() == 255
    assert np.asarray(white.warp(5, 900 + 900j, 16)).max() == 0


@given(st.integers(-3, 3))
def test_a_turned_face_lies_where_the_turned_picture_has_it(quarters):
    image = Image.new("RGB", (90, 60))
    image.paste("white", (10, 20, 40, 30))
    picture, face = Picture.of(image), FaceLocation((10, 20, 40, 30), Framing(10, 1).landmarks + (10 + 20j), 1)
    turned = face.turned(quarters, picture)
    assert turned.box == pytest.approx(picture.turned(quarters).whole().getbbox())
    assert turned.turned(-quarters, picture.turned(quarters)).landmarks == pytest.approx(face.landmarks)


def test_iou_of_known_boxes():
    others = np.array([[0, 0, 2, 2], [1, 0, 3, 2], [5, 5, 6, 6]])
    assert boxes.iou(np.array([0, 0, 2, 2]), others) == pytest.approx([1, 1 / 3, 0])


@given(box_lists)
def test_merging_keeps_the_best_score_and_ignores_repeats(corners):
    scores = np.linspace(0.9, 0.5, len(corners))
    rows = np.column_stack([scores, corners, np.zeros((len(corners), 10))])
    merged = boxes.merge(rows)
    assert merged[0, 0] == 0.9 and len(merged) <= len(rows)
    assert boxes.merge(np.concatenate([rows[::-1], rows])) == pytest.approx(merged)
