import json
import sys
from pathlib import Path

import click

from howold.cli.text import prepare_stdout, printable
from howold.errors import needs_extra


@click.command(context_settings={"show_default": True})
@click.argument("predictions", nargs=-1, required=True, type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.option(
    "--truth",
    type=click.Path(exists=True, path_type=Path),
    metavar="DATA",
    help="A data set's folder, or a table of labels.",
)
@click.option("--layout", help="The layout of a DATA folder that is not recognised, such as utkface.")
@click.option(
    "--target", type=click.Choice(["real", "apparent"]), help="Which labels; by default real, if there are any."
)
@click.option("--by", multiple=True, metavar="COLUMN", help="Also compare errors by this column of the labels.")
@click.option("--format", "format_", type=click.Choice(["table", "json", "markdown", "latex"]), default="table")
@click.option(
    "--out",
    type=click.Path(file_okay=False, path_type=Path),
    metavar="DIR",
    help="Also write report.html, metrics.json, tables.md and tables.tex here.",
)
@click.option("--charts", type=click.Choice(["png", "svg", "pdf"]), help="With --out, also save each chart.")
def score(
    predictions: tuple[Path, ...],
    truth: Path | None,
    layout: str | None,
    target: str | None,
    by: tuple[str, ...],
    format_: str,
    out: Path | None,
    charts: str | None,
) -> None:
    """Score anyone's tables of predicted ages against labels, with intervals.

    Exits with 1 when a model answered nothing.
    """
    # Imported here, so that `howold estimate` starts no slower for them.
    from howold import scoring
    from howold.datasets import read_dataset
    from howold.report import tables

    if charts and not out:
        raise click.UsageError("--charts needs --out")
    if out:
        with needs_extra("bench"):
            from howold.report.page import write_report

    run = scoring.read_predictions(predictions, read_dataset(truth, layout) if truth else None)
    scores = scoring.score(run, target, by)
    prepare_stdout(for_people=format_ == "table")
    if format_ == "json":
        click.echo(json.dumps(scores.as_json(), indent=2, ensure_ascii=False))
    elif format_ == "table":
        shown = [tables.ranking(scores), tables.metrics(scores).transposed(), *tables.details(scores)]
        click.echo(printable(f"{scores.dataset.name}, {scores.target} ages, with 95% intervals"))
        for table in (table for table in shown if table.rows):
            click.echo("\n" + "\n".join(map(printable, table.plain())))
    else:
        click.echo("\n".join(getattr(table, format_)() for table in tables.for_print(scores)), nl=False)
    for note in scores.notes:
        click.echo(printable(note), err=True)
    if out:
        write_report(scores, out, charts)
        click.echo(printable(f"Wrote {out / 'report.html'}"), err=True)
    if silent := [name for name, model in scores.models.items() if not model.answered]:
        click.echo(printable(f"No score for {', '.join(silent)}: no picture was answered."), err=True)
        sys.exit(1)
