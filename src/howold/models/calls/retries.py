"""The one retry loop, within a rate limit."""

import random
import threading
import time
from collections.abc import Callable
from typing import TypeVar

from howold.errors import StoppedError
from howold.models.backend import CallError, PassingError

Outcome = TypeVar("Outcome")

FIRST_BACKOFF, _LONGEST_BACKOFF = 1.0, 60.0
_LONGEST_OBEYED_WAIT = 600
_LONGEST_STREAK = 10


class Retrier:
    def __init__(self, retries: int, at_once: int, calls_a_minute: float | None) -> None:
        self._retries, self._slots = retries, threading.Semaphore(at_once)
        self._gap = 60 / calls_a_minute if calls_a_minute else 0
        self._next_start = 0.0
        self._streak = 0
        self._lock = threading.Lock()
        self._interrupted = threading.Event()

    def __call__(self, attempt: Callable[[], Outcome]) -> Outcome:
        """Raises CallError when the tries are used up, and StoppedError when that keeps happening."""
        interrupted = self._interrupted
        try:
            with self._slots:
                outcome = self._keep_trying(attempt, interrupted)
        except InterruptedError as error:
            raise CallError("interrupted") from error
        except CallError as error:
            with self._lock:
                self._streak += 1
                if self._streak >= _LONGEST_STREAK:
                    raise StoppedError(f"{self._streak} calls in a row failed, the last with: {error}") from error
            raise
        self._streak = 0
        return outcome

    def interrupt(self) -> None:
        """Ends the waits of the calls under way; later ones are not affected."""
        interrupted, self._interrupted = self._interrupted, threading.Event()
        interrupted.set()

    def _keep_trying(self, attempt: Callable[[], Outcome], interrupted: threading.Event) -> Outcome:
        failures = 0
        while True:
            self._wait_for_turn(interrupted)
            try:
                return attempt()
            except PassingError as error:
                if error.wait and error.wait > _LONGEST_OBEYED_WAIT:
                    raise StoppedError(
                        f"the server asks for a wait of {error.wait / 60:,.0f} minutes: {error}"
                    ) from error
                if (failures := failures + 1) > self._retries:
                    raise
                if error.wait is None:
                    interrupted.wait(
                        min(FIRST_BACKOFF * 2 ** (failures - 1), _LONGEST_BACKOFF) * random.uniform(0.5, 1)
                    )
                else:
                    with self._lock:  # the server means all of our calls
                        self._next_start = max(self._next_start, time.monotonic() + error.wait)

    def _wait_for_turn(self, interrupted: threading.Event) -> None:
        while not interrupted.is_set():
            with self._lock:
                if (wait := self._next_start - (now := time.monotonic())) <= 0:
                    self._next_start = now + self._gap
                    return
            interrupted.wait(wait)
        raise InterruptedError
