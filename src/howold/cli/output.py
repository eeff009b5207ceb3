"""Writing rows as they come, so that an interrupted job leaves a valid file and the earlier one stays whole."""

import os
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple, TextIO

import click

from howold.cli.styles import Style, Styles
from howold.cli.text import prepare_stdout
from howold.files import Draft, check_replaceable, has_content, is_stream, naming
from howold.media.formats import SUFFIXES, VIDEO_SUFFIXES
from howold.pipeline.rows import Row
from howold.progress import note, printable

FORMATS = Styles._fields
_SUFFIX_FORMATS = {".txt": "table", ".csv": "csv", ".json": "json", ".jsonl": "jsonl", ".ndjson": "jsonl"}

Write = Callable[[Iterable[Row]], None]


def choose_format(asked: str | None, output: Path | None) -> str:
    if asked == "parquet":
        raise click.UsageError(f"parquet is written only with --ray; use {', '.join(FORMATS)}")
    if output is None:
        return asked or "table"
    suffix = output.suffix.lower()
    if suffix in SUFFIXES + VIDEO_SUFFIXES:  # as after `-o *.jpg`
        raise click.UsageError(f"will not write results over {output}; for labelled pictures use --draw")
    if not asked and suffix not in _SUFFIX_FORMATS:
        raise click.UsageError(f"cannot tell a format from {output}; use {', '.join(_SUFFIX_FORMATS)} or add --format")
    return asked or _SUFFIX_FORMATS[suffix]


@contextmanager
def open_output(path: Path | None, format_: str, styles: Styles) -> Iterator[Write]:
    """Gives a function that writes rows, to `path` or to standard output."""
    style: Style = getattr(styles, format_)
    if path is None:
        prepare_stdout(for_people=format_ == "table")
        with _styled(style, _emit) as write:
            yield write
    elif is_stream(path):
        with naming(path), _append_to(path) as stream, _styled(style, lambda text: _emit(text, stream)) as write:
            yield write
    else:
        with _drafted(path, styles) as emit, _styled(style, emit) as write:
            yield write


@contextmanager
def _styled(style: Style, emit: Callable[[str], None]) -> Iterator[Write]:
    separator = ""

    def write(rows: Iterable[Row]) -> None:
        nonlocal separator
        for row in rows:
            text, separator = separator + style.line(row), style.separator
            emit(text)

    emit(style.opening)
    try:
        yield write
    finally:
        emit(style.closing)


def _emit(text: str, stream: TextIO | None = None) -> None:
    stream = stream or sys.stdout  # looked up anew, because the progress bar stands in for it
    stream.write(text)
    stream.flush()


def _append_to(path: Path) -> TextIO:
    return path.open("a", encoding="utf-8", errors="backslashreplace", newline="")


@contextmanager
def _drafted(path: Path, styles: Styles) -> Iterator[Callable[[str], None]]:
    """The rows go to NAME.partial.SUFFIX, and stay there unless they can take the place of `path` with no loss."""
    try:
        kind = "this command's output, or has been added to"
        check_replaceable(path, lambda path: _read_inputs(path, styles) is not None, kind)
        draft, whole_bytes = Draft(path, keep_suffix=True), 0
    except OSError as error:
        raise click.UsageError(f"cannot write {path}: {error.strerror}") from error

    def emit(text: str) -> None:
        nonlocal whole_bytes
        _emit(text, file)
        whole_bytes = file.tell()

    try:
        with naming(path), _append_to(draft.path) as file:
            yield emit
    except BaseException as error:
        if isinstance(error, OSError):
            os.truncate(draft.path, whole_bytes)  # a full disk cuts a row short
        if not any(_read_inputs(draft.path, styles) or ()):
            draft.discard()
        elif path.exists() or isinstance(error, OSError):
            note(f"The rows so far are in {draft.path}{f'; {path} is unchanged' * path.exists()}.")
        else:
            draft.commit()
        raise
    if reason := "it was changed while this job ran" if draft.overtaken else _loss(path, draft.path, styles):
        raise click.ClickException(printable(f"{path} is kept, because {reason}. The new rows are in {draft.path}."))
    draft.commit()


class _Inputs(NamedTuple):
    """The files that an output names. A video that was read in part is in both sets."""

    judged: set[str]
    failed: set[str]


def _read_inputs(path: Path, styles: Styles) -> _Inputs | None:
    """None if the command did not write this file, in any of its formats."""
    for style in styles:
        with suppress(ValueError), path.open(encoding="utf-8-sig", newline="") as file:
            inputs = _Inputs(set(), set())
            for row in style.read(file):
                (inputs.failed if style.columns.failed(row) else inputs.judged).add(str(row.get("file")))
            return inputs
    return None


def _loss(earlier: Path, draft: Path, styles: Styles) -> str | None:
    """Why the draft must not replace the earlier output. An input that failed both times is no reason."""
    if not has_content(earlier) or not (new := _read_inputs(draft, styles)) or not new.failed:
        return None
    if not (old := _read_inputs(earlier, styles)):
        return None
    suspects = new.failed - old.failed if new.judged else new.failed
    if suspects and (lost := old.judged - (new.judged - suspects)):
        count = f"{len(lost):,} input{'s' * (len(lost) > 1)}"
        return f"{min(suspects)} could not be read or judged, and the results for {count} would be lost"
    return None
