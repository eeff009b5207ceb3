"""Which calls to backends lie behind an answer, however deep in a composition they were made."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass

from howold.ages import Answer
from howold.models.backend import Reply


@dataclass(frozen=True)
class Call:
    """One question's reply, and the answer that was read from it."""

    answer: Answer
    reply: Reply | None = None
    rule: str | None = None
    """How the age was read from the reply."""
    seconds: float | None = None
    cost: float | None = None


_calls: ContextVar[list[Call] | None] = ContextVar("calls", default=None)


@contextmanager
def logging_calls() -> Iterator[list[Call]]:
    """Collects the calls that this thread makes within the block."""
    calls: list[Call] = []
    token = _calls.set(calls)
    try:
        yield calls
    finally:
        _calls.reset(token)


def log_call(call: Call) -> None:
    if (calls := _calls.get()) is not None:
        calls.append(call)
