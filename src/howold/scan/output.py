"""Writing rows as they come, so that an interrupted job leaves a valid file and the earlier one stays whole."""

import os
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, TYPE_CHECKING

from howold.errors import HowoldError, StoppedError
from howold.files import Draft, check_replaceable, has_content, is_stream, naming
from howold.media.formats import SUFFIXES, VIDEO_SUFFIXES
from howold.pipeline.rows import Row
from howold.progress import warn
from howold.scan.formats import Format, TextFormat, Write

if TYPE_CHECKING:
    from howold.scan.journal import Journal

FORMATS = ("table", "csv", "json", "jsonl", "parquet")
_SUFFIX_FORMATS = {".txt": "table", ".ndjson": "jsonl"} | {f".{name}": name for name in FORMATS[1:]}


def choose_format(asked: str | None, output: Path | None) -> str:
    """Returns the format that was asked for, or else the one that the output's suffix names."""
    if asked not in (None, *FORMATS):
        raise HowoldError(f"format must be one of {', '.join(FORMATS)}, not {asked!r}")
    if output is None:
        if asked == "parquet":
            raise HowoldError("Parquet needs a file; add -o NAME.parquet")
        return asked or "table"
    suffix = output.suffix.lower()
    if suffix in SUFFIXES + VIDEO_SUFFIXES:  # as after `-o *.jpg`
        raise HowoldError(f"will not write results over {output}; for labelled pictures use --draw")
    if not asked and suffix not in _SUFFIX_FORMATS:
        raise HowoldError(f"cannot tell a format from {output}; use {', '.join(_SUFFIX_FORMATS)} or add --format")
    return asked or _SUFFIX_FORMATS[suffix]


@contextmanager
def open_output(path: Path | None, name: str, formats: dict[str, Format], journal: "Journal | None") -> Iterator[Write]:
    """Gives a function that writes rows in the format `name`, to `path` or to standard output."""
    format = formats[name]
    if path is None:
        assert isinstance(format, TextFormat)
        with format.text_writer(_print) as write:
            yield write
    elif journal is None or is_stream(path):
        with naming(path), path.open("ab") as stream, format.writer(stream) as write:
            yield write
    else:
        with _drafted(path, formats.values(), journal) as file, format.writer(file) as write:
            yield write


def read_output(path: Path, format: Format) -> Iterator[Row]:
    with path.open("rb") as file:
        yield from format.read(file)


def _print(text: str) -> None:
    sys.stdout.write(text)  # looked up each time, because the progress bar stands in for it
    sys.stdout.flush()


@contextmanager
def _drafted(path: Path, formats: Iterable[Format], journal: "Journal") -> Iterator[IO[bytes]]:
    """The rows go to NAME.partial.SUFFIX, and stay there unless they can take the place of `path` with no loss."""
    try:
        kind = "this command's output, or has been added to"
        check_replaceable(path, lambda path: _format_of(path, formats) is not None, kind)
        draft = Draft(path, keep_suffix=True)
    except OSError as error:
        raise HowoldError(f"cannot write {path}: {error.strerror}") from error
    journal.remember_draft(draft.path)
    try:
        with naming(path), draft.path.open("ab") as file:
            yield file
    except BaseException as error:
        if isinstance(error, OSError):
            _drop_unfinished_line(draft.path)
        if not (format := _format_of(draft.path, formats)) or not any(read_output(draft.path, format)):
            draft.discard()
        elif path.exists() or isinstance(error, OSError):
            warn(f"The rows so far are in {draft.path}{f'; {path} is unchanged' * path.exists()}.")
        else:
            draft.commit()
        if not draft.path.exists():
            journal.forget_draft(draft.path)
        raise
    journal.forget_draft(draft.path)
    if reason := "it was changed while this job ran" if draft.overtaken else _loss(path, draft.path, formats):
        raise StoppedError(f"{path} is kept, because {reason}. The new rows are in {draft.path}.")
    draft.commit()
    journal.remove_drafts()


def _drop_unfinished_line(path: Path) -> None:
    """A full disk cuts a row short."""
    with path.open("rb") as file:
        start = file.seek(max(path.stat().st_size - 2**20, 0))
        os.truncate(path, start + file.read().rfind(b"\n") + 1)


def _format_of(path: Path, formats: Iterable[Format]) -> Format | None:
    """Returns None if the command did not write this file, in any of its formats."""
    for format in formats:
        with suppress(ValueError):
            for _ in read_output(path, format):
                pass
            return format
    return None


def _files(path: Path, format: Format, *, failed: bool) -> Iterator[str]:
    """Yields the inputs that failed, or those that did not. A video that was read in part is among both."""
    return (str(row.get("file")) for row in read_output(path, format) if format.columns.failed(row) == failed)


def _loss(earlier: Path, draft: Path, formats: Iterable[Format]) -> str | None:
    """Returns why the draft must not replace the earlier output. An input that failed both times is no reason."""
    if not has_content(earlier) or not (new := _format_of(draft, formats)):
        return None
    if not (suspects := set(_files(draft, new, failed=True))) or not (old := _format_of(earlier, formats)):
        return None
    if any(_files(draft, new, failed=False)):
        suspects -= set(_files(earlier, old, failed=True))
    if not suspects:
        return None
    if lost := set(_files(earlier, old, failed=False)) - (set(_files(draft, new, failed=False)) - suspects):
        count = f"{len(lost):,} input{'s' * (len(lost) > 1)}"
        return f"{min(suspects)} could not be read or judged, and the results for {count} would be lost"
    return None
