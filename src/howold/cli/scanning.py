"""What `estimate` and `check` share: their options, and the run over every input, here or on a cluster."""

import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing
from itertools import islice
from pathlib import Path
from typing import Any, NoReturn, TypeVar

import click

from howold.ages import FALSE_ACCEPT_RATE, Status
from howold.cli.drawings import Drawings
from howold.cli.model_options import Command, one_model_options
from howold.cli.on_cluster import run_on_cluster
from howold.cli.options import detector_option, share
from howold.cli.output import FORMATS, choose_format, open_output
from howold.cli.progress import Skipped
from howold.cli.styles import Styles
from howold.faces import MIN_SIZE
from howold.media import Source
from howold.media.folders import OnSkip, Unreadable, expand, holds_video
from howold.parallel import map_in_order
from howold.pipeline import Estimator
from howold.pipeline.estimator import FPS
from howold.pipeline.rows import CheckLayout, RowLayout
from howold.progress import note, track

SomeLayout = TypeVar("SomeLayout", RowLayout, CheckLayout)


def rate(text: str) -> float:  # Click shows this name in the help
    if not 0.01 <= float(text) <= 1000:
        raise ValueError(f"{text} is not from 0.01 to 1000")
    return float(text)


_OPTIONS = [
    click.argument("paths", metavar="PATH...", nargs=-1, required=True),
    click.option(
        "--false-accept-rate",
        type=share(below=0.5),
        default=FALSE_ACCEPT_RATE,
        help="At most this share of people in the five years under the limit are called over it, and vice versa.",
    ),
    click.option("-o", "--output", metavar="FILE", help="Write the results here; with --ray, to this folder."),
    click.option(
        "--format",
        "format_",
        type=click.Choice([*FORMATS, "parquet"]),
        help="By default the output's suffix, or a table.",
    ),
    click.option(
        "--draw", type=click.Path(file_okay=False, path_type=Path), metavar="DIR", help="Save labelled copies."
    ),
    click.option("--fps", type=rate, default=FPS, help="Frames to look at in a second of video."),
    click.option("--min-size", type=click.IntRange(0), default=MIN_SIZE, help="Smaller faces are counted, not judged."),
    click.option("--workers", type=click.IntRange(1), show_default="all cores", help="Pictures to work on at once."),
    click.option("--ray", metavar="ADDRESS", help="Join this running Ray cluster (auto or HOST:PORT) and work there."),
    click.option("--part-size", type=click.IntRange(1), default=250, help="With --ray, pictures to a file, roughly."),
    detector_option,
    one_model_options,
]


def scanning_options(command: Command) -> Command:
    """Apart from the false-accept rate, what these give can go as it is to `scan`."""
    for option in reversed(_OPTIONS):
        command = option(command)
    return command


def scan(
    layout: SomeLayout,
    styles: Callable[[SomeLayout], Styles],
    *,
    paths: tuple[str, ...],
    output: str | None,
    format_: str | None,
    draw: Path | None,
    workers: int | None,
    ray: str | None,
    part_size: int,
    **options: Any,
) -> NoReturn:
    """Writes the rows of every input, and exits. `options` are those of `Estimator`."""
    skipped, drawn = Skipped(), True
    if ray is None:
        file = Path(output) if output else None
        format_ = choose_format(format_, file)
        failures, drawn = _run_here(paths, file, format_, layout, styles, workers, skipped.add, draw, **options)
    elif draw:
        raise click.UsageError("--draw cannot go with --ray")
    else:
        failures = run_on_cluster(
            ray, paths, output, format_, layout, workers, skipped.add, part_size=part_size, **options
        )
    skipped.report()
    if failures:
        note(f"{failures} input{'s' * (failures > 1)} could not be read or judged; the rows say why.")
    sys.exit(1 if failures or not drawn else 0)


def _run_here(
    paths: tuple[str, ...],
    output: Path | None,
    format_: str,
    layout: SomeLayout,
    styles: Callable[[SomeLayout], Styles],
    workers: int | None,
    on_skip: OnSkip,
    draw: Path | None,
    **options: Any,
) -> tuple[int, bool]:
    """How many inputs failed, and whether every drawing was saved."""
    if "distribution" in layout.columns and format_ == "table":
        raise click.UsageError("a table has no room for --distribution; add --format json, jsonl or csv")
    estimator = Estimator(**options)
    drawings = draw and Drawings(draw, paths, layout)

    def inputs(on_skip: OnSkip = lambda path, reason: None) -> Iterator[Source | Unreadable]:
        found = expand(paths, on_skip, videos=True)
        return drawings.originals(found, on_skip) if drawings else found

    layout = layout.with_video(any(map(holds_video, inputs())))  # a header cannot wait to see
    failures, alone = 0, len(list(islice(inputs(), 2))) == 1
    sources = list(inputs(on_skip)) if alone else inputs(on_skip)  # a list of one gets every core
    with open_output(output, format_, styles(layout)) as write, ExitStack() as running:
        results = running.enter_context(closing(estimator.stream(sources, workers=workers)))
        if drawings:
            drawn = map_in_order(drawings.save, results, workers, interrupt=drawings.stop.set)
            results = running.enter_context(closing(drawn))
            running.callback(drawings.stop.set)  # also if Ctrl-C came just as a drawing was being started
        for result in running.enter_context(closing(track(results, total=lambda: sum(1 for _ in inputs())))):
            write(layout.each_row(result))
            failures += result.error is not None or any(face.status != Status.OK for face in result)
    return failures, not (drawings and drawings.failed)
