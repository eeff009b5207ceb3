from pathlib import Path
from typing import Any

import click

from howold.cli.scores import print_scores, scoring_options
from howold.studies import score as job


@click.command(context_settings={"show_default": True})
@click.argument("predictions", nargs=-1, required=True, type=click.Path(path_type=Path))
@click.option(
    "--truth",
    type=click.Path(path_type=Path),
    metavar="DATA",
    help="Labelled data: a data set's folder or archive, or a table of labels.",
)
@click.option(
    "--out",
    type=click.Path(file_okay=False, path_type=Path),
    metavar="DIR",
    help="Also write report.html, metrics.json, tables.md and tables.tex here.",
)
@scoring_options
def score(predictions: tuple[Path, ...], out: Path | None, format_: str, **options: Any) -> None:
    """Score tables of predicted ages, or a run's folder, with 95% intervals. No model is called.

    Exits with 1 when a model answered nothing.
    """
    print_scores(job.score(predictions, out=out, **options), format_, out)
