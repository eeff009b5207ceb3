"""The one interface behind which every model serves every command."""

from abc import ABC, abstractmethod

from PIL import Image

from howold.ages import Answer
from howold.ages.correction import Correction
from howold.ages.evidence import NO_EVIDENCE
from howold.faces import Framing
from howold.media.fingerprints import Fingerprints


class Model(ABC):
    view: Framing
    """How it wants one face framed."""
    concurrency: int | None = None
    """How many faces to show it at once; None for one on each core."""
    detector_device = "cpu"
    is_paid = False
    """Whether an answer may cost money, and sends the face to a server."""
    exposure_known = False
    """Whether `training_pictures` has every face that it learnt from."""
    evidence = NO_EVIDENCE
    """How it read held-out people of known age. Without any, it decides no age check."""

    corrections: dict[str, Correction]
    """By kind of age, from a fit to a user's photos."""

    @abstractmethod
    def answer(self, crop: Image.Image) -> Answer:
        """`crop` shows one face, framed as `view` says. Thread-safe. Raises StoppedError when asking on is futile."""

    def training_pictures(self) -> Fingerprints | None:
        """Those that it was trained or fitted on, as far as it says."""
        return None

    def check(self) -> None:  # noqa: B027 (optional)
        """Raises ModelError if no answer could come, so that the user hears before any work starts."""

    def interrupt(self) -> None:  # noqa: B027 (optional)
        """Makes the calls that are waiting for their turn give up."""
