"""Writing a file whole or not at all."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from howold.errors import HowoldError


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Gives a path to write to, which takes the place of `path` only if all goes well."""
    partial = path.with_name(f"{path.name}.partial")
    try:
        yield partial
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def check_writable(path: Path, suffix: str) -> None:
    """Before long work, and so that a slip cannot replace the labels or a photo."""
    if path.suffix.lower() != suffix or path.is_dir():
        raise HowoldError(f"this model's file must be named NAME{suffix}, not {path}")
    path.parent.mkdir(parents=True, exist_ok=True)
    if not os.access(path.parent, os.W_OK):
        raise HowoldError(f"cannot write to {path.parent}")
