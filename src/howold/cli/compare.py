import sys
from pathlib import Path
from typing import Any

import click

from howold.cli.model_options import one_model_options
from howold.cli.options import detector_option
from howold.cli.results import format_option, write_results
from howold.studies.compare import job
from howold.studies.compare.rows import COLUMNS


@click.command(context_settings={"show_default": True})
@click.argument("before", required=False)
@click.argument("after", required=False)
@click.option(
    "--one-person/--study",
    default=None,
    show_default="a study if names match",
    help="Whether two folders show one person, or many people who are paired by file name.",
)
@click.option("--control", nargs=2, metavar="BEFORE AFTER", help="The two folders of a control group.")
@click.option(
    "--table",
    metavar="FILE",
    help="Pair photos by this table's columns: before, after and optionally person and group.",
)
@click.option("--control-group", metavar="NAME", help="Name of the table's control group, unless it is called control.")
@click.option("--by", metavar="COLUMN", help="Compare apparent minus true age between the values of this table column.")
@click.option(
    "--level", metavar="SHARE", show_default="0.9; for a study 0.95", help="Confidence level of the intervals."
)
@click.option("--noise", metavar="YEARS", help="Standard deviation between photos of an unchanged person, if known.")
@click.option("--separate-occasions", is_flag=True, help="Each of one person's photos was taken on a different day.")
@click.option("--cropped", is_flag=True, help="Take each picture's large central face, even if the detector sees none.")
@format_option
@click.option("--chart", type=job.check_chart, metavar="FILE", help="Save a chart as PNG, SVG or PDF.")
@detector_option
@one_model_options
def compare(format_: str, chart: Path | None, **options: Any) -> None:
    """Measure the change in apparent age between two photos, or two folders of them.

    Exits with 1 when a photo could not be read or a result could not be given, and 2 for a wrong call.
    """
    found = job.compare(**options)
    write_results(format_, found.lines(), {"notes": [*found.notes, *found.faults]}, COLUMNS, found.to_records())
    if chart and found.has_results:  # after the results, which a full disk must not cost
        found.save_chart(chart)
    sys.exit(int(found.failed))
