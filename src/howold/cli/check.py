from typing import Any

import click

from howold import scan
from howold.cli.options import age_limit
from howold.cli.scanning import run_scan, scanning_options


@click.command(context_settings={"show_default": True})
@click.option("--over", type=age_limit, metavar="AGE", required=True, multiple=True, help="The age limit, such as 18.")
@scanning_options
def check(over: tuple[int, ...], **options: Any) -> None:
    """Decide whether everyone in each picture or video is over an age limit.

    PATH is a picture, a video, a folder, a tar, zip or Parquet file, or - for standard input.

    The decision is over only if there is a face, every face is over, and nothing was left unseen. It is under if any
    face is under, and otherwise undetermined.

    The exit status is not the decision: 0 when every input was read, 1 when some were not, and 2 for a wrong call.
    """
    if len(set(over)) > 1:  # the last would otherwise win in silence, and it may be the lowest
        raise click.UsageError("a check has one limit; give --over once")
    run_scan(scan.check, over=over[0], **options)
