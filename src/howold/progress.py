"""What a job says while it runs: notes go to the `howold` logger, and progress bars to a terminal or a notebook."""

import logging
import os
import sys
import time
import unicodedata
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import redirect_stderr, redirect_stdout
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
    """Passes `items` on, with a progress bar once the job proves long. Short jobs never import tqdm.

    A `total` that is costly to count can be given as a function, which is called only if the bar is shown.
    """
    start, items = time.monotonic(), iter(items)
    for done, item in enumerate(items, start=1):
        yield item
        is_long = time.monotonic() - start > _QUIET_SECONDS
        if is_long and not logger.disabled and (os.isatty(2) or "ipykernel" in sys.modules):
            yield from _with_bar(items, done, total() if callable(total) else total, title)


def _with_bar(items: Iterator[Item], done: int, total: int | None, title: str) -> Iterator[Item]:
    from tqdm.auto import tqdm
    from tqdm.contrib import DummyTqdmFile

    # Lines bound for the same terminal go through the bar, which prints them above itself.
    bar = tqdm(items, title, total, initial=done, unit="", leave=False, file=sys.stderr)
    stdout, stderr = (DummyTqdmFile(stream) if stream.isatty() else stream for stream in (sys.stdout, sys.stderr))
    with bar, redirect_stdout(stdout), redirect_stderr(stderr):
        yield from bar
