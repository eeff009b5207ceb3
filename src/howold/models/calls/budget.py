"""A store of replies with a spending cap."""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from howold.errors import StoppedError
from howold.models.calls.store import Store


class Budget:
    """The cap covers all that the store holds, so that starting a run again cannot spend it again."""

    def __init__(self, store: Store | str | os.PathLike[str] | None, cap: float | None) -> None:
        self.store, self.cap = store if isinstance(store, Store) else Store(store), cap
        self.spent = self.store.spent()
        self._held: list[float] = []
        self.in_batches = 0.0
        self._changed, self._closed = threading.Condition(), False
        self.recount_batches()

    def fits(self, most: float) -> bool:
        return self.cap is None or self.spent + sum(self._held) + self.in_batches + most <= self.cap

    @contextmanager
    def holding(self, most: float) -> Iterator[None]:
        """Sets aside the most that a call can cost while it runs, so that calls at once cannot pass the cap."""
        with self._changed:
            self._changed.wait_for(lambda: not most or self.fits(most) or not self._held)
            if self._closed:
                raise StoppedError("the job has ended")
            if most and not self.fits(most):
                raise self.exhausted(most)
            self._held.append(most)
        try:
            yield
        finally:
            with self._changed:
                self._held.remove(most)
                self._changed.notify_all()
                if self._closed:
                    self.close()

    def close(self) -> None:
        """Closes the store once the calls under way have ended, so that even a second Ctrl-C loses no reply."""
        with self._changed:
            self._closed = True
            if not self._held:
                self.store.close()

    def pay(self, cost: float) -> None:
        with self._changed:
            self.spent += cost

    def recount_batches(self) -> None:
        self.in_batches = sum(sum(batch.most_costs.values()) for batch in self.store.open_batches())

    def exhausted(self, most: float) -> StoppedError:
        return StoppedError(
            f"the spending cap of ${self.cap:g} is reached: ${self.spent + self.in_batches:.4f} is spent, "
            f"and the next call could cost ${most:.4f}; raise --max-cost or lower --max-tokens"
        )
