"""What a backend is given and gives back. Storing, retrying, paying and reading the reply are done for it."""

import hashlib
import json
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from PIL import Image

from howold.ages import Distribution, Status
from howold.errors import ModelError, StoppedError
from howold.faces import Framing

Raw = dict[str, Any]
"""A reply as it came, fit for JSON."""


class Example(NamedTuple):
    picture: Image.Image
    age: str


@dataclass(frozen=True)
class Question:
    picture: Image.Image
    prompt: str
    examples: Sequence[Example] = ()
    repeat: int = 1

    def turns(self) -> Iterator[tuple[Image.Image, str | None]]:
        """Each picture to show with the prompt, and the reply to put in the model's mouth; None for the last."""
        yield from self.examples
        yield self.picture, None

    def key(self, identity: dict[str, Any]) -> str:
        """Of pixels and not of an encoding, so that a new JPEG encoder cannot void paid replies."""
        pictures = [(p.size, hashlib.sha256(p.tobytes()).hexdigest(), age) for p, age in self.turns()]
        return digest([identity, self.prompt, pictures, self.repeat])


def digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()


class Token(NamedTuple):
    text: str
    rivals: Sequence[tuple[str, float]]
    """The likeliest tokens at this place, with the logarithms of their chances."""


class Usage(NamedTuple):
    tokens_in: float
    tokens_out: float


@dataclass(frozen=True)
class Reply:
    text: str = ""
    status: Status = Status.OK
    """What the provider itself says of the reply, which comes before its words."""
    usage: Usage | None = None
    tokens: Sequence[Token] = ()
    distribution: Distribution | None = None
    """From a backend that needs no words."""
    version: str | None = None
    """The model that replied, as it names itself."""


class CallError(Exception):
    """No reply for this picture."""


class PassingError(CallError):
    """No reply, but another try may get one: after `wait` seconds, if the server said how long."""

    def __init__(self, message: str, wait: float | None = None, *, maybe_billed: bool = False) -> None:
        super().__init__(message)
        self.wait, self.maybe_billed = wait, maybe_billed


class NotFoundError(StoppedError):
    """The server has no such model, API or batch."""


class Backend(ABC):
    """Made as `Backend(name, settings)` for `-m PREFIX:name`. Leave slow loading to the first `send`."""

    identity: dict[str, Any]
    """Everything besides the question that can change a reply. It is part of the stored key, so it holds no secret."""
    concurrency: int | None = None
    """Calls at once; None for as many as the user allows."""
    is_paid = False
    takes_prompts = True
    price: tuple[float, float] | None = None
    """US dollars for a million tokens in, and out."""
    max_tokens = 0
    view: Framing | None = None
    """How a face is framed for it. By default it is shown the whole head."""

    @abstractmethod
    def send(self, question: Question) -> Raw:
        """One try. Thread-safe. Raises PassingError, CallError or StoppedError."""

    @abstractmethod
    def read(self, raw: Raw) -> Reply: ...

    def check(self) -> None:  # noqa: B027 (optional)
        """Raises ModelError if no call could succeed, so that the user hears before any work starts."""

    def adapt(self, adapter: bytes) -> None:
        raise ModelError(f"a model of {type(self).__name__} takes no adapter")

    def release(self) -> None:  # noqa: B027 (optional)
        """Frees memory for the next model. A later `send` must still work."""

    def likely_usage(self, question: Question) -> Usage:
        """A guess, for the dry run and for the spending cap until replies tell better."""
        return Usage(sum(1000 + len(question.prompt) / 3 for _ in question.turns()), 10)
