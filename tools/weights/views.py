"""Augmentation for the detector: random views of a scene, zoomed, rotated, mirrored, occluded and badly lit."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageDraw, ImageFilter, ImageOps

from howold.faces import boxes
from howold.faces.align import FACE_FRAME
from howold.faces.bundled import SECOND_LOOK
from howold.media import Picture
from tools.weights.covers import cover
from tools.weights.scenes import Faces, Scene

SIDE, INSET_SIDE = 256, 48
_FACE_SIZES = {SIDE: (24, 230), SIDE // 2: (9, 100), INSET_SIDE: (10, 36)}
_COVERED_SHARE, _BADLY_LIT_SHARE, _AT_EDGE_SHARE, _SECOND_LOOK_SHARE = 0.33, 0.12, 0.1, 0.3
_REFLECTED_SHARE = 0.03  # as in a window
_LEAST_COVERED_SIZE, _LEAST_IN_VIEW, _MOST_UNDER_INSET = 16, 0.3, 0.04
_FEATURES = (np.linspace(0.22, 0.78, 6) + 1j * np.linspace(0.2, 0.82, 6)[:, None]).ravel()  # from brows to chin


class View(NamedTuple):
    image: Image.Image
    faces: Faces


def view(scene: Scene, picture: Picture, side: int, textures: Sequence[Image.Image], rng: np.random.Generator) -> View:
    """Returns a view in which one face has a random size. The padding is a plain colour or a faceless texture."""

    def texture() -> Image.Image:
        left, top = rng.integers(SIDE - side + 1, size=2).tolist()
        return textures[int(rng.integers(len(textures)))].crop((left, top, left + side, top + side))

    subject = _subject(scene, rng)
    step, origin = _framing(subject, picture, side, rng)
    image, hidden = picture.warp(step, origin, side), Image.new("L", (side, side), 255)
    corners = np.array([0, picture.width, complex(picture.width, picture.height), 1j * picture.height])
    ImageDraw.Draw(hidden).polygon(((corners - origin) / step).view(float).tolist(), fill=0)
    if rng.random() < 0.6 and hidden.getbbox():
        image.paste(texture() if rng.random() < 0.5 else tuple(rng.integers(256, size=3).tolist()), mask=hidden)

    for face in _moved(subject, step, origin):  # negatives too, or an occluder alone would signal a face
        can_be_covered = np.isfinite(face["landmarks"]).all() and face["hidden"] == 0
        if can_be_covered and boxes.areas(face["box"]) >= _LEAST_COVERED_SIZE**2 and rng.random() < _COVERED_SHARE:
            cover(image, hidden, *FACE_FRAME.place(face["landmarks"]), texture, rng)
        if rng.random() < _BADLY_LIT_SHARE:
            image = _badly_lit(image, face["box"], rng)
        elif rng.random() < _REFLECTED_SHARE:
            image = Image.blend(image, texture(), rng.uniform(0.3, 0.65))
    faces = _in_view(_moved(scene.faces, step, origin), hidden)
    return _mirrored(image, faces) if rng.random() < 0.5 else View(image, faces)


def mosaic(quarters: Sequence[View]) -> View:
    """Tiles four small views into one, which gives more faces for the same work."""
    image, faces = Image.new("RGB", (SIDE, SIDE)), []
    for number, quarter in enumerate(quarters):
        left, top = number % 2 * SIDE // 2, number // 2 * SIDE // 2
        image.paste(quarter.image, (left, top))
        faces.append(_moved(quarter.faces, 1, -complex(left, top)))
    return View(image, np.concatenate(faces))


def with_insets(whole: View, insets: Sequence[View], rng: np.random.Generator) -> View:
    """Pastes in tiny faces, because photos seldom show one beside a large face."""
    image, faces = whole.image.copy(), whole.faces
    for inset in insets:
        left, top = rng.integers(SIDE - INSET_SIDE + 1, size=2).tolist()
        place = np.array([left, top, left + INSET_SIDE, top + INSET_SIDE], float)
        if (boxes.shared_areas(place, faces["box"]) <= _MOST_UNDER_INSET * boxes.areas(faces["box"])).all():
            image.paste(inset.image, (left, top))
            faces = np.concatenate([faces, _moved(inset.faces, 1, -complex(left, top))])
    return View(image, faces)


def _subject(scene: Scene, rng: np.random.Generator) -> Faces:
    """Returns the face or hard negative to centre a view on, if there is one."""
    faces = scene.faces if scene.hard_negatives is None else scene.hard_negatives
    weights = boxes.areas(faces["box"]).clip(max=48**2)  # a crowd's specks would otherwise crowd out its clear faces
    return faces[rng.choice(len(faces), 1, p=weights / weights.sum())] if len(faces) else faces


def _framing(subject: Faces, picture: Picture, side: int, rng: np.random.Generator) -> tuple[complex, complex]:
    """Returns the view's step and origin, as `Picture.warp` takes them."""
    size, kind = np.exp(rng.uniform(*np.log(_FACE_SIZES[side]))), rng.random()
    degrees = rng.normal(0, 6) if kind < 0.55 else rng.uniform(-70, 70) if kind < 0.73 else rng.uniform(-180, 180)
    place = rng.uniform(0.25 * side, 0.75 * side, size=2)
    if rng.random() < _AT_EDGE_SHARE:
        place[rng.integers(2)] = rng.choice([0, side]) + rng.uniform(-0.1, 0.1) * size
    if not len(subject):
        centre = complex(*rng.uniform(0.3, 0.7, 2) * (picture.width, picture.height))
        scale = max(picture.width, picture.height) / 3 / max(size, 40)
    else:
        (box, landmarks, _), own_size = subject[0], float(np.sqrt(boxes.areas(subject[0]["box"])))
        centre, scale = boxes.centre(box), max(own_size / size, 0.3)
        if side == SECOND_LOOK.side and rng.random() < _SECOND_LOOK_SHARE:  # upright, centred and enlarged
            roll = float(np.angle(SECOND_LOOK.place(landmarks)[0], deg=True)) if np.isfinite(landmarks).all() else 0
            scale, degrees = own_size / rng.uniform(45, 70), rng.normal(roll, 8)
            place = np.array([rng.normal(side / 2, 4), rng.normal(side / 2, 4)])
    step = complex(scale * np.exp(1j * np.radians(degrees)))
    return step, centre - step * complex(*place)


def _moved(faces: Faces, step: complex, origin: complex) -> Faces:
    """Transforms the labels. A rotated face's box bounds the ellipse inscribed in its old box."""
    corners, turn, moved = faces["box"].copy().view(complex), step / abs(step), faces.copy()
    centre, half = (corners.mean(axis=1) - origin) / step, (corners[:, 1] - corners[:, 0]) / 2 / abs(step)
    across = np.hypot(half.real * turn.real, half.imag * turn.imag)
    down = np.hypot(half.real * turn.imag, half.imag * turn.real)
    moved["box"] = np.stack([centre.real - across, centre.imag - down, centre.real + across, centre.imag + down], 1)
    moved["landmarks"] = (faces["landmarks"] - origin) / step
    return moved


def _in_view(faces: Faces, hidden: Image.Image) -> Faces:
    """Returns the faces that are visible enough, with their hidden shares updated."""
    faces = faces[boxes.areas(faces["box"].clip(0, hidden.width)) >= _LEAST_IN_VIEW * boxes.areas(faces["box"])]
    is_hidden = np.pad(np.asarray(hidden) > 0, 1, constant_values=True)
    has_landmarks = np.isfinite(faces["landmarks"]).all(axis=1)
    for number in np.flatnonzero(has_landmarks):
        step, origin = FACE_FRAME.place(faces["landmarks"][number])
        x, y = (origin + step * _FEATURES + 1 + 1j).view(float).clip(0, hidden.width + 1).astype(int).reshape(-1, 2).T
        faces["hidden"][number] = np.maximum(faces["hidden"][number], is_hidden[y, x].mean())
    faces["hidden"][~has_landmarks & (faces["hidden"] == 0)] = np.nan  # what the labeller missed may well be covered
    return faces[~(faces["hidden"] > 0.85)]


def _badly_lit(image: Image.Image, box: Faces, rng: np.random.Generator) -> Image.Image:
    """Darkens the whole image, or only the face against a bright background, and may add haze."""
    gain, gamma, haze = np.exp(rng.uniform(np.log(0.1), 0)), rng.uniform(1, 2.2), rng.choice([0, rng.uniform(0, 90)])
    levels = np.arange(256) / 255
    dark = image.point(3 * (haze + (255 - haze) * gain * levels ** (1 + (gamma - 1) * gain)).round().tolist())
    if rng.random() < 0.6:
        return dark
    shade = Image.new("L", image.size)
    ImageDraw.Draw(shade).ellipse(boxes.moved(box, boxes.centre(box), rng.uniform(1.3, 2.5)).tolist(), fill=255)
    return Image.composite(dark, image.point(lambda level: min(2 * level, 255)), shade.filter(ImageFilter.BoxBlur(3)))


def _mirrored(image: Image.Image, faces: Faces) -> View:
    faces["box"][:, [0, 2]] = image.width - faces["box"][:, [2, 0]]
    faces["landmarks"] = image.width - faces["landmarks"][:, [1, 0, 2, 4, 3]].conj()
    return View(ImageOps.mirror(image), faces)
