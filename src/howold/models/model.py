"""The one interface behind which every model serves every command."""

from abc import ABC, abstractmethod

from PIL import Image

from howold.ages import Answer
from howold.faces import Framing


class Model(ABC):
    view: Framing
    """How it wants one face framed."""
    concurrency: int | None = None
    """How many faces to show it at once; None for one on each core."""
    detector_device = "cpu"
    is_paid = False
    """Whether an answer may cost money, and sends the face to a server."""

    @abstractmethod
    def answer(self, crop: Image.Image) -> Answer:
        """`crop` shows one face, framed as `view` says. Thread-safe. Raises StoppedError when asking on is futile."""

    def check(self) -> None:  # noqa: B027 (optional)
        """Raises ModelError if no answer could come, so that the user hears before any work starts."""

    def interrupt(self) -> None:  # noqa: B027 (optional)
        """Makes the calls that are waiting for their turn give up."""
