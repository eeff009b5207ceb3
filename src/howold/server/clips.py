"""Telling an uploaded clip from a picture, and reading it from memory."""

import re
from threading import Event

from starlette.datastructures import UploadFile
from starlette.exceptions import HTTPException

from howold.errors import HowoldError, PictureError, needs_extra
from howold.faces import Detector
from howold.media import Picture
from howold.media.formats import _VIDEO_START, VIDEO_SUFFIXES, read_header
from howold.models import Model
from howold.pipeline import Result
from howold.server.limits import MEGA, Limits
from howold.server.schemas import CheckOptions


def is_clip(upload: UploadFile) -> bool:
    """By its content or, if that is no picture's, by its suffix."""
    upload.file.seek(0)
    if re.match(_VIDEO_START, upload.file.read(512)):
        return True
    try:
        if (upload.filename or "").lower().endswith(VIDEO_SUFFIXES):
            read_header(upload.file)
    except Exception as error:  # FFmpeg would open a damaged HEIC or a raw file too
        return isinstance(error, PictureError) and str(error).startswith("not a picture")
    return False


def read_clip(
    upload: UploadFile, options: CheckOptions, limits: Limits, model: Model, stop: Event
) -> tuple[Result, Picture]:
    """Its people, and its first frame."""
    try:
        with needs_extra("video"):
            from howold.media.video import open_video
            from howold.pipeline.people import PeopleFinder
    except HowoldError as error:
        raise HTTPException(415, f"this server cannot read clips: {error}") from error

    with open_video(upload.file) as video:
        first = Picture.of(next(iter(video)).image())
    if first.width * first.height > limits.pixels:
        size = f"{first.width}x{first.height}"
        raise HTTPException(422, f"frames of {size} pixels are over the limit of {limits.pixels / MEGA:g} megapixels")
    detector = Detector(thorough=True, device=model.detector_device)
    finder = PeopleFinder(detector, model, options.level, options.min_size, thorough=True, fps=options.fps)
    return finder.find(upload.file, model.concurrency, stop), first
