"""The providers' batch APIs: half the price, within a day.

Creating a batch twice bills twice, so the intent is stored first, and one that was never confirmed is looked for.
"""

import json
import time
import uuid
from collections.abc import Callable, Generator, Iterable
from contextlib import closing, suppress
from functools import partial
from typing import TYPE_CHECKING, Any, TypeVar, cast

from howold.errors import StoppedError
from howold.models.backend import Backend, CallError, NotFoundError, Question
from howold.models.calls.budget import Budget
from howold.models.calls.caller import Caller
from howold.models.calls.store import Batch
from howold.progress import note

if TYPE_CHECKING:
    from howold.models.backends.hosted import Hosted

Outcome = TypeVar("Outcome")
Questions = Callable[[], Generator[Question, None, None]]

# Well under both providers' limits, because a batch is held in memory while it is sent.
MOST_REQUESTS, MOST_BYTES = 10_000, 50_000_000
_FIRST_POLL_SECONDS, _LONGEST_POLL_SECONDS = 0.5, 60


class Batches:
    def __init__(self, caller: Caller, questions: Questions) -> None:
        self._caller, self._backend, self._questions = caller, cast("Hosted", caller.backend), questions
        self._budget, self._store = caller.budget, caller.budget.store
        self._sent: set[str] = set()
        self._faults: dict[str, str] = {}

    @staticmethod
    def serves(backend: Backend) -> bool:
        return hasattr(backend, "create_batch")

    def finish(self) -> None:
        """A batch holds back the most that it could cost, so under a cap it can take several rounds."""
        while True:
            held_back = self.submit()
            if not self.collect():
                break
        if held_back:
            raise held_back

    def fault(self, question: Question) -> str:
        """Returns why a question has no reply."""
        return self._faults.get(self._caller.key(question), "it was in no batch")

    def submit(self) -> StoppedError | None:
        """Sends the questions that are not stored or sent yet. Returns the reason if a cap held some back."""
        with closing(self._questions()) as questions:
            return self._submit(questions)

    def _submit(self, questions: Iterable[Question]) -> StoppedError | None:
        self._sent.update(key for batch in self._open() for key in batch.most_costs)
        bodies: dict[str, dict[str, Any]] = {}
        costs: dict[str, float] = {}
        size, cost, held_back = 0, 0.0, None
        for question in questions:
            if (key := self._caller.key(question)) in self._sent or self._caller.stored(key, copy=True):
                continue
            if self._caller.needs_trial:
                with suppress(CallError):
                    self._caller.reply(question)
                    continue
            body, most = self._backend.body(question), self._caller.most_cost(question, batched=True)
            if full := self._full_budget(cost + most):
                held_back = full.exhausted(most)
                break
            if size + (length := len(json.dumps(body))) > MOST_BYTES or len(bodies) == MOST_REQUESTS:
                self._create(bodies, costs)
                bodies, costs, size, cost = {}, {}, 0, 0
            bodies[key], costs[key], size, cost = body, most, size + length, cost + most
            self._sent.add(key)
        self._create(bodies, costs)
        return held_back

    def _full_budget(self, cost: float) -> Budget | None:
        """Only the first budget's store knows of the open batches, but they count against every cap."""
        first = self._budget
        return next((b for b in self._caller.budgets if not b.fits(cost + first.in_batches * (b is not first))), None)

    def collect(self) -> bool:
        """Waits for every open batch and stores its replies. False if there was none."""
        batches = self._open()
        self._sent.update(key for batch in batches for key in batch.most_costs)
        stops = [stop for batch in batches if (stop := self._collect(batch))]
        if stops and not self._backend.adjust_request(stops[0]):
            raise stops[0]
        if stops:
            self._sent.clear()
        return bool(batches)

    def _collect(self, batch: Batch) -> StoppedError | None:
        note(f"Waiting for the batch {batch.id} of {len(batch.most_costs):,}; you can stop, and rerun later.")
        wait = _FIRST_POLL_SECONDS
        try:
            while (errors := self._call(partial(self._fetch, batch))) is None:
                time.sleep(wait)
                wait = min(2 * wait, _LONGEST_POLL_SECONDS)
        except NotFoundError:
            self._close(batch)
            return StoppedError(f"the provider no longer has the batch {batch.id}; the same command asks anew")
        self._close(batch)
        if any(key and key not in batch.most_costs for key in errors):  # we adopted another's, so ours was never made
            self._sent -= batch.most_costs.keys()
            return None
        self._faults |= dict.fromkeys(batch.most_costs, "the batch ended with no reply to it")
        self._faults |= {key: str(error) for key, error in errors.items()}
        self._call(partial(self._backend.forget_batch, batch.id or ""))
        return next((error for error in errors.values() if isinstance(error, StoppedError)), None)

    def _fetch(self, batch: Batch) -> dict[str, Exception] | None:
        """Stores the replies of an ended batch, and gives its errors."""
        if (outcomes := self._backend.batch_outcomes(batch.id or "")) is None:
            return None
        errors: dict[str, Exception] = {}
        for key, outcome in outcomes:
            if isinstance(outcome, Exception):
                errors[key] = outcome
            elif key not in batch.most_costs:
                errors[key] = CallError("not ours")
            elif not self._store.get(key):
                self._caller.keep(key, outcome, None, batch.most_costs[key], self._caller.budgets)
        return errors

    def _open(self) -> list[Batch]:
        for batch in self._store.open_batches(self._caller.backend_id):
            if not (batch.id or self._call(partial(self._adopt, batch))):
                self._close(batch)
        return self._store.open_batches(self._caller.backend_id)

    def _create(self, bodies: dict[str, dict[str, Any]], costs: dict[str, float]) -> None:
        if not bodies:
            return
        batch, tried = Batch(uuid.uuid4().hex, None, time.time(), costs), False
        self._save(batch)

        def attempt() -> None:
            nonlocal tried
            if not (tried and self._adopt(batch)):
                tried = True
                try:
                    with self._backend.translating_errors():
                        batch_id = self._backend.create_batch(bodies, batch.token)
                except StoppedError:
                    self._close(batch)  # it was turned down, so there is nothing to look for
                    raise
                self._save(batch._replace(id=batch_id))

        self._call(attempt)

    def _adopt(self, batch: Batch) -> bool:
        if found := self._backend.find_batch(batch, self._store.batch_ids()):
            self._save(batch._replace(id=found))
        return bool(found)

    def _save(self, batch: Batch) -> None:
        self._store.save_batch(self._caller.backend_id, batch)
        self._budget.recount_batches()

    def _close(self, batch: Batch) -> None:
        self._store.close_batch(batch)
        self._budget.recount_batches()

    def _call(self, request: Callable[[], Outcome]) -> Outcome:
        def attempt() -> Outcome:
            with self._backend.translating_errors():
                return request()

        try:
            return self._caller.retry(attempt)
        except CallError as error:
            raise StoppedError(f"the batch API failed: {error}") from error
