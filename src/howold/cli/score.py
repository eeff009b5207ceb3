from pathlib import Path

import click

from howold import scoring
from howold.cli.scores import Showing, scoring_options


@click.command(context_settings={"show_default": True})
@click.argument("predictions", nargs=-1, required=True, type=click.Path(exists=True, path_type=Path))
@click.option(
    "--truth",
    type=click.Path(exists=True, path_type=Path),
    metavar="DATA",
    help="A data set's folder, or a table of labels.",
)
@click.option(
    "--out",
    type=click.Path(file_okay=False, path_type=Path),
    metavar="DIR",
    help="Also write report.html, metrics.json, tables.md and tables.tex here.",
)
@scoring_options
def score(
    predictions: tuple[Path, ...],
    truth: Path | None,
    out: Path | None,
    layout: str | None,
    target: str | None,
    by: tuple[str, ...],
    over: tuple[int, ...],
    false_accept_rate: float | None,
    showing: Showing,
) -> None:
    """Score anyone's tables of predicted ages, or the folder of a run, with intervals. It asks no model.

    Exits with 1 when a model answered nothing.
    """
    showing.prepare(out)
    run = scoring.read_predictions(predictions, truth, layout)
    showing.show(scoring.score(run, target, by, over, false_accept_rate), out)
