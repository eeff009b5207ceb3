import json
import sys
from collections.abc import Callable, Iterable, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

import click

from howold.cli.model_options import one_model_options
from howold.cli.options import share
from howold.cli.progress import Skipped, with_progress
from howold.cli.text import prepare_stdout, printable
from howold.errors import needs_extra
from howold.media.new_files import save_new
from howold.models import DEFAULT
from howold.pipeline import Estimator
from howold.pipeline.csv_lines import csv_line
from howold.pipeline.rows import Row
from howold.pipeline.spreadsheet import spreadsheet_path, spreadsheet_text
from howold.studies import compare as study
from howold.studies.compare import rows, words
from howold.studies.compare.noise import check_noise

_PLACE = click.Path(exists=True)


def years(text: str) -> float:  # Click shows this name in the help
    check_noise(number := float(text))
    return number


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


def note(text: str) -> None:
    click.echo(printable(text), err=True)


def write_results(format_: str, lines: Iterable[str], summary: Row, columns: Sequence[str], rows: list[Row]) -> None:
    """`lines` for people, `rows` as CSV, or `summary` with the rows as JSON."""
    prepare_stdout(for_people=format_ == "table")
    if format_ == "json":
        click.echo(json.dumps(summary | {"rows": rows}, indent=2, ensure_ascii=False))
    elif format_ == "csv":
        sys.stdout.write(csv_line(columns))
        sys.stdout.writelines(csv_line(_harmless(column, row[column]) for column in columns) for row in rows)
    else:
        for line in lines:
            click.echo(printable(line))


def _harmless(column: str, cell: object) -> object:
    if not isinstance(cell, str):
        return cell
    return (spreadsheet_path if column == "file" else spreadsheet_text)(cell)


@click.command(context_settings={"show_default": True})
@click.argument("before", required=False, type=_PLACE)
@click.argument("after", required=False, type=_PLACE)
@click.option(
    "--one-person/--study",
    default=None,
    show_default="a study if names match",
    help="Whether two folders show one person, or many who are paired by name.",
)
@click.option("--control", nargs=2, type=_PLACE, metavar="BEFORE AFTER", help="The folders of a control group.")
@click.option(
    "--table",
    type=click.Path(exists=True, dir_okay=False),
    help="Pair photos by this table's columns: before, after and optionally person and group.",
)
@click.option("--control-group", metavar="NAME", help="The table's control group, unless it is called control.")
@click.option("--by", metavar="COLUMN", help="Give apparent minus true age by this column of the table.")
@click.option(
    "--level", type=share(below=1), show_default="0.9; for a study 0.95", help="The chance that an interval holds."
)
@click.option("--noise", type=years, help="The standard deviation between photos of an unchanged person, if known.")
@click.option("--separate-occasions", is_flag=True, help="Each of one person's photos is from another day and light.")
@click.option("--cropped", is_flag=True, help="Take each picture's large central face, even if the detector sees none.")
@click.option("--format", "format_", type=click.Choice(["table", "json", "csv"]), default="table")
@click.option("--chart", type=picture_path(".png", ".svg", ".pdf"), help="Save a chart as PNG, SVG or PDF.")
@one_model_options
def compare(
    before: str | None,
    after: str | None,
    one_person: bool | None,
    control: tuple[str, str] | None,
    table: str | None,
    control_group: str | None,
    by: str | None,
    level: float | None,
    noise: float | None,
    separate_occasions: bool,
    format_: str,
    chart: Path | None,
    **options: Any,
) -> None:
    """Measure the change in apparent age between two photos, or two folders of them.

    Exits with 1 when a photo could not be read or a result could not be given, and 2 for a wrong call.
    """
    skipped = Skipped()
    sides = (before, after) if before and after else None
    if table:
        if control or one_person is not None:
            raise click.UsageError("a --table itself says who is who, and in which group")
        if before and not (sides and all(Path(side).is_dir() for side in sides)):
            raise click.UsageError("with --table, give the two folders that hold its photos, or none")
        design = study.from_table(table, sides, by=by, control=control_group, on_skip=skipped.add)
    elif not sides:
        raise click.UsageError("give BEFORE and AFTER, each a photo or a folder, or a --table")
    elif by or control_group:
        raise click.UsageError("--by and --control-group need a --table")
    else:
        design = study.from_paths(*sides, one_person=one_person, control=control, on_skip=skipped.add)
    if separate_occasions and len(design.subjects) > 1:
        raise click.UsageError("--separate-occasions is for one person, and this is a study; see --one-person")
    if chart:
        with needs_extra("bench"):
            from howold.studies.compare.chart import chart as draw_chart

    estimator = Estimator(**options)
    with closing(with_progress(estimator.stream(design.photos), total=lambda: len(design.photos))) as results:
        found = study.compare(design, results, level=level, noise=noise, separate_occasions=separate_occasions)
    if found.is_one_person and found.changes and noise is None and options["model"] != DEFAULT:
        found.notes.append(
            f"The noise of {options['model']} may be larger, so the interval may be too narrow; see --noise."
        )

    notes = [*found.notes, *found.faults]
    write_results(format_, words.lines(found), {"notes": notes}, rows.COLUMNS, rows.rows(found))
    skipped.report()
    for text in (*(f"Left out {photo.file}: {photo.message}" for photo in found.left_out), *notes):
        note(text)
    if chart and (found.changes or found.gaps):
        save_picture(draw_chart(found, chart.suffix[1:].lower()), chart)
    sys.exit(int(found.failed))
