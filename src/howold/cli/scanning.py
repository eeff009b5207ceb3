"""What the `estimate` and `check` commands share: their options, and their exit status."""

import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any, NoReturn

import click

from howold.ages import FALSE_ACCEPT_RATE
from howold.cli.model_options import one_model_options
from howold.cli.options import Command, add_options, detector_option, share
from howold.cli.text import prepare_stdout
from howold.faces import MIN_SIZE
from howold.pipeline.estimator import FPS
from howold.progress import note
from howold.scan import Summary
from howold.scan.jobs import PART_SIZE
from howold.scan.output import FORMATS


def rate(text: str) -> float:  # Click shows this name in the help
    if not 0.01 <= float(text) <= 1000:
        raise ValueError(f"{text} is not from 0.01 to 1000")
    return float(text)


_OPTIONS = [
    click.argument("paths", metavar="[PATH]...", nargs=-1),
    click.option(
        "--files-from", metavar="FILE", help="Read more paths from this file, one on each line; - is standard input."
    ),
    click.option(
        "--false-accept-rate",
        type=share(below=0.5),
        default=FALSE_ACCEPT_RATE,
        help="At most this share of people in the five years under the limit are called over it, and vice versa.",
    ),
    click.option(
        "-o",
        "--output",
        metavar="FILE",
        help="Write the rows to this file, or with --ray to this folder. Repeat an interrupted command to resume it.",
    ),
    click.option(
        "--format",
        type=click.Choice(FORMATS),
        help="Format of the rows. By default it follows the output's suffix, or is a table.",
    ),
    click.option(
        "--draw",
        type=click.Path(file_okay=False, path_type=Path),
        metavar="DIR",
        help="Save labelled copies in this folder.",
    ),
    click.option("--fps", type=rate, default=FPS, help="Frames to sample from each second of video."),
    click.option(
        "--min-size",
        type=click.IntRange(0),
        default=MIN_SIZE,
        help="Smallest face to judge, in pixels. Smaller ones are only counted.",
    ),
    click.option(
        "--workers", type=click.IntRange(1), show_default="all cores", help="Number of pictures to work on at once."
    ),
    click.option("--ray", metavar="ADDRESS", help="Join this running Ray cluster (auto or HOST:PORT) and work there."),
    click.option(
        "--part-size",
        type=click.IntRange(1),
        default=PART_SIZE,
        help="With --ray, the approximate number of pictures for each file of results.",
    ),
    detector_option,
    one_model_options,
]


def scanning_options(command: Command) -> Command:
    """Adds the options that are keywords of both jobs."""
    return add_options(_OPTIONS, command)


def run_scan(job: Callable[..., Summary], *, paths: tuple[str, ...], output: str | None, **options: Any) -> NoReturn:
    """Calls the job with the command's options, and exits."""
    if not paths and options["files_from"] is None:
        raise click.UsageError("give at least one PATH, or --files-from")
    prepare_stdout(for_people=options["format"] in (None, "table"))
    summary = job(paths, output=output or "-", **options)
    if summary.failed:
        note(f"{summary.failed} input{'s' * (summary.failed > 1)} could not be read or judged; the rows say why.")
    sys.exit(1 if summary.failed or summary.not_drawn else 0)
