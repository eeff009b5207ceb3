import sys
from collections.abc import Iterator
from contextlib import ExitStack, closing
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any

import click

from howold.ages import AGE_COUNT, FALSE_ACCEPT_RATE, LEVEL, Status
from howold.cli.drawings import Drawings
from howold.cli.estimate_styles import estimate_styles
from howold.cli.model_options import one_model_options
from howold.cli.on_cluster import estimate_on_cluster
from howold.cli.options import share
from howold.cli.output import FORMATS, choose_format, open_output
from howold.cli.progress import Skipped, with_progress
from howold.cli.text import note
from howold.faces import MIN_SCORE
from howold.media import Source
from howold.media.folders import OnSkip, Unreadable, expand, names_video
from howold.parallel import map_in_order
from howold.pipeline import Estimator
from howold.pipeline.estimator import FPS, MIN_SIZE
from howold.pipeline.rows import RowLayout


def rate(text: str) -> float:  # Click shows this name in the help
    if not 0.01 <= float(text) <= 1000:
        raise ValueError(f"{text} is not from 0.01 to 1000")
    return float(text)


@click.command(context_settings={"show_default": True})
@click.argument("paths", metavar="PATH...", nargs=-1, required=True)
@click.option("-o", "--output", metavar="FILE", help="Write the results here; with --ray, to this folder.")
@click.option(
    "--format", "format_", type=click.Choice([*FORMATS, "parquet"]), help="By default the output's suffix, or a table."
)
@click.option(
    "--over",
    type=click.IntRange(1, AGE_COUNT - 1),
    metavar="AGE",
    multiple=True,
    help="Add the chance of being this old or older, and a decision. May be repeated.",
)
@click.option(
    "--false-accept-rate",
    type=share(below=0.5),
    default=FALSE_ACCEPT_RATE,
    help="Decide only when the chance of being wrong is at most this.",
)
@click.option("--level", type=share(below=1), default=LEVEL, help="The chance that an interval holds the true age.")
@click.option("--distribution", is_flag=True, help="Add the chance of each age from 0 to 100 (not in the table).")
@click.option("--draw", type=click.Path(file_okay=False, path_type=Path), metavar="DIR", help="Save labelled copies.")
@click.option(
    "--thorough/--quick",
    default=None,
    show_default="thorough with --over",
    help="Also scan at full size, for faces that are small for their picture.",
)
@click.option("--cropped", is_flag=True, help="Each picture is one face, even if the detector sees none.")
@click.option("--fps", type=rate, default=FPS, help="Frames to look at in a second of video.")
@click.option("--per-frame", is_flag=True, help="A row for each sampled frame that shows a person.")
@click.option("--min-size", type=click.IntRange(0), default=MIN_SIZE, help="Smaller faces are counted, not judged.")
@click.option(
    "--min-score", type=share(below=1, zero=True), default=MIN_SCORE, help="The least confidence that counts as a face."
)
@click.option("--workers", type=click.IntRange(1), show_default="all cores", help="Pictures to work on at once.")
@click.option("--ray", metavar="ADDRESS", help="Join this running Ray cluster (auto or HOST:PORT) and work there.")
@click.option("--part-size", type=click.IntRange(1), default=250, help="With --ray, pictures to a file, roughly.")
@one_model_options
def estimate(
    paths: tuple[str, ...],
    output: str | None,
    format_: str | None,
    over: tuple[int, ...],
    false_accept_rate: float,
    distribution: bool,
    per_frame: bool,
    draw: Path | None,
    thorough: bool | None,
    workers: int | None,
    ray: str | None,
    part_size: int,
    **options: Any,
) -> None:
    """Estimate the age of every face in pictures, videos and folders.

    Exits with 0 when every input was read, 1 when some were not, and 2 for a wrong call.
    """
    layout = RowLayout(tuple(dict.fromkeys(over)), false_accept_rate, distribution, per_frame=per_frame)
    options["thorough"] = bool(over) if thorough is None else thorough
    skipped, drawn = Skipped(), True
    if ray is None:
        file = Path(output) if output else None
        failures, drawn = _estimate_here(paths, file, format_, layout, workers, skipped.add, draw, **options)
    elif draw:
        raise click.UsageError("--draw cannot go with --ray")
    else:
        options["part_size"] = part_size
        failures = estimate_on_cluster(ray, paths, output, format_, layout, workers, skipped.add, **options)
    skipped.report()
    if failures:
        note(f"{failures} input{'s' * (failures > 1)} could not be read or judged; the rows say why.")
    sys.exit(1 if failures or not drawn else 0)


def _estimate_here(
    paths: tuple[str, ...],
    output: Path | None,
    format_: str | None,
    layout: RowLayout,
    workers: int | None,
    on_skip: OnSkip,
    draw: Path | None,
    **options: Any,
) -> tuple[int, bool]:
    """How many inputs failed, and whether every drawing was saved."""
    format_ = choose_format(format_, output)
    if layout.distributions and format_ == "table":
        raise click.UsageError("a table has no room for --distribution; add --format json, jsonl or csv")
    estimator = Estimator(**options)
    drawings = draw and Drawings(draw, paths)

    def inputs(on_skip: OnSkip = lambda path, reason: None) -> Iterator[Source | Unreadable]:
        found = expand(paths, on_skip, videos=True)
        return drawings.originals(found, on_skip) if drawings else found

    layout = replace(layout, video=any(map(names_video, inputs())))  # a header cannot wait to see
    failures, alone = 0, len(list(islice(inputs(), 2))) == 1
    sources = list(inputs(on_skip)) if alone else inputs(on_skip)  # a list of one gets every core
    with open_output(output, format_, estimate_styles(layout, estimator.level)) as write, ExitStack() as running:
        results = running.enter_context(closing(estimator.stream(sources, workers=workers)))
        if drawings:
            drawn = map_in_order(drawings.save, results, workers, interrupt=drawings.stop.set)
            results = running.enter_context(closing(drawn))
            running.callback(drawings.stop.set)  # also if Ctrl-C came just as a drawing was being started
        for result in running.enter_context(closing(with_progress(results, total=lambda: sum(1 for _ in inputs())))):
            write(layout.each_row(result))
            failures += result.error is not None or any(face.status != Status.OK for face in result)
    return failures, not (drawings and drawings.failed)
