"""The one loop from a data set to a model's answers, and the parts that it is made of."""

import threading
import time
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass

from PIL import Image

from howold.ages import Answer, Status
from howold.datasets.dataset import DataSet, Sample
from howold.errors import PictureError
from howold.faces import DetectorLike, FaceFinder, FaceLocation, Framing, main_face, quality_issue
from howold.faces.align import WHOLE_PICTURE_SIDE
from howold.media import Picture, open_picture
from howold.media.degrade import Degradation
from howold.media.fingerprints import Fingerprints, fingerprint
from howold.models import Model, ModelLike
from howold.models.calls.log import Call, logging_calls
from howold.models.crops_0_1_0 import crop_for, unconverted
from howold.models.registry import as_model
from howold.parallel import map_in_order
from howold.progress import track

NO_FACE = "no face was found"
_AHEAD_PER_WORKER = 256  # a portrait holds no pixels until it is used, and one call in backoff must not idle the rest


class Portrait:
    """A sample's picture, and the large central face that its label belongs to.

    Each is worked out on first use, and only once, so that several questions can share them. Every method raises
    PictureError if the picture cannot be read.

    Args:
        detector: With None, no face is looked for, which suits a model that is shown the whole picture.
        degradation: It is applied before the face is looked for.
        as_in_0_1_0: Whether the degradation is applied to unconverted colours, as howold 0.1.0 applied it.
    """

    def __init__(
        self,
        dataset: DataSet,
        sample: Sample,
        detector: FaceFinder | None,
        degradation: Degradation | None = None,
        *,
        as_in_0_1_0: bool = False,
    ) -> None:
        self._as_in_0_1_0 = as_in_0_1_0
        self.sample, self._dataset, self._detector, self._degradation = sample, dataset, detector, degradation
        self._picture: Picture | None = None
        self._faces: list[FaceLocation] | None = None
        self._lock = threading.RLock()

    def picture(self) -> Picture:
        with self._lock:
            if self._picture is None:
                picture = open_picture(self._dataset.source(self.sample))
                if self._degradation:
                    picture = unconverted(picture) if self._as_in_0_1_0 else picture
                    picture = Picture.of(self._degradation(picture.fitted(WHOLE_PICTURE_SIDE)))
                self._picture = picture
            return self._picture

    def face(self) -> FaceLocation | None:
        return main_face(self._all_faces(), self.picture())

    def crop(self, view: Framing) -> Image.Image | None:
        """Returns what a model with that view is shown, or None if it needs a face and there is none."""
        if face := self.face():
            return view.crop(self.picture(), face.landmarks, only_face=len(self._all_faces()) == 1)
        return self.picture().fitted(WHOLE_PICTURE_SIDE) if view.whole else None

    def shown_to(self, model: Model) -> Image.Image | None:
        """Like `crop` with the model's view, but with the pixels of any replies that howold 0.1.0 stored for it."""
        if not model.has_replies_from_0_1_0:
            return self.crop(model.view)
        if self._detector and (face := self.face()):
            return crop_for(model, self._detector, self.picture(), face, only_face=len(self._all_faces()) == 1)
        return unconverted(self.picture()).fitted(WHOLE_PICTURE_SIDE) if model.view.whole else None

    def _all_faces(self) -> list[FaceLocation]:
        with self._lock:
            if self._faces is None:
                self._faces = self._detector.detect(self.picture()) if self._detector else []
            return self._faces


@dataclass(frozen=True, slots=True)
class Prediction:
    """What came of showing one sample to a model."""

    sample: Sample
    status: str
    """The answer's status or, if the model was not asked, "error" (an unreadable picture), "no_face" or "excluded"."""
    reason: str | None = None
    """Why there is no age."""
    answer: Answer | None = None
    face: FaceLocation | None = None
    quality_issue: str | None = None
    """Why the face is unfit for an age check, if it is."""
    fingerprint: bytes = b""
    """Of the picture. It is worked out only if `exclude` is given."""
    seconds: float | None = None
    """The time that the model took."""
    calls: tuple[Call, ...] = ()
    """The calls to backends behind the answer, with their replies and costs."""


def predict(
    model: ModelLike, dataset: DataSet, *, detector: DetectorLike = None, exclude: Fingerprints | None = None
) -> Iterator[Prediction]:
    """Shows a model the large central face of each sample, on all cores.

    Args:
        model: Anything that `load_model` takes. If its view is `WHOLE`, it is asked even where no face is found.
        dataset: The labelled pictures.
        detector: What finds the faces. By default, the model's own detector.
        exclude: Pictures that the model is not asked about, such as those that it was trained on.

    Yields:
        One prediction for each sample, in order.

    Raises:
        StoppedError: if the model can answer no more, as when the spending cap is reached.
    """
    model = as_model(model)
    finder = model.load_detector(detector)
    requests = ((model, Portrait(dataset, sample, finder)) for sample in dataset.samples)
    with closing(predict_each(model, requests, exclude=exclude)) as predictions:
        yield from track(predictions, len(dataset.samples), "Predicting")


def predict_each(
    model: Model,
    requests: Iterable[tuple[Model, Portrait]],
    *,
    exclude: Fingerprints | None = None,
    on_stop: Callable[[], object] = lambda: None,
) -> Generator[Prediction, None, None]:
    """The loop behind `predict`. Each request names a variant of `model`, such as one with another prompt."""

    def interrupt() -> None:
        model.interrupt()
        on_stop()

    # With more threads than calls at once, the next picture is ready when a call ends.
    workers = model.concurrency and model.concurrency + 2 * model.is_paid
    return map_in_order(
        lambda request: predict_one(*request, exclude), requests, workers, ahead=_AHEAD_PER_WORKER, interrupt=interrupt
    )


def predict_one(model: Model, portrait: Portrait, exclude: Fingerprints | None = None) -> Prediction:
    sample, mark = portrait.sample, b""
    try:
        if exclude and (mark := fingerprint(portrait.picture())) in exclude:
            return Prediction(sample, "excluded", "the model was trained or calibrated on it", fingerprint=mark)
        crop, face = portrait.shown_to(model), portrait.face()
    except PictureError as error:
        return Prediction(sample, "error", str(error))
    if crop is None:
        return Prediction(sample, "no_face", NO_FACE, fingerprint=mark)
    with logging_calls() as calls:
        start = time.perf_counter()
        answer = model.answer(crop)
        seconds = time.perf_counter() - start
    reason = None if answer.status == Status.OK else answer.message or f"the reply was {answer.status}"
    unfit = quality_issue(face, portrait.picture()) if face else NO_FACE
    return Prediction(sample, answer.status.value, reason, answer, face, unfit, mark, seconds, tuple(calls))
