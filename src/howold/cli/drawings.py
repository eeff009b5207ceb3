"""Saving labelled copies without ever replacing a file."""

import os
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from threading import Event

import click

from howold.errors import PictureError
from howold.media import Source
from howold.media.folders import OnSkip, Unreadable, is_folder
from howold.media.new_files import save_new
from howold.pipeline import Result, draw, draw_video
from howold.pipeline.rows import CheckLayout, Layout
from howold.progress import note

_KEPT_FORMATS = {".jpg": "JPEG", ".jpeg": "JPEG", ".png": "PNG"}
_MARKER = ".howold-drawings"  # tells a folder of our copies, among the inputs, from one of originals


class Drawings:
    """Mirrors the inputs' folders under `folder`."""

    def __init__(self, folder: Path, inputs: Sequence[str], layout: Layout) -> None:
        places = [_absolute(path) for path in inputs]
        real = folder.resolve()
        self._nested = [
            p / real.relative_to(p.resolve()) for p in places if is_folder(p) and real.is_relative_to(p.resolve())
        ]
        if self._nested and any(folder.glob("*")) and not (folder / _MARKER).exists():
            raise click.UsageError(f"{folder} holds the originals, or some of them; give --draw a folder of its own")
        try:
            self._root = Path(os.path.commonpath([place if is_folder(place) else place.parent for place in places]))
            folder.mkdir(parents=True, exist_ok=True)
            if self._nested:
                (folder / _MARKER).touch()
        except (OSError, ValueError) as error:
            raise click.UsageError(f"cannot draw into {folder}: {error}") from error
        self._folder, self._layout = folder, layout
        self.failed = False
        self.stop = Event()
        """Set it to abandon the videos that are being drawn."""

    def originals(self, sources: Iterable[Source | Unreadable], on_skip: OnSkip) -> Iterator[Source | Unreadable]:
        """Leaves out what a walk finds in our own folder, so that copies are not judged and drawn again."""
        for source in sources:
            if isinstance(source, str) and any(_absolute(source).is_relative_to(ours) for ours in self._nested):
                on_skip(source, "in the --draw folder")
            else:
                yield source

    def save(self, result: Result) -> Result:
        if result.file and (result.duration is not None or not result.error):
            try:
                self._save(result.file, result)
            except (OSError, PictureError) as error:
                self.failed = True
                if not self.stop.is_set():
                    note(f"Could not draw {result.file}: {error}")
        return result

    def _save(self, file: str, result: Result) -> None:
        target = self._folder / _absolute(file).relative_to(self._root)
        target.parent.mkdir(parents=True, exist_ok=True)
        shown = self._layout.check(result) if isinstance(self._layout, CheckLayout) else result
        if result.duration is None:
            image, target = draw(file, shown), _ending_in(target, *_KEPT_FORMATS)
            kind = _KEPT_FORMATS[target.suffix.lower()]
            save_new(target, lambda copy: image.save(copy, kind, quality=90, compress_level=1))
        else:
            draw_video(file, shown, _ending_in(target, ".mp4"), stop=self.stop)


def _ending_in(path: Path, *suffixes: str) -> Path:
    return path if path.suffix.lower() in suffixes else path.with_name(path.name + suffixes[0])


def _absolute(path: str) -> Path:
    return Path(os.path.abspath(path))  # noqa: PTH100 (resolving links could lead outside the common root)
