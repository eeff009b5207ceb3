"""Setting up the standard streams: results go to standard output, and notes to standard error."""

import logging
import sys
from io import TextIOWrapper
from typing import cast

import click

from howold.progress import logger


class _ToStandardError(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        click.echo(record.getMessage(), err=True)


def print_notes() -> None:
    logger.handlers, logger.propagate = [_ToStandardError()], False
    logger.setLevel(logging.INFO)


def prepare_stdout(*, for_people: bool) -> None:
    """Programs read UTF-8 whatever the locale; a table follows the terminal."""
    cast(TextIOWrapper, sys.stdout).reconfigure(encoding=None if for_people else "utf-8", errors="backslashreplace")
