"""Showing scores and writing their report, for `score`, `bench` and `train`."""

import json
import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import wraps
from pathlib import Path
from typing import Any

import click

from howold import scoring
from howold.ages import FALSE_ACCEPT_RATE
from howold.cli.labels import LAYOUT_HELP
from howold.cli.options import age_limit, share
from howold.cli.text import prepare_stdout
from howold.errors import needs_extra
from howold.progress import note, printable
from howold.report import contents
from howold.scoring.age_checks import FITTED

_MOST_SAMPLES = 200
_HOW_CHECKS_COUNT = (
    "In an age check, intervals are exact, a person counts once at their worst picture, and a picture that got no "
    "answer never passes."
)
_HOW_FITTED = " A fitted threshold is set on these very people, so confirm it on others."


@dataclass(frozen=True)
class Showing:
    format: str
    charts: str | None
    samples: int

    def prepare(self, out: Path | None) -> None:
        """Fails now for what would fail after the work."""
        if not out and (self.charts or self.samples):
            raise click.UsageError("--charts and --samples need --out")
        if out:
            with needs_extra("bench"):
                import howold.report.page  # noqa: F401

    def show(self, scores: scoring.Scores, out: Path | None) -> None:
        """Exits with 1 when a model answered nothing."""
        if out:  # first, so that a reader of the output who goes away costs nothing
            from howold.report.page import write_report

            write_report(scores, out, self.charts, self.samples)
        prepare_stdout(for_people=self.format == "table")
        if self.format == "json":
            click.echo(json.dumps(scores.as_json(), indent=2, ensure_ascii=False))
        elif self.format == "table":
            click.echo(printable(f"{scores.dataset.name}, {scores.target} ages, with 95% intervals"))
            for table in contents.for_terminal(scores):
                click.echo("\n" + "\n".join(map(printable, table.plain())))
        else:
            click.echo("\n".join(getattr(table, self.format)() for table in contents.for_print(scores)), nl=False)
        check_notes = [text for check in scores.age_checks for text in check.notes]
        if scores.age_checks and self.format == "table":
            note(_HOW_CHECKS_COUNT + _HOW_FITTED * (FITTED in scores.rules))
        for text in [*scores.notes, *check_notes, *([f"Wrote {out / 'report.html'}"] if out else [])]:
            note(text)
        if silent := [name for name in scores.models if not scores.is_scored(name)]:
            note(f"No score for {', '.join(silent)}: no picture was answered.")
            sys.exit(1)


def scoring_options(command: Callable[..., None]) -> Callable[..., None]:
    """Gives the command `layout`, `target`, `by`, `over`, `false_accept_rate` and `showing`."""

    @click.option("--layout", help=LAYOUT_HELP)
    @click.option("--target", type=click.Choice(["real", "apparent"]), help="Which labels; by default real, if any.")
    @click.option("--by", multiple=True, metavar="COLUMN", help="Also compare errors by this column of the labels.")
    @click.option(
        "--over",
        type=age_limit,
        metavar="AGE",
        multiple=True,
        help="Also score each model as an age check at this limit. May be repeated.",
    )
    @click.option(
        "--false-accept-rate",
        type=share(below=0.5),
        show_default=str(FALSE_ACCEPT_RATE),
        help="With --over, the share of people in the five years under the limit who may pass.",
    )
    @click.option("--format", "format_", type=click.Choice(["table", "json", "markdown", "latex"]), default="table")
    @click.option("--charts", type=click.Choice(["png", "svg", "pdf"]), help="Also save each chart of the report.")
    @click.option(
        "--samples", type=click.IntRange(0, _MOST_SAMPLES), default=0, help="Put this many faces in the report."
    )
    @wraps(command)
    def with_showing(format_: str, charts: str | None, samples: int, **options: Any) -> None:
        command(showing=Showing(format_, charts, samples), **options)

    return with_showing
