"""Getting a backend's reply: from the store if it is there, and otherwise once, within the cap."""

import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from weakref import WeakValueDictionary

from howold.models.backend import Backend, PassingError, Question, Raw, Usage, digest
from howold.models.calls.budget import Budget
from howold.models.calls.retries import Retrier
from howold.models.calls.store import Store, Stored
from howold.models.settings import Settings

BATCH_DISCOUNT = 0.5


class Caller:
    def __init__(self, backend: Backend, settings: Settings, budget: Budget) -> None:
        self.backend, self.budgets = backend, [budget]
        """Every call is stored in each of them, and must fit each cap. A job's budget comes first."""
        self._earlier: Sequence[Store] = ()
        self.backend_id = digest(backend.identity)
        self.price = (settings.price or backend.price) if backend.is_paid else None
        self.concurrency = backend.concurrency or settings.concurrency
        self.retry = Retrier(settings.retries, self.concurrency, settings.rate if backend.is_paid else None)
        self._key_locks: WeakValueDictionary[str, threading.Semaphore] = WeakValueDictionary()
        self._lock, self._first_call = threading.Lock(), threading.Lock()
        self._highest_cost_before = budget.store.highest_cost(self.backend_id)
        self._underestimate: float | None = None
        """The largest ratio so far of a question's actual tokens to its estimated tokens."""

    @property
    def budget(self) -> Budget:
        return self.budgets[0]

    @property
    def is_capped(self) -> bool:
        return self.backend.is_paid and any(budget.cap is not None for budget in self.budgets)

    @property
    def has_replies_from_0_1_0(self) -> bool:
        stores = (*(budget.store for budget in self.budgets), *self._earlier)
        return any(self.backend_id in store.backends_from_0_1_0 for store in stores)

    @contextmanager
    def within(self, budget: Budget, price: tuple[float, float] | None, earlier: Sequence[Store]) -> Iterator[None]:
        """Puts the calls under a job's budget as well as their own. Replies in `earlier` are reused too."""
        before = self.budgets, self.price, self._earlier
        self.budgets, self.price, self._earlier = [budget, *self.budgets], price, earlier
        self._highest_cost_before = max(self._highest_cost_before, budget.store.highest_cost(self.backend_id))
        try:
            yield
        finally:
            self.budgets, self.price, self._earlier = before

    def stored(self, key: str, *, copy: bool = False) -> Stored | None:
        """Returns a reply from any of the stores. With `copy`, the first store gets it too, at no cost."""
        first, *others = (*(budget.store for budget in self.budgets), *self._earlier)
        if reply := first.get(key):
            return reply
        reply = next(filter(None, (store.get(key) for store in others)), None)
        if reply and copy:
            self._put(first, key, reply, 0)
        return reply

    def key(self, question: Question) -> str:
        return question.key(self.backend.identity)

    def reply(self, question: Question) -> Stored:
        """Raises CallError if none came, and StoppedError if none will."""
        key = self.key(question)
        with self._lock:
            key_lock = self._key_locks.setdefault(key, threading.Semaphore())
        with key_lock:  # a picture that a data set holds twice is asked about once
            return self.stored(key, copy=True) or self.retry(lambda: self._attempt(key, question))

    def cost(self, usage: Usage | None, *, batched: bool = False) -> float | None:
        """In US dollars; None if the price or the usage is unknown."""
        if self.price is None or usage is None:
            return None
        dollars = (usage.tokens_in * self.price[0] + usage.tokens_out * self.price[1]) / 1e6
        return dollars * (BATCH_DISCOUNT if batched else 1)

    def most_cost(self, question: Question, *, batched: bool = False) -> float:
        tokens_in = self.backend.likely_usage(question).tokens_in * (self._underestimate or 1)
        most = self.cost(Usage(tokens_in, self.backend.max_tokens), batched=batched) or 0
        return max(most, self._highest_cost_before) if most and self._underestimate is None else most

    def keep(
        self, key: str, raw: Raw, seconds: float | None, most_cost: float, budgets: Sequence[Budget]
    ) -> Usage | None:
        """Stores and pays for a reply. One that does not state its usage counts as `most_cost`."""
        usage = None
        try:
            usage = self.backend.read(raw).usage
        finally:  # even a reply that cannot be read was paid for
            cost = self.cost(usage, batched=seconds is None)
            cost = most_cost if cost is None else cost
            for budget in budgets:
                budget.pay(cost)
                self._put(budget.store, key, Stored(raw, seconds), cost)
        return usage

    def _put(self, store: Store, key: str, reply: Stored, cost: float) -> None:
        if self.has_replies_from_0_1_0:  # the key is of 0.1.0's pixels, which this store must ask for on its own too
            store.mark_from_0_1_0(self.backend_id)
        store.put(key, self.backend_id, reply, cost)

    @property
    def needs_trial(self) -> bool:
        """Whether the cap still rests on a guess of what a picture costs."""
        return self.is_capped and self._underestimate is None

    def _attempt(self, key: str, question: Question) -> Stored:
        if self.needs_trial:
            with self._first_call:  # one at a time
                if self.needs_trial:
                    return self._send(key, question)
        return self._send(key, question)

    def _send(self, key: str, question: Question) -> Stored:
        most, budgets = self.most_cost(question), self.budgets  # a reply that outlasts its job still goes to its store
        with ExitStack() as held:
            for budget in budgets:
                held.enter_context(budget.holding(most))
            start = time.perf_counter()
            try:
                raw = self.backend.send(question)
            except PassingError as error:
                for budget in budgets if error.maybe_billed else ():
                    budget.pay(most)
                for store in {budget.store for budget in budgets if error.maybe_billed}:
                    store.put_lost_call(most)
                raise
            seconds = time.perf_counter() - start
            usage = self.keep(key, raw, seconds, most, budgets)
            ratio = usage.tokens_in / self.backend.likely_usage(question).tokens_in if usage else 1
            self._underestimate = max(self._underestimate or 1, ratio)
            return Stored(raw, seconds)
