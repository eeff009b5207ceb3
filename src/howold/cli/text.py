"""Keeping users' text as text, wherever it is shown."""

import sys
import unicodedata
from io import TextIOWrapper
from typing import cast

import click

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
    click.echo(printable(text), err=True)


def prepare_stdout(*, for_people: bool) -> None:
    """Programs read UTF-8 whatever the locale; a table follows the terminal."""
    cast(TextIOWrapper, sys.stdout).reconfigure(encoding=None if for_people else "utf-8", errors="backslashreplace")
