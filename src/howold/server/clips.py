"""Telling an uploaded clip from a picture, and reading it from memory."""

from itertools import takewhile
from threading import Event

from starlette.datastructures import UploadFile
from starlette.exceptions import HTTPException

from howold.errors import HowoldError, needs_extra
from howold.faces import FaceFinder
from howold.media import Picture
from howold.media.formats import START_BYTES, starts_as_video
from howold.models import Model
from howold.pipeline import Estimator, Result
from howold.pipeline.face import Face, Person
from howold.pipeline.result import Check
from howold.server.limits import MEGA, Limits
from howold.server.schemas import CheckOptions


def is_clip(upload: UploadFile) -> bool:
    """Returns whether the upload is a video, judging by its content, or else by its suffix."""
    upload.file.seek(0)
    return starts_as_video(upload.file.read(START_BYTES), upload.filename or "")


def read_clip(
    upload: UploadFile, options: CheckOptions, limits: Limits, detector: FaceFinder, model: Model, stop: Event
) -> tuple[Result, Picture]:
    """Returns the clip's people, and its first frame."""
    try:
        with needs_extra("video"):
            from howold.media.video import open_video
    except HowoldError as error:
        raise HTTPException(415, f"this server cannot read clips: {error}") from error

    with open_video(upload.file) as video:
        first = next(iter(video)).picture()
    if first.width * first.height > limits.pixels:
        size = f"{first.width}x{first.height}"
        raise HTTPException(422, f"frames of {size} pixels are over the limit of {limits.pixels / MEGA:g} megapixels")
    estimator = Estimator(
        model, detector=detector, level=options.level, min_size=options.min_size, thorough=True, fps=options.fps
    )
    return estimator.estimate_video(upload.file, stop=stop), first


def box_time(face: Face) -> float | None:
    """Returns the second at which a clip's face was in its box."""
    if not isinstance(face, Person):
        return None
    return max(face.sightings, key=lambda sighting: sighting.box == face.box).time


def deciding_time(check: Check) -> float | None:
    """Returns the time at which a face that explains the decision can be seen, if any does."""
    rulings = zip(check.faces, check.rulings, strict=True)
    times = [box_time(face) for face, ruling in rulings if ruling.decision == check.decision]
    return next(iter(times + [face.time for face in check.faces.skipped]), None)


def frame_at(upload: UploadFile, time: float, stop: Event) -> Picture | None:
    """Decodes the clip again, because no frame is kept while it is checked."""
    from howold.media.video import open_video

    with open_video(upload.file) as video:
        frames = takewhile(lambda _: not stop.is_set(), video)
        return next((frame.picture() for frame in frames if frame.time >= time), None)
