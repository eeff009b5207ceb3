import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import click

from howold.ages import TARGETS
from howold.cli.model_options import one_model_options
from howold.cli.options import detector_option
from howold.cli.results import format_option, write_results
from howold.errors import PictureError
from howold.media.new_files import check_destination
from howold.progress import warn
from howold.report.tables import TextTable
from howold.studies import explain as study
from howold.studies.explain.explanation import COLUMNS, PICTURE_FORMATS
from howold.studies.explain.regions import GRID, GRIDS

_LISTED = 8


def _output_path(text: str) -> Path:
    return check_destination(text, PICTURE_FORMATS)


@click.command(context_settings={"show_default": True})
@click.argument("picture", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.option(
    "-o",
    "--output",
    type=_output_path,
    metavar="FILE",
    show_default="NAME-explained.png",
    help="Save the heat map here, as PNG or JPEG.",
)
@format_option
@click.option("--face", type=click.IntRange(1), default=1, help="Number of the face to explain; 1 is the largest.")
@click.option("--target", type=click.Choice(TARGETS), default="real", help="Kind of age to explain.")
@click.option("--grid", type=click.IntRange(GRIDS[0], GRIDS[-1]), default=GRID, help="Number of regions on each side.")
@click.option("--cropped", is_flag=True, help="The picture is one face, even if the detector sees none.")
@detector_option
@one_model_options
def explain(picture: Path, output: Path | None, format_: str, **options: Any) -> None:
    """Draw which regions make a face read older or younger, by hiding each in turn.

    Exits with 1 when the picture has no such face or the model gave no age, and 2 for a wrong call.
    """
    try:
        found = study.explain(picture, **options)
    except PictureError as error:
        warn(f"Cannot explain {picture}: {error}")
        sys.exit(1)
    if not found.effects:
        sys.exit(1)
    write_results(format_, _lines(found), {"file": str(picture)} | found.summary(), COLUMNS, found.to_records())
    found.save(output or f"{picture.stem}-explained.png")
    sys.exit(int(None in found.effects.values()))


def _lines(found: study.Explanation) -> Iterator[str]:
    yield found.headline
    rows = [
        [region.name, str(region.row), str(region.column), f"{abs(effect):.1f} {'older' if effect > 0 else 'younger'}"]
        for region, effect in found.ranked[:_LISTED]
        if effect
    ]
    if rows:
        table = TextTable.of_text("", ["region", "row", "column", "years"], rows)
        yield from ("", *table.plain())
