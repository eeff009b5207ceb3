import sys
from collections.abc import Iterator
from io import BytesIO
from pathlib import Path
from typing import Any

import click

from howold.cli.model_options import one_model_options
from howold.cli.results import picture_path, save_picture, write_results
from howold.errors import PictureError
from howold.models import load_model
from howold.pipeline.rows import Row, rounded
from howold.progress import note, track
from howold.report.tables import TextTable
from howold.studies import explain as study
from howold.studies.explain.drawing import headline
from howold.studies.explain.explanation import Target, count_calls
from howold.studies.explain.regions import GRID, GRIDS

_PICTURE_FORMATS = {".png": "PNG", ".jpg": "JPEG", ".jpeg": "JPEG"}
_COLUMNS = ("row", "column", "region", "effect")
_LISTED = 8


@click.command(context_settings={"show_default": True})
@click.argument("picture", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.option(
    "-o",
    "--output",
    type=picture_path(*_PICTURE_FORMATS),
    show_default="NAME-explained.png",
    help="Save the heat map here, as PNG or JPEG.",
)
@click.option("--format", "format_", type=click.Choice(["table", "json", "csv"]), default="table")
@click.option("--face", type=click.IntRange(1), default=1, help="Which face; 1 is the largest.")
@click.option("--target", type=click.Choice(["real", "apparent"]), default="real", help="Which age to explain.")
@click.option("--grid", type=click.IntRange(GRIDS[0], GRIDS[-1]), default=GRID, help="Regions along each side.")
@click.option("--cropped", is_flag=True, help="The picture is one face, even if the detector sees none.")
@one_model_options
def explain(
    picture: Path,
    output: Path | None,
    format_: str,
    face: int,
    target: Target,
    grid: int,
    cropped: bool,
    model: str,
    **settings: Any,
) -> None:
    """Draw which regions make a face read older or younger, by hiding each in turn.

    Exits with 1 when the picture has no such face or the model gave no age, and 2 for a wrong call.
    """
    loaded = load_model(model, **settings)
    if loaded.is_paid:
        note(f"This makes up to {count_calls(grid)} calls to {model}; a smaller --grid makes fewer.")
    try:
        found = study.explain(
            picture,
            loaded,
            face=face,
            target=target,
            grid=grid,
            cropped=cropped,
            watch=lambda answers: track(answers, total=lambda: grid**2),
        )
    except PictureError as error:
        note(f"Cannot explain {picture}: {error}")
        sys.exit(1)
    if not found.effects:
        note(f"Cannot explain {picture}: the model gave no age ({found.face.answer.message or found.face.status})")
        sys.exit(1)

    rows = [
        dict(zip(_COLUMNS, (r.row, r.column, r.name, rounded(e, 2)), strict=True)) for r, e in found.effects.items()
    ]
    write_results(format_, _lines(found), {"file": str(picture)} | _summary(found), _COLUMNS, rows)
    for text in found.notes:
        note(text)
    output = output or Path(f"{picture.stem}-explained.png")
    study.draw_explanation(found).save(content := BytesIO(), _PICTURE_FORMATS[output.suffix.lower()], quality=92)
    save_picture(content.getvalue(), output)
    sys.exit(int(None in found.effects.values()))


def _summary(found: study.Explanation) -> Row:
    low, high = found.estimate.interval(found.face.level) or (None, None)
    ages = {"age": found.estimate.age, "age_low": low, "age_high": high}
    return {
        **found.face.box._asdict(),
        "target": found.target,
        **{name: rounded(age, 1) for name, age in ages.items()},
        "distribution": rounded(found.estimate.probabilities, 6),
        "notes": found.notes,
    }


def _lines(found: study.Explanation) -> Iterator[str]:
    yield headline(found)
    rows = [
        [region.name, str(region.row), str(region.column), f"{abs(effect):.1f} {'older' if effect > 0 else 'younger'}"]
        for region, effect in found.ranked[:_LISTED]
        if effect
    ]
    if rows:
        table = TextTable.of_text("", ["region", "row", "column", "years"], rows)
        yield from ("", *table.plain())
