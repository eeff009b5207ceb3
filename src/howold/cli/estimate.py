from functools import partial
from typing import Any

import click

from howold.ages import LEVEL
from howold.cli.estimate_styles import estimate_styles
from howold.cli.options import age_limit, share
from howold.cli.scanning import scan, scanning_options
from howold.faces import MIN_SCORE
from howold.pipeline.rows import RowLayout


@click.command(context_settings={"show_default": True})
@click.option(
    "--over",
    type=age_limit,
    metavar="AGE",
    multiple=True,
    help="Add each face's probability of being this old or older, and its decision. May be repeated. "
    "To pass or refuse whole pictures, use howold check.",
)
@click.option("--level", type=share(below=1), default=LEVEL, help="The chance that an interval holds the true age.")
@click.option("--distribution", is_flag=True, help="Add the chance of each age from 0 to 100 (not in the table).")
@click.option(
    "--thorough/--quick",
    default=None,
    show_default="thorough with --over",
    help="Also search for faces that are small for their picture, or unclear.",
)
@click.option("--cropped", is_flag=True, help="Each picture is one face, even if the detector sees none.")
@click.option("--per-frame", is_flag=True, help="A row for each sampled frame that shows a person.")
@click.option(
    "--min-score", type=share(below=1, zero=True), default=MIN_SCORE, help="The least confidence that counts as a face."
)
@scanning_options
def estimate(
    over: tuple[int, ...],
    false_accept_rate: float,
    distribution: bool,
    per_frame: bool,
    thorough: bool | None,
    **options: Any,
) -> None:
    """Estimate the age of every face in pictures, videos and folders.

    Exits with 0 when every input was read, 1 when some were not, and 2 for a wrong call.
    """
    layout = RowLayout(tuple(dict.fromkeys(over)), false_accept_rate, distribution, per_frame=per_frame)
    options["thorough"] = bool(over) if thorough is None else thorough
    scan(layout, partial(estimate_styles, level=options["level"]), **options)
