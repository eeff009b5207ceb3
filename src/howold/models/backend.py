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
"""A reply as the backend received it. It must be serializable as JSON."""


class Example(NamedTuple):
    """A labelled picture that is shown before the question, for few-shot prompting."""

    picture: Image.Image
    age: str


@dataclass(frozen=True)
class Question:
    """One picture with its prompt. `repeat` tells apart the askings of a question that is repeated on purpose."""

    picture: Image.Image
    prompt: str
    examples: Sequence[Example] = ()
    repeat: int = 1

    def turns(self) -> Iterator[tuple[Image.Image, str | None]]:
        """Yields each example with its age, and then the picture in question with None."""
        yield from self.examples
        yield self.picture, None

    def key(self, identity: dict[str, Any]) -> str:
        """Returns the key of its stored reply. It hashes pixels, so a new JPEG encoder cannot void paid replies."""
        pictures = [(p.size, hashlib.sha256(p.tobytes()).hexdigest(), age) for p, age in self.turns()]
        return digest([identity, self.prompt, pictures, self.repeat])


def digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()


class Token(NamedTuple):
    text: str
    top_logprobs: Sequence[tuple[str, float]]
    """The likeliest tokens at this position, each with its log probability."""


class Usage(NamedTuple):
    tokens_in: float
    tokens_out: float


@dataclass(frozen=True)
class Reply:
    """What a backend reads from a raw reply. howold then finds the age in `text`."""

    text: str = ""
    status: Status = Status.OK
    """What the provider says of the reply. Unless it is OK, the text is not read."""
    usage: Usage | None = None
    tokens: Sequence[Token] = ()
    distribution: Distribution | None = None
    """The answer of a backend that gives probabilities instead of text."""
    version: str | None = None
    """The model that replied, as it names itself."""


class CallError(Exception):
    """The call failed for this picture, and will not be retried."""


class PassingError(CallError):
    """A temporary failure. The call is retried, after `wait` seconds if the server said how long."""

    def __init__(self, message: str, wait: float | None = None, *, maybe_billed: bool = False) -> None:
        super().__init__(message)
        self.wait, self.maybe_billed = wait, maybe_billed


class NotFoundError(StoppedError):
    """The server has no such model, API or batch."""


class Backend(ABC):
    """A way to reach models. `-m PREFIX:name` calls `Backend(name, settings)`; leave slow loading to `send`."""

    identity: dict[str, Any]
    """Everything besides the question that can change a reply. It is part of the stored key, so it holds no secret."""
    concurrency: int | None = None
    """The most calls at once, or None for as many as the user allows."""
    is_paid = False
    takes_prompts = True
    price: tuple[float, float] | None = None
    """US dollars for a million input tokens, and for a million output tokens."""
    max_tokens = 0
    view: Framing | None = None
    """How a face is framed for it. By default it is shown the whole head."""

    @abstractmethod
    def send(self, question: Question) -> Raw:
        """Makes one call and returns the raw reply. Several threads may call it at once.

        Raises:
            PassingError: if a retry may succeed.
            CallError: if this question cannot be answered.
            StoppedError: if no further question can be answered.
        """

    @abstractmethod
    def read(self, raw: Raw) -> Reply:
        """Returns the text, status and token usage in a raw reply, which may come from the store."""

    def check(self) -> None:  # noqa: B027 (optional)
        """Raises ModelError if no call could succeed, so that the user hears before any work starts."""

    def adapt(self, adapter: bytes) -> None:
        """Applies LoRA weights, given as safetensors."""
        raise ModelError(f"a model of {type(self).__name__} takes no adapter")

    def release(self) -> None:  # noqa: B027 (optional)
        """Frees memory for the next model. A later `send` must still work."""

    def likely_usage(self, question: Question) -> Usage:
        """Estimates a question's tokens, for the dry run and for the spending cap until the first reply comes."""
        return Usage(sum(1000 + len(question.prompt) / 3 for _ in question.turns()), 10)
