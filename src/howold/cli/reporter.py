"""A training's words and progress bars, on standard error."""

from collections.abc import Iterable
from typing import TypeVar

from howold.progress import note, track
from howold.training.progress import Reporter

Item = TypeVar("Item")


class TerminalReporter(Reporter):
    def tell(self, text: str) -> None:
        note(text)

    def track(self, items: Iterable[Item], total: int, title: str) -> Iterable[Item]:
        return track(iter(items), lambda: total, title)
