"""A training's words and progress bars, on standard error."""

from collections.abc import Iterable
from typing import TypeVar

from howold.cli.progress import with_progress
from howold.cli.text import note
from howold.training.progress import Reporter

Item = TypeVar("Item")


class TerminalReporter(Reporter):
    def tell(self, text: str) -> None:
        note(text)

    def track(self, items: Iterable[Item], total: int, title: str) -> Iterable[Item]:
        return with_progress(iter(items), lambda: total, title)
