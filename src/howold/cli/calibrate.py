from dataclasses import replace
from pathlib import Path
from typing import Any

import click

from howold.cli.labels import LAYOUT_HELP
from howold.cli.model_options import one_model_options
from howold.datasets import read_dataset
from howold.datasets.sampling import sampled
from howold.models import Settings
from howold.models.registry import open_model
from howold.models.saving import check_save_path
from howold.progress import note, track
from howold.studies import calibrate as study


@click.command(context_settings={"show_default": True})
@click.argument("data", type=click.Path(exists=True, path_type=Path))
@click.option("--out", required=True, type=click.Path(path_type=Path), help="NAME.onnx for a network, else NAME.json.")
@click.option("--layout", help=LAYOUT_HELP)
@click.option("--limit", type=click.IntRange(study.FEWEST_PICTURES), help="Use a sample of this size.")
@one_model_options
def calibrate(data: Path, out: Path, layout: str | None, limit: int | None, model: str, **options: Any) -> None:
    """Fit a model's bias and intervals to your own labelled photos, and write a model file."""
    dataset, settings = sampled(read_dataset(data, layout, "val"), limit, seed=0), Settings(**options)
    opened = open_model(model, settings)
    check_save_path(opened, out)
    if opened.is_paid:
        if not settings.store:  # a stop part-way must not lose paid replies
            opened = open_model(model, settings := replace(settings, store=out.with_suffix(".replies.sqlite")))
        note(f"This makes up to {len(dataset.samples):,} calls; replies are kept in {settings.store}.")
    opened.check()

    readings = study.read_answers(opened, dataset, note, lambda items: track(items, lambda: len(dataset.samples)))
    corrections, gains = study.fit(readings)
    (fitted := study.calibrated(opened, corrections, readings, dataset.name)).save(out)
    for gain in gains:
        before, after = (
            "none" if share is None else f"{share:.0f}%" for share in (gain.coverage_before, gain.coverage_after)
        )
        click.echo(
            f"{gain.kind.capitalize()} age, on {gain.pictures:,} pictures, each left out of its fit: mean error "
            f"{gain.mae_before:.2f} years before, {gain.mae_after:.2f} after; "
            f"90% intervals cover {before} before, {after} after."
        )
        if gain.ages_kept:
            click.echo("Correcting the ages did not lower the error, so only the intervals were fitted.")
    note(f"Wrote {out}. {fitted.evidence.summary()}")
