"""Faces drawn on their picture, and people on their video."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from threading import Event

from PIL import Image

from howold.errors import needs_extra
from howold.media import Source, open_picture
from howold.media.drawing import with_captions
from howold.media.folders import VideoSource
from howold.media.new_files import save_new
from howold.pipeline.face import Face, Person
from howold.pipeline.result import Check


def draw(source: Source, faces: Iterable[Face] | Check) -> Image.Image:
    """Returns an upright copy of the picture, with each face boxed and labelled with its ages.

    Given a `Check`, it adds each face's decision, and marks the faces that were not judged.

    Args:
        source: The picture that was estimated.
        faces: Its `Result`, some of its faces, or its `Check`.

    Raises:
        PictureError: if the picture cannot be read.
    """
    captions = [(face.box, text) for face, text in _captions(faces)]
    if isinstance(faces, Check):
        captions += [(face.box, f"not judged\n{face.cause}") for face in faces.faces.skipped]
    return with_captions(open_picture(source).whole(), captions)


def draw_video(
    source: VideoSource,
    people: Iterable[Face] | Check,
    target: str | os.PathLike[str],
    *,
    stop: Event | None = None,
) -> Path:
    """Saves an upright, silent MP4 with each person boxed, numbered and labelled, and returns its path.

    Args:
        source: The video that was estimated.
        people: Its `Result`, some of its people, or its `Check`.
        target: Where to save it. If that name is taken, the file becomes name-2.mp4 and so on.
        stop: Setting it from another thread raises InterruptedError, and nothing is saved.

    Raises:
        PictureError: if the video cannot be read.
    """
    with needs_extra("video"):
        from howold.media.video import open_video
        from howold.media.video_writing import write_video

    def labelled() -> Iterator[tuple[float, Image.Image]]:
        to_come = [
            (p, f"#{n}  {text}") for n, (p, text) in enumerate(_captions(people), start=1) if isinstance(p, Person)
        ]
        to_come.sort(key=lambda pair: -pair[0].first_seen)
        shown: list[tuple[Person, str]] = []
        with open_video(source) as video:
            for frame in video:
                if stop and stop.is_set():
                    raise InterruptedError
                while to_come and to_come[-1][0].first_seen <= frame.time:
                    shown.append(to_come.pop())
                shown = [(person, text) for person, text in shown if frame.time <= person.last_seen]
                yield frame.time, with_captions(frame.image(), [(p.box_at(frame.time), text) for p, text in shown])

    return save_new(Path(target), lambda file: write_video(labelled(), file))


def _captions(faces: Iterable[Face] | Check) -> list[tuple[Face, str]]:
    if not isinstance(faces, Check):
        return [(face, caption(face)) for face in faces]
    rulings = zip(faces.faces, faces.rulings, strict=True)
    return [(face, f"{ruling.decision.upper()}\n{caption(face)}") for face, ruling in rulings]


def caption(face: Face) -> str:
    def years(*ages: float) -> str:
        return "-".join(f"{round(age, 1):.0f}" for age in ages)  # from a row's tenths, so that the table agrees

    lines = []
    if face.age is not None:
        lines.append(years(face.age) + (f" ({years(*face.interval)})" if face.interval else ""))
    if face.apparent_age is not None:
        lines.append(f"looks {years(face.apparent_age)}")
    return "\n".join(lines) or face.status
