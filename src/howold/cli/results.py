"""Printing the results of `compare` and `explain`."""

import json
import sys
from collections.abc import Iterable, Sequence

import click

from howold.cli.text import prepare_stdout
from howold.pipeline.csv_lines import csv_line, csv_row
from howold.pipeline.rows import Row
from howold.progress import printable

format_option = click.option(
    "--format", "format_", type=click.Choice(["table", "json", "csv"]), default="table", help="Output format."
)


def write_results(format_: str, lines: Iterable[str], summary: Row, columns: Sequence[str], rows: list[Row]) -> None:
    """Prints `lines` for people, `rows` as CSV, or `summary` with the rows as JSON."""
    prepare_stdout(for_people=format_ == "table")
    if format_ == "json":
        click.echo(json.dumps(summary | {"rows": rows}, indent=2, ensure_ascii=False))
    elif format_ == "csv":
        sys.stdout.write(csv_line(columns))
        for row in rows:
            sys.stdout.write(csv_row({name: row[name] for name in columns}))
    else:
        for line in lines:
            click.echo(printable(line))
