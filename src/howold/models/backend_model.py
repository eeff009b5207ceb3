"""A model that is reached through a backend, and whose replies are stored and read."""

from dataclasses import dataclass
from typing import Any

from PIL import Image

from howold.ages import Answer, Point, Status
from howold.errors import ModelError
from howold.faces import LOOSE
from howold.models.backend import Backend, CallError, Question, Reply
from howold.models.backends.endpoint import OWN_SERVER
from howold.models.calls.caller import Caller
from howold.models.calls.ledger import Ledger
from howold.models.calls.store import Stored
from howold.models.logprobs import age_distribution
from howold.models.model import Model
from howold.models.prompts import read_prompt
from howold.models.reading import read_age
from howold.models.settings import Settings
from howold.models.wrapper import FIXED_SETTINGS, Wrapper

_QUOTED_CHARACTERS = 200


@dataclass(frozen=True)
class Exchange:
    """An answer, with how it came about."""

    answer: Answer
    reply: Reply | None = None
    rule: str | None = None
    """How the age was read from the reply."""
    seconds: float | None = None
    cost: float | None = None


class BackendModel(Model):
    """A language model, or any other whose replies are worth storing. `load_model("PREFIX:NAME")` makes one."""

    def __init__(
        self, name: str, backend: Backend, settings: Settings, ledger: Ledger | None, wrapper: Wrapper | None = None
    ) -> None:
        """`wrapper` is the model file that named this backend, if one did."""
        self.name, self.backend, self.settings, self.wrapper = name, backend, settings, wrapper
        self.view = backend.view or LOOSE
        self.terms = wrapper.terms if wrapper else f"those of {OWN_SERVER.split(name)[0]}."
        self.caller = Caller(backend, settings, ledger or Ledger(settings.store, settings.max_cost))
        self.concurrency, self.is_paid = self.caller.concurrency, backend.is_paid
        self.prompt = (
            "" if not backend.takes_prompts else settings.prompt if wrapper else read_prompt(settings.prompt).text
        )

    def __reduce__(self) -> tuple[Any, ...]:
        from howold.models.registry import open_model, open_wrapper

        if self.is_paid and self.caller.ledger.cap is not None:
            raise ModelError(f"{self.name} cannot be copied to another process, which could spend max_cost again")
        settings = self.settings
        return (
            (open_wrapper, (self.wrapper, self.name, settings)) if self.wrapper else (open_model, (self.name, settings))
        )

    def check(self) -> None:
        if self.is_paid and self.caller.ledger.cap is not None and self.caller.price is None:
            raise ModelError(f"the price of {self.name} is unknown, so --max-cost needs --price IN,OUT (0,0 if free)")
        self.backend.check()

    def answer(self, crop: Image.Image) -> Answer:
        return self.ask(Question(crop, self.prompt)).answer

    def as_wrapper(self) -> Wrapper:
        prefix, _, name = OWN_SERVER.split(self.name)[0].partition(":")
        return self.wrapper or Wrapper(
            f"{prefix}:{getattr(self.backend, 'pinned_name', name)}",
            {key: getattr(self.settings, key) for key in FIXED_SETTINGS} | {"prompt": self.prompt},
            self.terms,
            server=self.backend.identity.get("url"),
        )

    def interrupt(self) -> None:
        self.caller.retry.interrupt()

    def ask(self, question: Question) -> Exchange:
        try:
            return self._exchange(self.caller.reply(question))
        except CallError as error:
            return Exchange(Answer(status=Status.FAILED, message=str(error)))

    def recall(self, question: Question) -> Exchange | None:
        """What the store holds, with no call."""
        stored = self.caller.ledger.store.get(self.caller.key(question))
        return self._exchange(stored) if stored else None

    def _exchange(self, stored: Stored) -> Exchange:
        reply = self.backend.read(stored.raw)
        answer, rule = self._read(reply)
        seconds = stored.raw.get("seconds_each", stored.seconds)  # a local batch shares its time out
        return Exchange(answer, reply, rule, seconds, self.caller.cost(reply.usage, batched=stored.seconds is None))

    def _read(self, reply: Reply) -> tuple[Answer, str]:
        if reply.distribution:
            return Answer(reply.distribution), "scores"
        status, age, rule = read_age(reply.text) if reply.status == Status.OK else (reply.status, None, "provider")
        if age is None:
            advice = "; raise --max-tokens" * (status == Status.TRUNCATED)
            return Answer(status=status, message=f"the reply was {reply.text[:_QUOTED_CHARACTERS]!r}{advice}"), rule
        if self.settings.logprobs and (distribution := age_distribution(reply.tokens, age)):
            return Answer(distribution), "logprobs"
        return Answer(Point(age)), rule
