from pathlib import Path
from typing import Any

import click

from howold.cli.model_options import one_model_options
from howold.cli.options import detector_option, layout_option
from howold.progress import note
from howold.studies import calibrate as job


@click.command(context_settings={"show_default": True})
@click.argument("data", type=click.Path(path_type=Path))
@click.option(
    "--out",
    required=True,
    type=click.Path(path_type=Path),
    help="Model file to write: NAME.onnx for one network, otherwise NAME.json.",
)
@layout_option
@click.option("--limit", type=int, help="Use a sample of this size, with the same mix of ages.")
@detector_option
@one_model_options
def calibrate(data: Path, out: Path, **options: Any) -> None:
    """Fit a model's bias and intervals to your own labelled photos, and write a model file."""
    model = job.calibrate(data, out=out, **options)
    for result in model.cross_validation:
        click.echo(result)
    note(f"Wrote {out}. {model.evidence.summary()}")
