import sys
from contextlib import closing
from pathlib import Path
from typing import Any

import click

from howold.cli.model_options import one_model_options
from howold.cli.options import share
from howold.cli.progress import Skipped
from howold.cli.results import picture_path, save_picture, write_results
from howold.errors import needs_extra
from howold.pipeline import Estimator
from howold.progress import note, track
from howold.studies import compare as study
from howold.studies.compare import rows, words
from howold.studies.compare.noise import check_noise

_PLACE = click.Path(exists=True)


def years(text: str) -> float:  # Click shows this name in the help
    check_noise(number := float(text))
    return number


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
    with closing(track(estimator.stream(design.photos), total=lambda: len(design.photos))) as results:
        found = study.compare(design, results, level=level, noise=noise, separate_occasions=separate_occasions)

    notes = [*found.notes, *found.faults]
    write_results(format_, words.lines(found), {"notes": notes}, rows.COLUMNS, rows.rows(found))
    skipped.report()
    for text in (*(f"Left out {photo.file}: {photo.message}" for photo in found.left_out), *notes):
        note(text)
    if chart and (found.changes or found.gaps):
        save_picture(draw_chart(found, chart.suffix[1:].lower()), chart)
    sys.exit(int(found.failed))
