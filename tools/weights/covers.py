"""Synthetic occluders for the detector's training faces: masks, hands, edges and bars.

Shapes are in the face's own frame: x + iy in 0..1, with the eyes at y = 0.29 and the mouth at 0.67.
"""

from collections.abc import Callable

import numpy as np
from PIL import Image, ImageChops, ImageDraw, ImageFilter

from howold.faces.align import Points

Colour = tuple[int, ...]
_HALF_PLANE = np.array([-30j, 30j, 30 + 30j, 30 - 30j])
_CLOTHS = ((15, 15, 15), (235, 235, 235), (140, 180, 215))


def _ellipse(centre: complex, across: float, down: float, turn: complex = 1) -> Points:
    angles = np.linspace(0, 2 * np.pi, 16, endpoint=False)
    return centre + turn * (across * np.cos(angles) + 1j * down * np.sin(angles))


def _direction(rng: np.random.Generator) -> complex:
    return complex(np.exp(2j * np.pi * rng.random()))


def _mask(rng: np.random.Generator) -> list[Points]:
    top, sag, half, chin = rng.uniform((0.35, 0, 0.3, 0.88), (0.52, 0.12, 0.5, 1.15))
    if rng.random() < 0.2:  # a scarf, or a bar drawn over the face
        side = np.array([half + 1j * top, half + 1j * chin])
    else:
        side = np.array([0.08 + 1j * top, half + 1j * (top + sag), 0.9 * half + 0.74j, 0.45 * half + 1j * chin])
    outline = 0.5 + np.concatenate([side, -side[::-1].conj()])
    return [outline + rng.normal(0, 0.015, (len(outline), 2)).view(complex)[:, 0]]


def _hand(rng: np.random.Generator) -> list[Points]:
    pointing, spread = _direction(rng), rng.uniform(0, 0.25)
    palm = 0.5 + 0.55j - pointing * rng.uniform(0.15, 0.5) + _direction(rng) * rng.uniform(0, 0.2)
    fingers = [
        _ellipse(palm + pointing * (0.4 + 1j * n * (0.11 + spread / 3)), 0.27, 0.06, pointing * np.exp(1j * n * spread))
        for n in (-1.5, -0.5, 0.5, 1.5)
    ]
    return [_ellipse(palm, 0.3, 0.24, pointing), _ellipse(palm - 0.7 * pointing, 0.7, 0.17, pointing), *fingers]


def _edge(rng: np.random.Generator) -> list[Points]:
    """A wall, or the picture's own edge."""
    outward = 1j ** rng.integers(4) if rng.random() < 0.7 else _direction(rng)
    return [0.5 + 0.5j + outward * (rng.uniform(-0.07, 0.22) + _HALF_PLANE)]


def _window(rng: np.random.Generator) -> list[Points]:
    """All four edges of a close-up."""
    half, centre = rng.uniform(0.26, 0.46), complex(*rng.normal(0.5, 0.03, 2))
    return [centre + 1j**side * (half * rng.uniform(0.9, 1.1) + _HALF_PLANE) for side in range(4)]


def _bars(rng: np.random.Generator) -> list[Points]:
    """Blinds, the bars of a cot, or a fence of thinner wires that cross."""
    spacing, across = (
        np.exp(rng.uniform(np.log(0.1), np.log(0.45))),
        1j ** rng.integers(2) * np.exp(rng.normal(0, 0.05) * 1j),
    )
    directions, width = [across], spacing * rng.uniform(0.2, 0.5)
    if rng.random() < 0.3:
        directions, width = [across * np.exp(0.25j * np.pi * side) for side in (-1, 1)], 0.4 * width
    bar, starts = np.array([-3j, 3j, width + 3j, width - 3j]), np.arange(-2, 2, spacing) + rng.uniform(0, spacing)
    return [0.5 + 0.5j + direction * (start + bar) for direction in directions for start in starts]


def _patch(rng: np.random.Generator) -> list[Points]:
    if rng.random() < 0.3:  # over the eyes
        return [np.array([0.1 + 0.2j, 0.9 + 0.2j, 0.9 + 0.39j, 0.1 + 0.39j])]
    across, down = rng.uniform(0.15, 0.4, 2)
    return [_ellipse(0.5 + 0.55j + _direction(rng) * rng.uniform(0.15, 0.4), across, down, _direction(rng))]


_SHAPES = {_mask: 0.25, _hand: 0.1, _edge: 0.3, _window: 0.1, _bars: 0.18, _patch: 0.07}


def cover(
    image: Image.Image,
    hidden: Image.Image,
    step: complex,
    origin: complex,
    texture: Callable[[], Image.Image],
    rng: np.random.Generator,
) -> None:
    """Draws a random occluder on `image`, and marks it in `hidden`. A shape's point p goes to origin + step * p."""
    shape = [*_SHAPES][rng.choice(len(_SHAPES), p=[*_SHAPES.values()])]
    stencil = Image.new("L", image.size)
    for outline in shape(rng):
        points = (origin + step * outline).view(float).tolist()
        ImageDraw.Draw(stencil).polygon(points, fill=255, outline=170 if shape is _hand else None)

    colour: Colour = _CLOTHS[rng.integers(3)] if rng.random() < 0.6 else tuple(rng.integers(256, size=3).tolist())
    if shape is _hand:
        cheek = origin + step * (0.3 + 0.5j)
        skin = image.crop((int(cheek.real), int(cheek.imag), int(cheek.real) + 1, int(cheek.imag) + 1))
        colour = tuple((np.asarray(skin)[0, 0] * rng.uniform(0.8, 1.15)).clip(0, 255).astype(int).tolist())
    elif shape in (_edge, _window) and rng.random() < 0.5:
        colour = (0, 0, 0)  # as beyond the picture in a second look
    fill = Image.new("RGB", image.size, colour)
    if any(colour) and rng.random() < 0.55:
        fill = Image.blend(fill, texture(), rng.uniform(0.05, 0.25 if shape is _hand else 1))
    image.paste(fill, mask=stencil.filter(ImageFilter.BoxBlur(1)) if rng.random() < 0.3 else stencil)
    hidden.paste(ImageChops.lighter(hidden, stencil))
