"""The failures that howold explains to its user."""

from collections.abc import Iterator
from contextlib import contextmanager


class HowoldError(Exception):
    """The base class of errors that the user can fix. The message names the cause."""


class PictureError(HowoldError, ValueError):
    """An input cannot be read as a picture."""


class ModelError(HowoldError, ValueError):
    """A model is unknown or damaged, or cannot run on the device that was asked for."""


class DataError(HowoldError, ValueError):
    """A table or data set cannot be read, or it or an argument holds a value that cannot be right."""


class StoppedError(HowoldError):
    """A model can be called no more, because of a bad API key, a used-up quota or the spending cap."""


@contextmanager
def needs_extra(extra: str) -> Iterator[None]:
    """Turns a failed import into an error that says which extra to install."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise HowoldError(
            f"this needs howold's {extra} extra (for {error.name}); add [{extra}] to your install command, "
            f'or in a clone run: pip install ".[{extra}]"'
        ) from error
