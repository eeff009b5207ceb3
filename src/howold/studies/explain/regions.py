"""A grid of named regions over an aligned face, and how they are hidden."""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import product

import numpy as np
from PIL import Image, ImageDraw, ImageFilter

from howold.errors import DataError
from howold.faces import Framing

GRID = 8
GRIDS = range(2, 25)

_HEAD_MARGIN = 1.3  # the grid spans hairline to chin, however much more the model is shown
_FEATHER = 0.08  # of a region's side: a hard edge would read as a crease

# Where features lie on the left half of an aligned crop of that margin, as fractions of its side.
_FEATURES = {
    "{} forehead": 0.36 + 0.15j,
    "{} brow": 0.32 + 0.25j,
    "between the eyes": 0.5 + 0.31j,
    "{} eye": 0.33 + 0.35j,
    "{} temple": 0.18 + 0.28j,
    "nose": 0.5 + 0.49j,
    "{} cheek": 0.28 + 0.52j,
    "{} ear": 0.1 + 0.46j,
    "mouth": 0.45 + 0.66j,
    "{} jaw": 0.29 + 0.68j,
    "chin": 0.46 + 0.8j,
    "neck": 0.46 + 0.95j,
}
_FEATURE_REACH = 0.13


@dataclass(frozen=True)
class Region:
    row: int
    column: int
    """Both count from 1, from the top left."""
    name: str
    """What lies there in an upright, frontal face; left is the viewer's."""
    box: tuple[int, int, int, int]
    """Left, top, right and bottom in the model's crop."""


def regions(view: Framing, grid: int = GRID) -> list[Region]:
    if grid not in GRIDS:
        raise DataError(f"grid must be from {GRIDS[0]} to {GRIDS[-1]}, not {grid}")
    head = _HEAD_MARGIN / view.margin * view.side
    span = min(head, view.side)
    edges = (view.side / 2 + span * np.linspace(-0.5, 0.5, grid + 1)).round().astype(int).tolist()
    middles = (0.5 + span / head * ((np.arange(grid) + 0.5) / grid - 0.5)).tolist()
    return [
        Region(y + 1, x + 1, _name(middles[x], middles[y]), (edges[x], edges[y], edges[x + 1], edges[y + 1]))
        for y, x in product(range(grid), repeat=2)
    ]


def _name(x: float, y: float) -> str:
    side = "left" if x < 0.49 else "right" if x > 0.51 else "middle"
    distance, name = min((abs(complex(min(x, 1 - x), y) - place), name) for name, place in _FEATURES.items())
    return name.format(side) if distance <= _FEATURE_REACH else "hair or background"


def hidden(crop: Image.Image, chosen: Iterable[Region]) -> Image.Image:
    """Returns a copy with those regions in the face's median colour, which disturbs a model less than grey."""
    middle = np.asarray(crop)[crop.height // 3 : -crop.height // 3, crop.width // 3 : -crop.width // 3]
    skin = Image.new("RGB", crop.size, tuple(np.median(middle, axis=(0, 1)).astype(int).tolist()))
    mask, side = Image.new("L", crop.size), 0
    for left, top, right, bottom in (region.box for region in chosen):
        ImageDraw.Draw(mask).rectangle((left, top, right - 1, bottom - 1), fill=255)
        side = right - left
    return Image.composite(skin, crop, mask.filter(ImageFilter.BoxBlur(_FEATHER * side)))
