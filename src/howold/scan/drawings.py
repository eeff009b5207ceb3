"""Saving labelled copies without ever replacing a file."""

import os
import re
from collections.abc import Iterable
from pathlib import Path
from threading import Event

from howold.errors import HowoldError, PictureError
from howold.media.folders import is_folder
from howold.media.inputs import Input
from howold.media.members import Member
from howold.media.new_files import save_new
from howold.pipeline import Check, Result, draw, draw_video
from howold.progress import warn

_KEPT_FORMATS = {".jpg": "JPEG", ".jpeg": "JPEG", ".png": "PNG"}
_MARKER = ".howold-drawings"  # tells a folder of our copies, among the inputs, from one of originals


class Drawings:
    """Mirrors the folders and archives of the inputs under `folder`. `paths` are those that the user named."""

    def __init__(self, folder: Path, paths: Iterable[str]) -> None:
        real, root = folder.resolve(), None
        self._nested: list[Path] = []
        try:
            for path in map(_absolute, paths):
                if is_folder(path) and real.is_relative_to(path.resolve()):
                    self._nested.append(path / real.relative_to(path.resolve()))
                parent = path if is_folder(path) else path.parent
                root = Path(os.path.commonpath([root or parent, parent]))
            if self._nested and any(folder.glob("*")) and not (folder / _MARKER).exists():
                raise HowoldError(f"{folder} holds the originals, or some of them; give --draw a folder of its own")
            folder.mkdir(parents=True, exist_ok=True)
            if self._nested:
                (folder / _MARKER).touch()
        except (OSError, ValueError) as error:
            raise HowoldError(f"cannot draw into {folder}: {error}") from error
        self._folder, self._root = folder, root or Path.cwd()

    def holds(self, path: str) -> bool:
        """Returns whether a path that a walk found is one of our copies, which must not be judged and drawn again."""
        return any(_absolute(path).is_relative_to(ours) for ours in self._nested)

    def save(self, item: Input, result: Result, shown: Result | Check, stop: Event) -> bool:
        """Returns False, with a warning, if the copy could not be saved. Setting `stop` abandons a video."""
        if result.error and result.duration is None:
            return True
        try:
            target = self._folder.joinpath(*self._place(item))
            target.parent.mkdir(parents=True, exist_ok=True)
            if result.duration is None:
                image, target = draw(item.source, shown), _ending_in(target, *_KEPT_FORMATS)
                kind = _KEPT_FORMATS[target.suffix.lower()]
                save_new(target, lambda copy: image.save(copy, kind, quality=90, compress_level=1))
            else:
                draw_video(item.source, shown, _ending_in(target, ".mp4"), stop=stop)
        except (OSError, PictureError) as error:
            if not stop.is_set():
                warn(f"Could not draw {result.file}: {error}")
            return False
        return True

    def _place(self, item: Input) -> list[str]:
        if isinstance(item.source, Member):
            return self._mirrored(item.source.archive) + _safe_parts(item.source.name)
        return self._mirrored(item.path) if item.path else _safe_parts(str("" if item.key is None else item.key))

    def _mirrored(self, file: str) -> list[str]:
        path = _absolute(file)
        return list(path.relative_to(self._root if path.is_relative_to(self._root) else path.anchor).parts)


def _safe_parts(name: str) -> list[str]:
    """A member's name or a key is anyone's text, and must not lead out of the folder."""
    return [re.sub(r"[\0:]", "_", part) for part in re.split(r"[/\\]", name) if part.strip(". ")] or ["picture"]


def _ending_in(path: Path, *suffixes: str) -> Path:
    return path if path.suffix.lower() in suffixes else path.with_name(path.name + suffixes[0])


def _absolute(path: str) -> Path:
    return Path(os.path.abspath(path))  # noqa: PTH100 (resolving links could lead outside the common root)
