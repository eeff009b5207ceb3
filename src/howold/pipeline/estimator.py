"""From pictures to faces with ages."""

import os
from collections.abc import Generator
from functools import partial
from typing import Any

from howold.ages import LEVEL
from howold.ages.distribution import check_level
from howold.errors import PictureError
from howold.faces import MIN_SCORE, Detection, Detector, subject
from howold.media import Picture, Source, detached, open_picture
from howold.media.folders import OnSkip, Sources, Unreadable, expand, is_folder, path_of
from howold.models import DEFAULT, Model, load_model
from howold.parallel import map_in_order, map_list
from howold.pipeline.face import Box, Face, Result

MIN_SIZE = 24  # below this, children start to be read as adults


class Estimator:
    """Reusable, and safe to share between threads.

    Args:
        model: "default", the path of a model file, "BACKEND:NAME", or what `load_model` gave.
        level: the chance with which `Face.interval` holds the true age.
        min_size: a face smaller than this many pixels (the square root of its box's area) is counted, not judged.
        min_score: the least detector confidence that counts as a face.
        thorough: also scan at full size, for faces that are small for their picture. Slower; use it for screening.
        cropped: each picture is one face, so give it an age even if the detector sees none.
        settings: for `load_model`, such as `device`, `base_url` or `max_cost`.
    """

    def __init__(
        self,
        model: str | os.PathLike[str] | Model = DEFAULT,
        *,
        level: float = LEVEL,
        min_size: float = MIN_SIZE,
        min_score: float = MIN_SCORE,
        thorough: bool = False,
        cropped: bool = False,
        **settings: Any,
    ) -> None:
        check_level(level)
        if not min_size >= 0:
            raise ValueError(f"min_size must be 0 or more, not {min_size}")
        self.level, self.min_size, self.cropped = level, min_size, cropped
        if isinstance(model, Model) and settings:
            raise TypeError(f"the model is loaded already, so give {', '.join(settings)} to load_model instead")
        self.model = model if isinstance(model, Model) else load_model(model, **settings)
        self._detector = Detector(min_score, thorough=thorough, device=self.model.detector_device)

    def estimate(self, source: Source) -> Result:
        """The faces in one picture: a path, bytes, a binary file, a PIL image or an RGB array.

        Raises PictureError if it cannot be read.
        """
        if is_folder(source):
            raise PictureError(f"{path_of(source)} is a folder; Estimator.stream reads folders")
        return self._estimate(source, workers=self.model.concurrency)

    def stream(
        self, sources: Sources, *, workers: int | None = None, on_skip: OnSkip | None = None
    ) -> Generator[Result, None, None]:
        """One result per picture, in order, from any number of pictures and folders, using all cores.

        A picture that cannot be read gives a result with `error` set, and the rest go on.
        `on_skip(path, reason)` is called for whatever a folder holds besides pictures.
        """
        pictures = map(_detach, expand(sources, on_skip))
        workers = self.model.concurrency if workers is None else workers
        return map_in_order(self._attempt, pictures, workers, interrupt=self.model.interrupt)

    def _attempt(self, source: Source | Unreadable) -> Result:
        if isinstance(source, Unreadable):
            return Result(file=source.path, error=source.cause)
        try:
            return self._estimate(source, workers=1)  # the other cores have pictures of their own
        except PictureError as error:
            return Result(file=path_of(source), error=str(error))

    def _estimate(self, source: Source, workers: int | None) -> Result:
        picture = open_picture(source)
        found = self._detector.detect(picture, workers)
        wanted = [subject(found, picture) or Detection.filling(picture)] if self.cropped else found
        large = [face for face in wanted if face.size >= self.min_size]
        return Result(
            map_list(partial(self._judge, picture), large, workers),
            file=path_of(source),
            small_faces=len(wanted) - len(large),
            other_faces=max(len(found) - len(wanted), 0),
            first_frame_only=picture.animated,
        )

    def _judge(self, picture: Picture, face: Detection) -> Face:
        answer = self.model.answer(self.model.view.crop(picture, face.landmarks))
        left, top, right, bottom = map(round, face.box)
        return Face(Box(left, top, right - left, bottom - top), face.score, answer, self.level)


def _detach(source: Source | Unreadable) -> Source | Unreadable:
    try:
        return source if isinstance(source, Unreadable) else detached(source)
    except PictureError as error:
        return Unreadable(None, str(error))


def estimate(source: Source, model: str | os.PathLike[str] | Model = DEFAULT, **options: Any) -> Result:
    """The faces in one picture, largest first, each with its age. Takes the options of `Estimator`."""
    return Estimator(model, **options).estimate(source)
