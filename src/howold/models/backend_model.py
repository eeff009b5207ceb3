"""A model that is reached through a backend, and whose replies are stored and read."""

from collections.abc import Callable
from typing import Any

from PIL import Image

from howold.ages import Answer, Point, Status
from howold.errors import ModelError
from howold.faces import LOOSE
from howold.models.backend import Backend, CallError, Question, Reply
from howold.models.backends.endpoint import OWN_SERVER
from howold.models.calls.budget import Budget
from howold.models.calls.caller import Caller
from howold.models.calls.log import Call, log_call
from howold.models.calls.store import Stored
from howold.models.logprobs import age_distribution
from howold.models.model import Model
from howold.models.prompts import read_prompt
from howold.models.reading import read_age
from howold.models.settings import Settings
from howold.models.wrapper import FIXED_SETTINGS, Wrapper

_QUOTED_CHARACTERS = 200


class BackendModel(Model):
    """A language model, or any other whose replies are worth storing. `load_model("PREFIX:NAME")` makes one."""

    intercept: Callable[["BackendModel", Question], Call] | None = None
    """While set, it is given each question in place of the backend, as in a dry run."""

    def __init__(
        self, name: str, backend: Backend, settings: Settings, budget: Budget | None, wrapper: Wrapper | None = None
    ) -> None:
        """`wrapper` is the model file that named this backend, if one did."""
        self.name, self.backend, self.settings, self.wrapper = name, backend, settings, wrapper
        self.view = backend.view or LOOSE
        self.terms = wrapper.terms if wrapper else f"those of {OWN_SERVER.split(name)[0]}."
        self.caller = Caller(backend, settings, budget or Budget(settings.store, settings.max_cost))
        self.concurrency, self.is_paid = self.caller.concurrency, backend.is_paid
        self.prompt = (
            "" if not backend.takes_prompts else settings.prompt if wrapper else read_prompt(settings.prompt).text
        )

    def __reduce__(self) -> tuple[Any, ...]:
        from howold.models.registry import open_model, open_wrapper

        if self.caller.is_capped:
            raise ModelError(f"{self.name} cannot be copied to another process, which could spend max_cost again")
        settings = self.settings
        return (
            (open_wrapper, (self.wrapper, self.name, settings)) if self.wrapper else (open_model, (self.name, settings))
        )

    @property
    def has_replies_from_0_1_0(self) -> bool:
        return self.caller.has_replies_from_0_1_0

    def check(self) -> None:
        if self.caller.is_capped and self.caller.price is None:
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

    def ask(self, question: Question) -> Call:
        try:
            call = self.intercept(self, question) if self.intercept else self._call(self.caller.reply(question))
        except CallError as error:
            call = Call(Answer(status=Status.FAILED, message=str(error)))
        log_call(call)
        return call

    def recall(self, question: Question, *, copy: bool = False) -> Call | None:
        """Returns the stored reply to a question, with no call. With `copy`, the job's store gets it too."""
        stored = self.caller.stored(self.caller.key(question), copy=copy)
        return self._call(stored) if stored else None

    def _call(self, stored: Stored) -> Call:
        reply = self.backend.read(stored.raw)
        answer, rule = self._read(reply)
        seconds = stored.raw.get("seconds_each", stored.seconds)  # a local batch shares its time out
        return Call(answer, reply, rule, seconds, self.caller.cost(reply.usage, batched=stored.seconds is None))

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
