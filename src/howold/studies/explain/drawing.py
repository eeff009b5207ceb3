"""An explanation as a picture: the face, its heat map and the age distribution. Pillow suffices to draw it."""

import math

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw, ImageFont, ImageOps

from howold.ages import AGE_COUNT
from howold.errors import DataError
from howold.studies.explain.explanation import PORTRAIT_SIDE, Explanation

_SIDE, _GAP, _TOP, _BOTTOM = PORTRAIT_SIDE, 48, 180, 150
_INK, _FAINT, _RULE, _MARK = "#14171c", "#5b6470", "#d5d9df", "#e0a400"
_BAR, _BAR_OUTSIDE = "#3d4a5c", "#c3cad4"
_OLDER, _YOUNGER = (226, 61, 20), (18, 98, 230)  # apart for colour-blind readers too
_OPACITY = 0.85
_LEAST_SCALE = 1.0  # years; or the faintest effects would be drawn as strongly as real ones


def draw_explanation(explanation: Explanation) -> Image.Image:
    """Returns a picture of the face, its heat map and the age distribution, side by side."""
    if (age := explanation.estimate.age) is None:
        raise DataError(f"there is nothing to draw: the model's answer was {explanation.face.status}")
    sheet = Image.new("RGB", (3 * _SIDE + 4 * _GAP, _TOP + _SIDE + _BOTTOM), "white")
    canvas = ImageDraw.Draw(sheet)
    lefts = [_GAP + panel * (_SIDE + _GAP) for panel in range(3)]
    scale = max([_LEAST_SCALE, *(math.ceil(2 * abs(effect)) / 2 for _, effect in explanation.ranked)])

    _text(canvas, _GAP, 76, explanation.headline, 46, "ls", _INK)
    for left, title in zip(
        lefts, ("What the model saw", "What each region adds", "Probability of each age"), strict=True
    ):
        _text(canvas, left, _TOP - 22, title, 32, "ls")
    sheet.paste(explanation.portrait, (lefts[0], _TOP))
    sheet.paste(_heat_map(explanation, scale), (lefts[1], _TOP))
    _key(sheet, lefts[1], scale)
    _distribution(canvas, lefts[2], explanation, age)
    return sheet


def _heat_map(explanation: Explanation, scale: float) -> Image.Image:
    grid = math.isqrt(len(explanation.effects))
    zoom = _SIDE / explanation.crop.width
    boxes = [[round(edge * zoom) for edge in region.box] for region in explanation.effects]
    (left, top, _, _), (_, _, right, bottom) = boxes[0], boxes[-1]
    cells = np.array([effect or 0 for effect in explanation.effects.values()], np.float32).reshape(grid, grid)
    heat = Image.new("F", (_SIDE, _SIDE))
    heat.paste(
        Image.fromarray(cells / scale).resize((right - left, bottom - top), Image.Resampling.BICUBIC), (left, top)
    )
    pale = ImageOps.colorize(explanation.portrait.convert("L"), "#303030", "white")
    image = _tinted(pale, np.asarray(heat))
    canvas = ImageDraw.Draw(image)
    for (x0, y0, x1, y1), effect in zip(boxes, explanation.effects.values(), strict=True):
        if effect is None:  # unknown, which is not the same as nothing
            canvas.line([(x0, y0), (x1, y1), (x1, y0), (x0, y1)], _MARK, 3)
            canvas.rectangle((x0, y0, x1, y1), outline=_MARK, width=3)
    return image


def _tinted(image: Image.Image, heat: NDArray[np.floating]) -> Image.Image:
    """`heat` runs from -1, younger, to 1, older."""
    weight = _OPACITY * abs(heat[..., None]).clip(max=1)
    colour = np.where(heat[..., None] > 0, _OLDER, _YOUNGER)
    return Image.fromarray((np.asarray(image) * (1 - weight) + colour * weight).astype(np.uint8))


def _key(sheet: Image.Image, left: int, scale: float) -> None:
    top, height = _TOP + _SIDE + 24, 24
    ramp = np.tile(np.linspace(-1, 1, _SIDE), (height, 1))
    sheet.paste(_tinted(Image.new("RGB", (_SIDE, height), "#eeeeee"), ramp), (left, top))
    unit = "year" if scale == 1 else "years"
    labels = {"ls": f"{scale:g} {unit} younger", "ms": "0", "rs": f"{scale:g} {unit} older"}
    for place, (anchor, label) in enumerate(labels.items()):
        _text(ImageDraw.Draw(sheet), left + place * _SIDE / 2, top + height + 42, label, 28, anchor)


def _distribution(canvas: ImageDraw.ImageDraw, left: int, explanation: Explanation, age: float) -> None:
    floor, step = _TOP + _SIDE, _SIDE / AGE_COUNT
    probabilities, interval = explanation.estimate.probabilities, explanation.estimate.interval(explanation.face.level)

    def place(years: float) -> float:
        return left + (min(years, AGE_COUNT - 1) + 0.5) * step

    if probabilities is not None and interval:
        tall = (_SIDE - 70) / probabilities.max()
        for year, probability in enumerate(probabilities):
            colour = _BAR if interval[0] - 0.5 <= year <= interval[1] + 0.5 else _BAR_OUTSIDE
            canvas.rectangle(
                (left + year * step, floor - probability * tall, left + (year + 1) * step - 2, floor), colour
            )
        caption = f"Dark bars: the {explanation.face.level:.0%} interval"
    else:
        caption = "This model gives one age, with no distribution"
    canvas.line([(left, floor), (left + _SIDE, floor)], _RULE, 2)
    canvas.line([(place(age), _TOP + 50), (place(age), floor)], _MARK, 4)
    _text(canvas, place(age), _TOP + 38, f"{age:.0f}", 32, "ms", _INK)
    for year in range(0, AGE_COUNT, 20):
        canvas.line([(place(year), floor), (place(year), floor + 10)], _FAINT, 2)
        _text(canvas, place(year), floor + 42, f"{year}" + "+" * (year == AGE_COUNT - 1), 28, "ms")
    _text(canvas, left + _SIDE / 2, floor + 90, caption, 28, "ms")


def _text(
    canvas: ImageDraw.ImageDraw, x: float, y: float, text: str, size: int, anchor: str, colour: str = _FAINT
) -> None:
    canvas.text((x, y), text, colour, ImageFont.load_default(size), anchor)
