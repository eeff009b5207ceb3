"""The base class of every model."""

import os
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from PIL import Image

from howold.ages import Answer
from howold.ages.evidence import NO_EVIDENCE
from howold.errors import ModelError
from howold.faces import ALIGNED, DetectorLike, FaceFinder, Framing, load_detector
from howold.media.fingerprints import Fingerprints

if TYPE_CHECKING:
    from howold.models.wrapper import Wrapper


class Model(ABC):
    """Turns a face into an answer. A subclass needs only `answer`; everything else has a default."""

    name = ""
    """What reports call it. By default, the name of its class."""
    description = ""
    terms = "not stated."
    """Its licence or terms of use."""
    view: Framing = ALIGNED
    """How it wants a face framed: `howold.faces.ALIGNED`, `LOOSE`, `WHOLE`, or any other `Framing`."""
    concurrency: int | None = None
    """How many faces to show it at once; None for one on each core."""
    detector = "default"
    """What finds its faces unless a job names a detector: the bundled "default", or "yunet"."""
    detector_device = "cpu"
    """The device on which a job runs the face detector alongside this model."""
    is_paid = False
    """Whether an answer may cost money, and sends the face to a server."""
    exposure_known = False
    """Whether `training_pictures` has every face that it learnt from."""
    evidence = NO_EVIDENCE
    """Its estimates for held-out people of known age. Without any, every age check is undetermined."""
    members: Sequence["Model"] = ()
    """The models that it is composed of."""

    @abstractmethod
    def answer(self, crop: Image.Image) -> Answer:
        """Returns the answer for one face, framed as `view` says. Several threads may call it at once.

        Raises:
            StoppedError: if no further face can be answered, as when a quota is used up.
        """

    @property
    def has_replies_from_0_1_0(self) -> bool:
        """Whether howold 0.1.0 stored replies for it, which are found only if it is shown the same pixels again."""
        return any(member.has_replies_from_0_1_0 and member.view == self.view for member in self.members)

    def training_pictures(self) -> Fingerprints | None:
        """Returns the fingerprints of the pictures that it was trained or calibrated on, as far as it knows them."""
        return Fingerprints.union(member.training_pictures() for member in self.members)

    def check(self) -> None:
        """Raises ModelError if no answer could come, so that a job fails before any work starts."""
        for member in self.members:
            member.check()

    def interrupt(self) -> None:
        """Makes the calls that are waiting for their turn give up."""
        for member in self.members:
            member.interrupt()

    def for_check(self, limit: float, false_accept_rate: float) -> "Model":
        """Returns the model to ask in one age check. A slow model can let a faster one decide the clear faces."""
        return self

    def load_detector(self, detector: DetectorLike = None, **options: Any) -> FaceFinder:
        """Loads that detector, or else the one that goes with this model. Takes the options of `load_detector`."""
        if self.detector == "yunet" and isinstance(detector, str | os.PathLike):
            from howold import hub

            hub.remember(hub.YUNET, Path(detector))
        return load_detector(self.detector if detector is None else detector, device=self.detector_device, **options)

    def walk(self) -> Iterator["Model"]:
        """Yields this model, and every model inside it."""
        yield self
        for member in self.members:
            yield from member.walk()

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes a model file that `load_model` and `-m` open: `NAME.onnx` for one network, otherwise `NAME.json`.

        Raises:
            ModelError: if the model is Python code, which a model file never holds.
        """
        from howold.models.saving import save_model

        save_model(self, Path(path))

    def as_wrapper(self) -> "Wrapper":
        """Describes the model for a JSON model file."""
        raise ModelError(
            f"{self} cannot be saved, because it is Python code and a model file holds none; "
            "to keep it, export it to ONNX, register it as a backend, or use pickle"
        )

    def __str__(self) -> str:
        return self.name or type(self).__name__

    def __repr__(self) -> str:
        return f"{type(self).__name__}({str(self)!r})"
