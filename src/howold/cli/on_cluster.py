"""`--ray`, for `estimate` and `check`."""

from collections.abc import Sequence
from contextlib import closing
from typing import Any

import click

from howold.media.folders import OnSkip
from howold.pipeline.rows import Layout
from howold.progress import note, track


def run_on_cluster(
    address: str,
    paths: Sequence[str],
    output: str | None,
    format_: str | None,
    layout: Layout,
    workers: int | None,
    on_skip: OnSkip,
    **options: Any,
) -> int:
    """Returns how many inputs failed."""
    if not output:
        raise click.UsageError("--ray needs -o, a folder for the results that every node can write to")
    from howold.cluster import Job, joined

    job = Job(paths, output, format_ or ("csv" if output.lower().endswith(".csv") else "parquet"), layout, **options)
    with joined(address):
        if outdated := job.plan(on_skip):
            note(f"Parts whose inputs have changed, moved to _outdated: {outdated}")
        with closing(track(job.run(workers), total=lambda: len(job.parts))) as parts:
            finished = list(parts)
    kept = sum(part.kept for part in finished)
    note(f"Parts written: {len(finished) - kept}; kept from before: {kept}")
    return sum(part.failures for part in finished)
