"""Writing a study's results and its picture, for `compare` and `explain`."""

import json
import sys
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

import click

from howold.cli.text import prepare_stdout
from howold.media.new_files import save_new
from howold.pipeline.csv_lines import csv_line, escape_cell
from howold.pipeline.rows import Row
from howold.progress import note, printable


def picture_path(*suffixes: str) -> Callable[[str], Path]:
    """Where a picture is to go, checked before any work or spending."""

    def file(text: str) -> Path:
        path = Path(text)
        if path.suffix.lower() not in suffixes:
            raise ValueError(f"{printable(text)} must end in {', '.join(suffixes)}")
        if not path.parent.is_dir():
            raise ValueError(f"there is no folder {printable(str(path.parent))}")
        return path

    return file


def save_picture(content: bytes, path: Path) -> None:
    note(f"Wrote {save_new(path, lambda file: file.write(content))}")


def write_results(format_: str, lines: Iterable[str], summary: Row, columns: Sequence[str], rows: list[Row]) -> None:
    """`lines` for people, `rows` as CSV, or `summary` with the rows as JSON."""
    prepare_stdout(for_people=format_ == "table")
    if format_ == "json":
        click.echo(json.dumps(summary | {"rows": rows}, indent=2, ensure_ascii=False))
    elif format_ == "csv":
        sys.stdout.write(csv_line(columns))
        for row in rows:
            sys.stdout.write(csv_line(escape_cell(row[name], is_path=name == "file") for name in columns))
    else:
        for line in lines:
            click.echo(printable(line))
