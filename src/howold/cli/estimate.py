from typing import Any

import click

from howold import scan
from howold.ages import LEVEL
from howold.cli.options import age_limit, share
from howold.cli.scanning import run_scan, scanning_options
from howold.faces import MIN_SCORE


@click.command(context_settings={"show_default": True})
@click.option(
    "--over",
    type=age_limit,
    metavar="AGE",
    multiple=True,
    help="Add each face's probability of being this old or older, and its decision. May be repeated. "
    "To pass or refuse whole pictures, use howold check.",
)
@click.option("--level", type=share(below=1), default=LEVEL, help="Probability that an interval holds the true age.")
@click.option("--distribution", is_flag=True, help="Add the probability of each age from 0 to 100 (not in the table).")
@click.option(
    "--thorough/--quick",
    default=None,
    show_default="thorough with --over",
    help="Also search for faces that are small for their picture, or unclear.",
)
@click.option("--cropped", is_flag=True, help="Treat each picture as one face, even if the detector sees none.")
@click.option("--per-frame", is_flag=True, help="Write a row for each sampled frame that shows a person.")
@click.option(
    "--min-score",
    type=share(below=1, zero=True),
    default=MIN_SCORE,
    help="Lowest detector confidence that counts as a face.",
)
@scanning_options
def estimate(**options: Any) -> None:
    """Estimate the age of every face in pictures and videos.

    PATH is a picture, a video, a folder, a tar, zip or Parquet file, or - for standard input.

    Exits with 0 when every input was read, 1 when some were not, and 2 for a wrong call.
    """
    run_scan(scan.estimate, **options)
