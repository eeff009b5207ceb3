"""Faces drawn on their picture."""

from collections.abc import Iterable

from PIL import Image

from howold.media import Source, open_picture
from howold.media.drawing import with_captions
from howold.pipeline.face import Face


def draw(source: Source, faces: Iterable[Face]) -> Image.Image:
    """An upright copy of the picture, with each face boxed and labelled with its age, interval and apparent age."""
    captions = [
        (face.box, "{:.0f} ({:.0f}-{:.0f})\nlooks {:.0f}".format(face.age, *face.interval, face.apparent_age))
        for face in faces
    ]
    return with_captions(open_picture(source).whole(), captions)
