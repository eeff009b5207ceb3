import json
import sys
from collections.abc import Sequence
from dataclasses import asdict, fields
from pathlib import Path
from typing import Any

import click

from howold import scoring
from howold.cli.model_options import MODEL_HELP, PROMPT_HELP, model_options
from howold.cli.scores import Showing, scoring_options
from howold.datasets import read_dataset, shared_layout
from howold.media.degrade import Degradation
from howold.models import DEFAULT, Settings
from howold.progress import note, printable, track
from howold.report.tables import TextTable, dollars
from howold.studies.bench import Bench, Plan
from howold.studies.bench.contestant import Bill

_MOST_SHOTS, _MOST_REPEATS = 32, 100


@click.command(context_settings={"show_default": True})
@click.argument("data", type=click.Path(path_type=Path))
@click.option("-m", "--model", "models", multiple=True, default=[DEFAULT], help=f"{MODEL_HELP} May be repeated.")
@click.option(
    "--out",
    type=click.Path(file_okay=False, path_type=Path),
    default="howold-run",
    metavar="RUN",
    help="The folder for the replies and the report. A run in it is resumed.",
)
@click.option("--limit", type=click.IntRange(1), help="Score a sample of this size, with the same mix of ages.")
@click.option("--seed", default=Plan.seed, help="For the sample, the held-out people and the examples.")
@click.option("--dry-run", is_flag=True, help="Give the number of calls and their likely cost, and make none.")
@click.option("--batch", is_flag=True, help="Use the provider's batch API: half the price, within a day.")
@click.option("--crop", is_flag=True, help="Show a language model the face, not the whole picture.")
@click.option("--keep-seen", is_flag=True, help="Score even the pictures that a model was trained on.")
@click.option("--prompt", "prompts", multiple=True, default=Plan.prompts, help=f"{PROMPT_HELP} May be repeated.")
@click.option(
    "--shots",
    type=click.IntRange(0, _MOST_SHOTS),
    multiple=True,
    default=Plan.shots,
    help="Labelled examples to show first. May be repeated.",
)
@click.option(
    "--degrade",
    "degradations",
    type=Degradation.parse,
    metavar="HOW",
    multiple=True,
    help="Also ask about worse copies: blur=2, resolution=48 or jpeg=10. May be repeated.",
)
@click.option("--repeats", type=click.IntRange(1, _MOST_REPEATS), default=1, help="Ask a language model this often.")
@click.option("--quality", is_flag=True, help="Compare errors by measured face size, sharpness and brightness.")
@click.option("--calibrate", is_flag=True, help="Add each model with its bias and intervals fitted on other people.")
@click.option("--calibrate-by", multiple=True, metavar="COLUMN", help="The same, with a fit for each group.")
@click.option("--fuse", is_flag=True, help="Add the models fused, and each with the bundled network's features.")
@click.option(
    "--train",
    type=click.Path(exists=True, path_type=Path),
    metavar="DATA",
    help="Pictures for examples and fits; by default those of 30% of DATA's people.",
)
@click.option("--fit-limit", type=click.IntRange(1), default=Plan.fit_limit, help="The most pictures to fit on.")
@scoring_options
@model_options
def bench(
    data: Path, out: Path, train: Path | None, layout: str | None, dry_run: bool, showing: Showing, **options: Any
) -> None:
    """Ask models about labelled pictures, store every reply, and score them.

    DATA is a data set's folder, a table of labels, or `demo`. Exits with 1 when the run was stopped, a call failed or a
    model answered nothing; the same command then asks only for what is missing.
    """
    showing.prepare(out)
    if options["false_accept_rate"] and not options["over"]:
        raise click.UsageError("--false-accept-rate needs --over")
    options["false_accept_rate"] = options["false_accept_rate"] or Plan.false_accept_rate
    planned = {field.name: options.pop(field.name) for field in fields(Plan) if field.name in options}
    plan = Plan(settings=Settings(**options), **planned)
    dataset = read_dataset(data, layout)
    examples = read_dataset(train, shared_layout(train, layout), "train") if train else None
    # The store is left to close at exit, so that replies under way are kept even after a second Ctrl-C.
    study = Bench(dataset, plan, out, examples, dry=dry_run)
    if dry_run:
        return _show_bills(study.bills(), showing.format)
    run = study.run(note, lambda outcomes, count: track(outcomes, lambda: count))
    showing.show(scoring.score(run), out)
    if study.stopped or any(
        status in ("failed", "error") for model in run.models.values() for status in model.statuses
    ):
        note("Some pictures have no reply; predictions.csv says why, and the same command asks only for those.")
        sys.exit(1)
    return None


def _show_bills(bills: Sequence[Bill], format_: str) -> None:
    if format_ == "json":
        return click.echo(json.dumps([asdict(bill) for bill in bills], indent=2))
    rows = [[b.model, f"{b.calls:,}", f"{b.stored:,}", dollars(b.likely_cost), dollars(b.most_cost)] for b in bills]
    table = TextTable.of_text("Dry run", ["Model", "Calls", "Stored", "Likely cost", "At most"], rows)
    click.echo("\n".join(map(printable, table.plain())) if format_ == "table" else getattr(table, format_)())
    if any(bill.likely_cost is None for bill in bills):
        note("Give an unknown price with --price IN,OUT, in dollars a million tokens.")
    return None
