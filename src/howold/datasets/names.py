"""Matching the names of pictures, which differ between machines in letter case, Unicode form, slashes and root."""

import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Sequence

from howold.media.formats import SUFFIXES

MEMBER_SEPARATOR = "::"
"""Stands between an archive and a file in it, as in `shard.tar::0001.jpg`."""


def fold(name: str) -> str:
    """Returns a form that is the same whatever the letter case, and however accents are stored."""
    return unicodedata.normalize("NFD", unicodedata.normalize("NFD", name).casefold())


def split_path(name: str) -> list[str]:
    return [part for part in re.split(r"[/\\]|::", name) if part not in ("", ".")]


def is_absolute(name: str) -> bool:
    """Returns whether the path is absolute on any system."""
    return re.match(r"[/\\]|[A-Za-z]:[/\\]|file:/", name) is not None


def common_folders(names: Iterable[str]) -> Sequence[str]:
    """Returns the folders that all of the paths begin with."""
    return os.path.commonprefix([split_path(fold(name))[:-1] for name in names])  # noqa: RUF071 (of lists)


class NameMatcher:
    """Finds the name that means the same picture as another, with or without its suffix.

    Two names match when one ends in the whole of the other, so val/1.jpg is never train/1.jpg.
    """

    def __init__(self, names: Sequence[str]) -> None:
        self._names = names
        self._whole: dict[tuple[str, ...], list[int]] = defaultdict(list)
        self._endings: dict[tuple[str, ...], list[int]] = defaultdict(list)
        for index, name in enumerate(names):
            parts = _comparable(name)
            self._whole[parts].append(index)
            for start in range(1, len(parts)):
                self._endings[parts[start:]].append(index)

    def find(self, name: str) -> list[int]:
        """Returns the indices of the best matches. More than one means that `name` is ambiguous."""
        parts = _comparable(name)
        longest_first = (self._whole.get(parts[start:]) for start in range(len(parts)))
        found = self._whole.get(parts) or self._endings.get(parts) or next(filter(None, longest_first), [])
        if len(found) < 2:
            return found
        spelling = split_path(name)[::-1]
        exact = (i for i in found if all(map(str.__eq__, spelling, split_path(self._names[i])[::-1])))
        return [index for index in found if self._names[index] == name] or list(exact) or found


def _comparable(name: str) -> tuple[str, ...]:
    name = fold(name).removesuffix("_face.jpg")  # APPA-REAL's crops
    return tuple(
        part for part in split_path(name.rpartition(".")[0] if name.endswith(SUFFIXES) else name) if part != ".."
    )
