"""Getting a backend's reply: from the store if it is there, and otherwise once, within the cap."""

import threading
import time
from contextlib import nullcontext
from weakref import WeakValueDictionary

from howold.models.backend import Backend, PassingError, Question, Raw, Usage, digest
from howold.models.calls.ledger import Ledger
from howold.models.calls.retries import Retrier
from howold.models.calls.store import Stored
from howold.models.settings import Settings

BATCH_DISCOUNT = 0.5


class Caller:
    def __init__(self, backend: Backend, settings: Settings, ledger: Ledger) -> None:
        self.backend, self.ledger = backend, ledger
        self.backend_id = digest(backend.identity)
        self.price = (settings.price or backend.price) if backend.is_paid else None
        self.concurrency = backend.concurrency or settings.concurrency
        self.retry = Retrier(settings.retries, self.concurrency, settings.rate if backend.is_paid else None)
        self._key_locks: WeakValueDictionary[str, threading.Semaphore] = WeakValueDictionary()
        self._lock, self._first_call = threading.Lock(), threading.Lock()
        self._dearest_before = ledger.store.dearest(self.backend_id)
        self._underestimate: float | None = None
        """The most times by which a question's tokens have exceeded their guess."""

    def key(self, question: Question) -> str:
        return question.key(self.backend.identity)

    def reply(self, question: Question) -> Stored:
        """Raises CallError if none came, and StoppedError if none will."""
        key = self.key(question)
        with self._lock:
            key_lock = self._key_locks.setdefault(key, threading.Semaphore())
        with key_lock:  # a picture that a data set holds twice is asked about once
            return self.ledger.store.get(key) or self.retry(lambda: self._attempt(key, question))

    def cost(self, usage: Usage | None, *, batched: bool = False) -> float | None:
        """In US dollars; None if the price or the usage is unknown."""
        if self.price is None or usage is None:
            return None
        dollars = (usage.tokens_in * self.price[0] + usage.tokens_out * self.price[1]) / 1e6
        return dollars * (BATCH_DISCOUNT if batched else 1)

    def most_cost(self, question: Question, *, batched: bool = False) -> float:
        tokens_in = self.backend.likely_usage(question).tokens_in * (self._underestimate or 1)
        most = self.cost(Usage(tokens_in, self.backend.max_tokens), batched=batched) or 0
        return max(most, self._dearest_before) if most and self._underestimate is None else most

    def keep(self, key: str, raw: Raw, seconds: float | None, most_cost: float) -> Usage | None:
        """A reply that does not state its usage counts against the cap at the most that it could have cost."""
        usage = None
        try:
            usage = self.backend.read(raw).usage
        finally:  # even a reply that cannot be read was paid for
            cost = self.cost(usage, batched=seconds is None)
            cost = most_cost if cost is None else cost
            self.ledger.pay(cost)
            self.ledger.store.put(key, self.backend_id, Stored(raw, seconds), cost)
        return usage

    @property
    def needs_trial(self) -> bool:
        """Whether the cap still rests on a guess of what a picture costs."""
        return self.ledger.cap is not None and self.backend.is_paid and self._underestimate is None

    def _attempt(self, key: str, question: Question) -> Stored:
        if self.needs_trial:
            with self._first_call:  # one at a time
                if self.needs_trial:
                    return self._send(key, question)
        return self._send(key, question)

    def _send(self, key: str, question: Question) -> Stored:
        most = self.most_cost(question)
        with self.ledger.holding(most) if most else nullcontext():
            start = time.perf_counter()
            try:
                raw = self.backend.send(question)
            except PassingError as error:
                if error.maybe_billed:
                    self.ledger.pay(most)
                    self.ledger.store.put_lost_call(most)
                raise
            seconds = time.perf_counter() - start
            usage = self.keep(key, raw, seconds, most)
            ratio = usage.tokens_in / self.backend.likely_usage(question).tokens_in if usage else 1
            self._underestimate = max(self._underestimate or 1, ratio)
            return Stored(raw, seconds)
