"""Telling an uploaded clip from a picture, and reading it from memory."""

from threading import Event

from starlette.datastructures import UploadFile
from starlette.exceptions import HTTPException

from howold.errors import HowoldError, needs_extra
from howold.media import Picture
from howold.media.formats import START_BYTES, starts_as_video
from howold.models import Model
from howold.pipeline import Estimator, Result
from howold.server.limits import MEGA, Limits
from howold.server.schemas import CheckOptions


def is_clip(upload: UploadFile) -> bool:
    """By its content or, if that is no picture's, by its suffix."""
    upload.file.seek(0)
    return starts_as_video(upload.file.read(START_BYTES), upload.filename or "")


def read_clip(
    upload: UploadFile, options: CheckOptions, limits: Limits, model: Model, stop: Event
) -> tuple[Result, Picture]:
    """Its people, and its first frame."""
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
    estimator = Estimator(model, level=options.level, min_size=options.min_size, thorough=True, fps=options.fps)
    return estimator.estimate_video(upload.file, stop=stop), first
