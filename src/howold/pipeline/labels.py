"""Faces drawn on their picture."""

from collections.abc import Iterable

from PIL import Image

from howold.media import Source, open_picture
from howold.media.drawing import with_captions
from howold.pipeline.face import Face


def draw(source: Source, faces: Iterable[Face]) -> Image.Image:
    """An upright copy of the picture, with each face boxed and labelled with its age, interval and apparent age."""
    return with_captions(open_picture(source).whole(), [(face.box, caption(face)) for face in faces])


def caption(face: Face) -> str:
    lines = []
    if face.age is not None:
        lines.append(f"{face.age:.0f}" + (" ({:.0f}-{:.0f})".format(*face.interval) if face.interval else ""))
    if face.apparent_age is not None:
        lines.append(f"looks {face.apparent_age:.0f}")
    return "\n".join(lines) or face.status
