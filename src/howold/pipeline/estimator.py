"""From pictures and videos to faces with ages."""

import math
from collections.abc import Callable, Generator, Iterable
from functools import partial
from threading import Event
from typing import Any, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from howold.ages import LEVEL
from howold.ages.distribution import check_level
from howold.errors import DataError, HowoldError, PictureError
from howold.faces import MIN_SIZE, DetectorLike, FaceLocation, main_face, quality_issue
from howold.faces.boxes import centre
from howold.faces.detection import Detection, locate, pair_up
from howold.media import Picture, Source, detached, open_picture
from howold.media.folders import VideoSource, holds_video, is_folder, path_of
from howold.media.formats import OnSkip, ignore_skip
from howold.media.inputs import Input, Inputs, as_input, read_inputs
from howold.models import DEFAULT, ModelLike, load_model
from howold.models.crops_0_1_0 import crop_for
from howold.network import second_core
from howold.parallel import map_in_order, map_list, works_alone
from howold.pipeline.face import Box, Face
from howold.pipeline.result import Result, Skip, Skipped

Outcome = TypeVar("Outcome")

FPS = 3.0
_SAME_PLACE = 0.04


class Estimator:
    """Finds faces and estimates their ages. It is reusable, safe to share between threads, and can be pickled.

    Args:
        model: "default", "accurate" or "open", the path of a model file, "BACKEND:NAME", a `Model`, or a function
            from a PIL image to an age.
        detector: the path of a YuNet ONNX file, a `Detector` or a function; by default the model's own.
        level: the probability with which `Face.interval` holds the true age.
        min_size: a face smaller than this many pixels (the square root of its box's area) is counted, not judged.
        min_score: the least detector confidence that counts as a face; by default 0.6.
        thorough: also search for faces that are small for their picture, or unclear. Slower; age checks need it.
        cropped: each picture is one face, so give it an age even if the detector sees none. Videos ignore it.
        fps: how many frames of each second of video to look at, besides those at its cuts.
        age_check: the age limit and false-accept rate of the check that the results are for. `accurate` then runs its
            large network only on faces that the fast one leaves undetermined.
        settings: for `load_model`, such as `device`, `base_url` or `max_cost`.
    """

    def __init__(
        self,
        model: ModelLike = DEFAULT,
        *,
        detector: DetectorLike = None,
        level: float = LEVEL,
        min_size: float = MIN_SIZE,
        min_score: float | None = None,
        thorough: bool = False,
        cropped: bool = False,
        fps: float = FPS,
        age_check: tuple[float, float] | None = None,
        **settings: Any,
    ) -> None:
        check_level(level)
        if not min_size >= 0:
            raise DataError(f"min_size must be 0 or more, not {min_size}")
        if not 0 < fps < math.inf:
            raise DataError(f"fps must be above 0, not {fps}")
        self.level, self.min_size, self.cropped, self.thorough, self.fps = level, min_size, cropped, thorough, fps
        self.model = load_model(model, **settings)
        if age_check:
            self.model = self.model.for_check(*age_check)
        self.detector = self.model.load_detector(detector, min_score=min_score, thorough=thorough)

    def estimate(self, source: Source, *, boxes: ArrayLike | None = None, landmarks: ArrayLike | None = None) -> Result:
        """Returns the faces in one picture, largest first, or the people in a video.

        Args:
            source: A path, bytes, a binary file, a data URL, a PIL image, or an RGB array or tensor.
            boxes: The (x, y, width, height) of each face, in pixels of the upright picture. Only these faces are
                judged, in this order. The detector finds their landmarks.
            landmarks: Five (x, y) points for each face, as in `Detection`. With them the bundled detector is not used.

        Raises:
            PictureError: if the source cannot be read.
            DataError: if the boxes or landmarks cannot be right.
        """
        given = None if boxes is None and landmarks is None else pair_up(boxes, landmarks)
        if is_folder(source) or as_input(source).is_archive():
            kind = "a folder" if is_folder(source) else "an archive"
            raise PictureError(f"{path_of(source)} is {kind}; Estimator.stream reads folders and archives")
        if hasattr(source, "read") or isinstance(source, bytearray | memoryview):
            source = detached(source)  # as bytes, whose start tells a video from a picture
        if given is not None and (self.cropped or holds_video(source)):
            raise DataError("boxes and landmarks cannot go with a video, or with cropped=True")
        if holds_video(source):
            return self.estimate_video(source)
        try:
            with second_core(works_alone()):
                if given is None:
                    return self._estimate(source, workers=self.model.concurrency)
                has_landmarks = landmarks is not None or (bool(given) and all(f.landmarks is not None for f in given))
                return self._estimate_given(source, given, search=not (has_landmarks and self.detector.is_default))
        except PictureError as error:
            if path := path_of(source):
                error.add_note(f"The file is {path}")
            raise

    def estimate_video(self, source: VideoSource, *, stop: Event | None = None) -> Result:
        """Returns a `Person` for each face that was followed through a shot, in order of appearance.

        Raises PictureError if no frame can be read. If only some can, or `stop` is set, the result's `error` says so.
        """
        return self._estimate_video(source, None, stop or Event())

    def stream(
        self, sources: Inputs, *, workers: int | None = None, on_skip: OnSkip | None = None
    ) -> Generator[Result, None, None]:
        """Yields one result for each picture or video, in order, in flat memory and using all cores.

        A picture that cannot be read gives a result with `error` set, and the rest go on.

        Args:
            sources: Anything that `howold.estimate` takes, such as folders, archives or `(key, picture)` pairs.
            workers: How many pictures to work on at once. By default, one for each core.
            on_skip: Is called with the path of whatever a folder or archive holds besides pictures, and the reason.
        """
        only = as_input(sources[0]) if isinstance(sources, list | tuple) and len(sources) == 1 else None
        alone = only is not None and not (is_folder(only.source) or only.is_archive())
        inputs = read_inputs(sources, on_skip or ignore_skip)
        return self.map_inputs(lambda item, estimate: estimate(), inputs, workers, Event(), alone=alone)

    def map_inputs(
        self,
        job: Callable[[Input, Callable[[], Result]], Outcome],
        inputs: Iterable[Input],
        workers: int | None,
        stop: Event,
        *,
        alone: bool = False,
    ) -> Generator[Outcome, None, None]:
        """Like `stream`, but yields what `job` makes of each input and a function that estimates it.

        `stop` is set when the work is abandoned. An input that is `alone` gets every core.
        """
        workers = self.model.concurrency if workers is None else workers

        def run(item: Input) -> Outcome:
            return job(item, partial(self._attempt, item, workers, stop, alone=alone))

        def interrupt() -> None:
            stop.set()
            self.model.interrupt()

        return map_in_order(run, map(Input.detached, inputs), workers, interrupt=interrupt, bytes_held=Input.bytes_held)

    def find_faces(self, picture: Picture) -> list[FaceLocation]:
        """Returns the faces that would be judged, with no call to the model."""
        return [face for face in self._wanted(self.detector.detect(picture), picture) if face.size >= self.min_size]

    def attempt(self, source: Source | Input) -> Result:
        """Estimates one input as `stream` does, but on one core, for callers that spread the work themselves."""
        return self._attempt(as_input(source), 1, Event())

    def _attempt(self, item: Input, workers: int | None, stop: Event, *, alone: bool = False) -> Result:
        try:
            if item.error:
                raise PictureError(item.error)
            if holds_video(item.source):
                result = self._estimate_video(item.source, workers, stop)
            else:
                result = self._estimate(item.source, workers if alone else 1)  # other cores have their own pictures
        except PictureError as error:
            result = Result(error=str(error))
        result.file, result.key = item.file, item.key
        return result

    def _estimate_video(self, source: VideoSource, workers: int | None, stop: Event) -> Result:
        try:
            from howold.pipeline.people import PeopleFinder
        except HowoldError as error:  # the extra is missing, which must not stop the pictures beside it
            raise PictureError(str(error)) from error
        finder = PeopleFinder(self.detector, self.model, self.level, self.min_size, self.thorough, self.fps)
        return finder.find(source, workers, stop)

    def _estimate(self, source: Source, workers: int | None) -> Result:
        picture = open_picture(source)
        found, suspects = self.detector.search(picture, workers)
        wanted = self._wanted(found, picture)
        others = [face for face in found if self.cropped and face is not wanted[0]]
        result = self._result(source, picture, wanted, others, suspects, workers, only_face=len(found) < 2)
        result.unread = picture.unread or self._hidden_face(picture, found + suspects, workers)
        return result

    def _estimate_given(self, source: Source, given: list[Detection], *, search: bool) -> Result:
        """Without `search` no detector runs, and the given faces are taken to be all that there are."""
        picture, workers = open_picture(source), self.model.concurrency
        if not search:
            return self._result(source, picture, [locate(face, picture) for face in given], [], [], workers)
        (faces, suspects), others = self.detector.complete(picture, given, workers)
        result = self._result(source, picture, faces, others, suspects, workers)
        result.unread = picture.unread or self._hidden_face(picture, faces + others + suspects, workers)
        return result

    def _result(
        self,
        source: Source,
        picture: Picture,
        wanted: list[FaceLocation],
        others: list[FaceLocation],
        suspects: list[FaceLocation],
        workers: int | None,
        *,
        only_face: bool = False,
    ) -> Result:
        large = [face for face in wanted if face.size >= self.min_size]
        small = [face for face in wanted if face.size < self.min_size]
        skipped = {Skip.SMALL: small, Skip.OTHER: others, Skip.SUSPECTED: suspects}
        return Result(
            map_list(partial(self._judge, picture, only_face=only_face), large, workers),
            file=path_of(source),
            skipped=[Skipped(Box.around(*face.box), cause) for cause, faces in skipped.items() for face in faces],
            unread=picture.unread,
            thorough=self.thorough,
        )

    def _hidden_face(self, picture: Picture, seen: list[FaceLocation], workers: int | None) -> str | None:
        for decode in picture.layers if self.thorough else ():
            layer = Picture.of_rgb(decode())
            for face in self.detector.detect(layer, workers):
                if not any(abs(_place(face, layer) - _place(known, picture)) < _SAME_PLACE for known in seen):
                    return "a face under transparent pixels or in a map"
        return None

    def _wanted(self, found: list[FaceLocation], picture: Picture) -> list[FaceLocation]:
        return [main_face(found, picture) or FaceLocation.filling(picture)] if self.cropped else found

    def _judge(self, picture: Picture, face: FaceLocation, *, only_face: bool) -> Face:
        answer = self.model.answer(crop_for(self.model, self.detector, picture, face, only_face=only_face))
        return Face(Box.around(*face.box), face.score, answer, self.level, quality_issue(face, picture))


def _place(face: FaceLocation, picture: Picture) -> complex:
    """Returns its distance from the centre and its size, as shares of the picture, since a layer may be turned."""
    whole = complex(picture.width, picture.height)
    return complex(abs(centre(np.array(face.box)) - whole / 2), face.size) / abs(whole)
