"""Boxes with legible captions."""

from collections.abc import Sequence

from PIL import Image, ImageDraw, ImageFont

_BOX_COLOUR, _PLATE_COLOUR, _TEXT_COLOUR = "#ffd23f", "#14171c", "#ffffff"


def with_captions(image: Image.Image, captions: Sequence[tuple[tuple[int, int, int, int], str]]) -> Image.Image:
    """A copy of `image`, without its metadata, with each (x, y, width, height) outlined and captioned."""
    image = image.copy()
    image.info = {}
    canvas = ImageDraw.Draw(image)
    for (x, y, width, height), _ in captions:
        canvas.rectangle((x, y, x + width, y + height), outline=_BOX_COLOUR, width=max(2, round(width / 60)))
    for box, text in captions:  # after all the boxes, so that none crosses a caption
        _caption(canvas, image.size, box, text)
    return image


def _caption(canvas: ImageDraw.ImageDraw, size: tuple[int, int], box: tuple[int, int, int, int], text: str) -> None:
    x, y, width, height = box
    # Large enough to read when the whole picture is fitted to a screen, unless that would bury a crowd.
    font = ImageFont.load_default(round(max(13, width / 7, min(max(size) / 60, width / 3))))
    left, top, right, bottom = canvas.multiline_textbbox((0, 0), text, font)
    pad = max(2, width // 40)
    plate_width, plate_height = right - left + 2 * pad, bottom - top + 2 * pad
    plate_x = max(0, min(x, size[0] - plate_width))
    plate_y = y - plate_height if y >= plate_height else max(0, min(y + height, size[1] - plate_height))
    canvas.rectangle((plate_x, plate_y, plate_x + plate_width, plate_y + plate_height), fill=_PLATE_COLOUR)
    canvas.multiline_text((plate_x + pad - left, plate_y + pad - top), text, _TEXT_COLOUR, font)
