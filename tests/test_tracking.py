import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from howold.ages import Answer, Point
from howold.faces import FaceLocation
from howold.faces.appearance import Appearance
from howold.faces.track import BEST_FRAMES, Observation, Track, Tracker

CROP = Image.new("RGB", (1, 1))


def observation(time, x=500, y=500, size=100, look=0.0, score=1, **fields):
    """Two looks are about as far apart as their numbers, in features."""
    appearance = Appearance(np.array([np.cos(look), np.sin(look)]), np.ones(1))
    face = FaceLocation((x, y, x + size, y + size), np.zeros(5, complex), score)
    return Observation(time, (5000, 5000), face, appearance, **fields)


def tracked(frames):
    """The scores along each track, from the fields of each face in each frame, at three frames a second."""
    tracker, ended = Tracker(), []
    for step, faces in enumerate(frames):
        ended += tracker.update(step / 3, [observation(step / 3, **face) for face in faces])
    return [track.path[:, -1].tolist() for track in ended + tracker.tracks]


@given(st.integers(1, 5), st.integers(1, 40), st.floats(20, 200), st.randoms(use_true_random=False))
def test_faces_apart_keep_their_tracks_and_their_best_frames(count, steps, size, random):
    tracker, best = Tracker(), [0] * count
    for step in range(steps):
        observations = []
        for lane in random.sample(range(count), count):
            x, y = step * size / 2, (lane * 2 + random.uniform(0, 0.3)) * size
            observations.append(observation(step / 4, x, y, size, score=lane, crop=CROP, quality=random.random()))
            best[lane] = max(best[lane], observations[-1].quality)
        assert not tracker.update(step / 4, observations)
    assert len(tracker.tracks) == count
    for track in tracker.tracks:
        (lane,) = set(track.path[:, -1])
        assert len(track.path) == steps and len(track.best) == min(steps, BEST_FRAMES)
        assert max(kept.quality for kept in track.best) == best[int(lane)]
    assert len(tracker.update(steps / 4 + 2, [])) == count


def test_twins_who_cross_are_told_apart_by_their_motion():
    frames = [[{"x": 500 + 80 * n, "score": 1}, {"x": 1220 - 80 * n, "y": 550, "score": 2}] for n in range(10)]
    assert tracked(frames) == [[1] * 10, [2] * 10]


def test_a_face_that_could_continue_either_of_two_tracks_starts_its_own():
    frames = [[{"x": 400, "score": 1}, {"x": 600, "score": 2}]] * 3 + [[{"x": 505, "score": 3}]]
    assert tracked(frames) == [[1] * 3, [2] * 3, [3]]


@pytest.mark.parametrize(("absence", "look", "tracks"), [(0, 0.52, 1), (2, 0.52, 2), (2, 0.2, 1), (0, 1, 2)])
def test_a_face_that_was_out_of_sight_must_look_more_alike(absence, look, tracks):
    assert len(tracked([[{}]] * 4 + [[]] * absence + [[{"look": look}]])) == tracks


def test_small_steps_do_not_add_up_to_another_face():
    assert len(tracked([[{"look": n / 10}] for n in range(15)])) == 2


@pytest.mark.parametrize(
    ("ages", "youngest"),
    [([40] * 50 + [15, 14, 16] + [40] * 50, 15), ([40, 41, 9, 42, 43], 40), ([40, 15], 15), ([40], 40)],
)
def test_the_youngest_stretch_is_one_of_the_answers_and_no_single_slip(ages, youngest):
    answers = [Answer(Point(age)) for age in ages]
    track = Track(observation(0, answer=answers[0]))
    for step, answer in enumerate(answers[1:], start=1):
        track.add(observation(step / 3, answer=answer))
    (stretch,) = track.stretches
    assert stretch is answers[ages.index(youngest)]


def test_one_frame_in_doubt_costs_a_few_tracks_and_no_more():
    frames = [[{}] * (1 + (number == 5)) for number in range(180)]
    assert len(tracked(frames)) <= 4 and max(map(len, tracked(frames))) > 170
