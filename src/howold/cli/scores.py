"""The options and the printing of scores, shared by `score`, `bench` and `train`."""

import json
import sys
from pathlib import Path

import click

from howold.ages import FALSE_ACCEPT_RATE, TARGETS
from howold.cli.options import Command, add_options, age_limit, layout_option, share
from howold.cli.text import prepare_stdout
from howold.progress import note, printable
from howold.report import contents
from howold.scoring import Scores
from howold.scoring.age_checks import FITTED
from howold.studies.score import CHART_FORMATS

_HOW_CHECKS_COUNT = (
    "In an age check, intervals are exact, a person counts once at their worst picture, and a picture that got no "
    "answer never passes."
)
_HOW_FITTED = " A fitted threshold is set on these very people, so confirm it on others."

_OPTIONS = [
    layout_option,
    click.option("--target", type=click.Choice(TARGETS), help="Kind of age to score. By default real, if labelled."),
    click.option("--by", multiple=True, metavar="COLUMN", help="Also compare errors by this column of the labels."),
    click.option(
        "--over",
        type=age_limit,
        metavar="AGE",
        multiple=True,
        help="Also score each model as an age check at this limit. May be repeated.",
    ),
    click.option(
        "--false-accept-rate",
        type=share(below=0.5),
        show_default=str(FALSE_ACCEPT_RATE),
        help="With --over, the share of people in the five years under the limit who may pass.",
    ),
    click.option(
        "--format",
        "format_",
        type=click.Choice(["table", "json", "markdown", "latex"]),
        default="table",
        help="Format of the scores on standard output.",
    ),
    click.option("--charts", type=click.Choice(CHART_FORMATS), help="Also save each chart of the report."),
    click.option("--samples", default=0, help="Number of faces to put in the report."),
]


def scoring_options(command: Command) -> Command:
    return add_options(_OPTIONS, command)


def print_scores(scores: Scores, format_: str, out: Path | None) -> None:
    """`out` is where the report was written, if anywhere. Exits with 1 when a model answered nothing."""
    prepare_stdout(for_people=format_ == "table")
    if format_ == "json":
        click.echo(json.dumps(scores.metrics, indent=2, ensure_ascii=False))
    elif format_ == "table":
        click.echo(printable(f"{scores.dataset.name}, {scores.target} ages, with 95% intervals"))
        for table in contents.for_terminal(scores):
            click.echo("\n" + "\n".join(map(printable, table.plain())))
    else:
        click.echo("\n".join(getattr(table, format_)() for table in contents.for_print(scores)), nl=False)
    check_notes = [text for check in scores.age_checks for text in check.notes]
    if scores.age_checks and format_ == "table":
        note(_HOW_CHECKS_COUNT + _HOW_FITTED * (FITTED in scores.rules))
    for text in [*scores.notes, *check_notes, *([f"Wrote {out / 'report.html'}"] if out else [])]:
        note(text)
    if silent := [name for name in scores.models if not scores.is_scored(name)]:
        note(f"No score for {', '.join(silent)}: no picture was answered.")
        sys.exit(1)
