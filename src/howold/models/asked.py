"""A model that is reached through a backend, and whose replies are stored and read."""

from dataclasses import dataclass, replace

from PIL import Image

from howold.ages import ABSENT, Answer, Evidence, Point, Status
from howold.errors import ModelError
from howold.faces import Framing
from howold.media.fingerprints import Fingerprints
from howold.models.backend import Backend, CallError, Question, Reply
from howold.models.calls.caller import Caller
from howold.models.calls.ledger import Ledger
from howold.models.calls.store import Stored
from howold.models.logprobs import age_distribution
from howold.models.model import Model
from howold.models.prompts import read_prompt
from howold.models.reading import read_age
from howold.models.settings import Settings
from howold.models.wrapper import Wrapper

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


class AskedModel(Model):
    view = Framing(side=448, margin=1.8)  # the whole head, and little of its neighbours

    def __init__(
        self, name: str, backend: Backend, settings: Settings, ledger: Ledger, wrapper: Wrapper | None = None
    ) -> None:
        self.name, self.backend, self.wrapper = name, backend, wrapper
        self.corrections = wrapper.fitted() if wrapper else {}
        self.evidence = Evidence.from_card(wrapper.evidence if wrapper else ())
        self.caller = Caller(backend, settings, ledger)
        self.concurrency, self.is_paid = self.caller.concurrency, backend.is_paid
        self.prompt = (
            "" if not backend.takes_prompts else settings.prompt if wrapper else read_prompt(settings.prompt).text
        )
        self._logprobs = settings.logprobs

    def check(self) -> None:
        if self.is_paid and self.caller.ledger.cap is not None and self.caller.price is None:
            raise ModelError(f"the price of {self.name} is unknown, so --max-cost needs --price IN,OUT (0,0 if free)")
        self.backend.check()

    def answer(self, crop: Image.Image) -> Answer:
        return self.ask(Question(crop, self.prompt)).answer

    def training_pictures(self) -> Fingerprints | None:
        return Fingerprints.from_text(self.wrapper.fingerprints) if self.wrapper else None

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
        answer = replace(answer, evidence=self.evidence, uncorrected=answer.real)
        if self.corrections and answer.status == Status.OK:
            fitted = {kind: correction(answer.real) for kind, correction in self.corrections.items()}
            answer = replace(answer, real=fitted.get("real", ABSENT), apparent=fitted.get("apparent", ABSENT))
        seconds = stored.raw.get("seconds_each", stored.seconds)  # a local batch shares its time out
        return Exchange(answer, reply, rule, seconds, self.caller.cost(reply.usage, batched=stored.seconds is None))

    def _read(self, reply: Reply) -> tuple[Answer, str]:
        if reply.distribution:
            return Answer(reply.distribution), "scores"
        status, age, rule = read_age(reply.text) if reply.status == Status.OK else (reply.status, None, "provider")
        if age is None:
            advice = "; raise --max-tokens" * (status == Status.TRUNCATED)
            return Answer(status=status, message=f"the reply was {reply.text[:_QUOTED_CHARACTERS]!r}{advice}"), rule
        if self._logprobs and (distribution := age_distribution(reply.tokens, age)):
            return Answer(distribution), "logprobs"
        return Answer(Point(age)), rule
