"""Saving a file that replaces no other, and appears only when it is whole."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import BinaryIO

from howold.files import naming, reserve_near


def save_new(path: Path, write: Callable[[BinaryIO], object]) -> Path:
    """At `path` or, if that is taken, at name-2, name-3 and so on. Returns which."""
    draft = path.with_name(f"._howold-{os.urandom(8).hex()}")  # litter to a folder's walk, should a kill leave it
    try:
        with naming(path), draft.open("xb") as file:
            write(file)
        return draft.replace(reserve_near(path))
    finally:
        draft.unlink(missing_ok=True)
