"""Saving a file that replaces no other, and appears only when it is whole."""

import os
from collections.abc import Callable, Collection
from pathlib import Path
from typing import BinaryIO

from howold.errors import DataError
from howold.files import naming, reserve_near


def check_destination(path: str | os.PathLike[str], suffixes: Collection[str]) -> Path:
    """Returns the path if it has one of those suffixes and its folder exists. Call it before any work or spending."""
    path = Path(path)
    if path.suffix.lower() not in suffixes:
        raise DataError(f"{path} must end in {', '.join(suffixes)}")
    if not path.parent.is_dir():
        raise DataError(f"there is no folder {path.parent}")
    return path


def save_new(path: Path, write: Callable[[BinaryIO], object]) -> Path:
    """Saves at `path` or, if that is taken, at name-2, name-3 and so on. Returns the path that it took."""
    draft = path.with_name(f"._howold-{os.urandom(8).hex()}")  # litter to a folder's walk, should a kill leave it
    try:
        with naming(path), draft.open("xb") as file:
            write(file)
        return draft.replace(reserve_near(path))
    finally:
        draft.unlink(missing_ok=True)
