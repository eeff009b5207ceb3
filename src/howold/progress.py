"""What a job says while it runs: notes go to the `howold` logger, and progress bars to a terminal or a notebook."""

import logging
import os
import sys
import time
import unicodedata
from collections.abc import Callable, Generator, Iterable, Iterator
from typing import TypeVar

Item = TypeVar("Item")

logger = logging.getLogger("howold")

_QUIET_SECONDS = 1.0
_REORDERING = frozenset("\u202a\u202b\u202c\u202d\u202e\u2066\u2067\u2068\u2069")


def printable(text: str) -> str:
    """Spells out the characters that a terminal would obey or could not show."""
    if text.isprintable():
        return text
    return "".join(
        ascii(char)[1:-1] if unicodedata.category(char) in ("Cc", "Cs") or char in _REORDERING else char
        for char in text
    )


def note(text: str) -> None:
    """Reports what the job is doing. The command prints it; a program sees it only if it turns on logging."""
    logger.info(printable(text))


def warn(text: str) -> None:
    """Reports what changes the meaning of a result, such as pictures that were left out. It is shown by default."""
    logger.warning(printable(text))


def track(items: Iterable[Item], total: int | Callable[[], int] | None, title: str = "") -> Generator[Item, None, None]:
    """Passes `items` on, with a progress bar once the job proves long. Short jobs never import Rich.

    A `total` that is costly to count can be given as a function, which is called only if the bar is shown.
    """
    start, items = time.monotonic(), iter(items)
    for done, item in enumerate(items, start=1):
        yield item
        is_long = time.monotonic() - start > _QUIET_SECONDS
        if is_long and not logger.disabled and (os.isatty(2) or "ipykernel" in sys.modules):
            yield from _with_bar(items, done, total() if callable(total) else total, title)


def _with_bar(items: Iterator[Item], done: int, total: int | None, title: str) -> Iterator[Item]:
    from rich.console import Console
    from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeRemainingColumn

    columns = (title, BarColumn(), MofNCompleteColumn(), TimeRemainingColumn())
    console = Console(stderr=True, soft_wrap=True, markup=False, emoji=False, highlight=False)
    # Rows bound for the same terminal go through the bar, which prints them above itself.
    with Progress(*columns, console=console, transient=True, redirect_stdout=os.isatty(1)) as bar:
        task = bar.add_task("", total=total, completed=done)
        for item in items:
            yield item
            bar.advance(task)
