"""Saving a file that replaces no other, and appears only when it is whole."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import BinaryIO


def save_new(path: Path, write: Callable[[BinaryIO], object]) -> Path:
    """At `path` or, if that is taken, at name-2, name-3 and so on. Returns which."""
    draft = path.with_name(f"._howold-{os.urandom(8).hex()}")  # litter to a folder's walk, should a kill leave it
    try:
        with draft.open("xb") as file:
            write(file)
        return draft.replace(_reserve_near(path))
    finally:
        draft.unlink(missing_ok=True)


def _reserve_near(path: Path) -> Path:
    candidate, number = path, 1
    while True:
        try:
            candidate.touch(exist_ok=False)
        except FileExistsError:
            number += 1
            candidate = path.with_stem(f"{path.stem}-{number}")
        else:
            return candidate
