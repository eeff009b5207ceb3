import json
import sys
from pathlib import Path
from typing import Any

import click

from howold.cli.model_options import MODEL_HELP, PROMPT_HELP, model_options
from howold.cli.options import detector_option
from howold.cli.scores import print_scores, scoring_options
from howold.models import DEFAULT
from howold.progress import note, printable
from howold.report.tables import TextTable, dollars
from howold.studies import bench as job
from howold.studies.bench.config import BenchConfig


@click.command(context_settings={"show_default": True})
@click.argument("data", type=click.Path(path_type=Path))
@click.option("-m", "--model", multiple=True, default=[DEFAULT], help=f"{MODEL_HELP} May be repeated.")
@click.option(
    "--out",
    type=click.Path(file_okay=False, path_type=Path),
    default="howold-run",
    metavar="RUN",
    help="Folder for the replies and the report. A run in it is resumed.",
)
@click.option("--limit", type=int, help="Score a sample of this size, with the same mix of ages.")
@click.option("--seed", default=0, help="Random seed for the sample, the held-out people and the examples.")
@click.option("--dry-run", is_flag=True, help="Count the calls and estimate their cost, without making any.")
@click.option("--batch", is_flag=True, help="Use the provider's batch API: half the price, within a day.")
@click.option("--crop", is_flag=True, help="Show a language model the face, not the whole picture.")
@click.option("--keep-seen", is_flag=True, help="Also score the pictures that a model was trained on.")
@click.option("--prompt", multiple=True, show_default="paper", help=f"{PROMPT_HELP} May be repeated.")
@click.option("--shots", multiple=True, default=[0], help="Number of labelled examples to show first. May be repeated.")
@click.option(
    "--degrade",
    metavar="HOW",
    multiple=True,
    help="Also score degraded copies: blur=2, resolution=48 or jpeg=10. May be repeated.",
)
@click.option("--repeats", default=1, help="Number of times to ask a language model each question.")
@click.option("--quality", is_flag=True, help="Compare errors by measured face size, sharpness and brightness.")
@click.option("--calibrate", is_flag=True, help="Add each model as `howold calibrate` fits it to other people.")
@click.option("--calibrate-by", multiple=True, metavar="COLUMN", help="Like --calibrate, with one fit for each group.")
@click.option(
    "--fuse",
    is_flag=True,
    help="Add a weighted sum of the models, and each language model joined with the bundled network's features.",
)
@click.option(
    "--train",
    type=click.Path(path_type=Path),
    metavar="DATA",
    help="Data for examples and fits. By default, 30% of DATA's people are held out.",
)
@click.option("--fit-limit", default=BenchConfig.fit_limit, help="Maximum number of pictures to fit on.")
@scoring_options
@detector_option
@model_options
def bench(data: Path, out: Path, format_: str, **options: Any) -> None:
    """Run models on labelled pictures, store every reply, and score them.

    DATA is a data set's folder or archive, a table of labels, or `demo`. Exits with 1 when the run was stopped, a call
    failed or a model answered nothing; the same command then asks only for what is missing.
    """
    result = job.bench(data, out=out, **options)
    if isinstance(result, job.DryRun):
        return _print_dry_run(result, format_)
    print_scores(result, format_, out)
    if result.stopped or any({"failed", "error"} & model.failures.keys() for model in result.models.values()):
        note("Some pictures have no reply; predictions.csv says why, and the same command asks only for those.")
        sys.exit(1)
    return None


def _print_dry_run(dry_run: job.DryRun, format_: str) -> None:
    if format_ == "json":
        return click.echo(json.dumps(dry_run.to_records(), indent=2))
    estimates = dry_run.estimates
    rows = [[e.model, f"{e.calls:,}", f"{e.stored:,}", dollars(e.likely_cost), dollars(e.most_cost)] for e in estimates]
    table = TextTable.of_text("Dry run", ["Model", "Calls", "Stored", "Likely cost", "At most"], rows)
    click.echo("\n".join(map(printable, table.plain())) if format_ == "table" else getattr(table, format_)())
    if any(estimate.likely_cost is None for estimate in estimates):
        note("Give an unknown price with --price IN,OUT, in dollars a million tokens.")
    return None
