"""A scan on a Ray cluster."""

from contextlib import closing
from typing import Any

from howold.errors import HowoldError
from howold.media.inputs import Inputs
from howold.media.skips import SkipReport
from howold.pipeline.rows import CheckLayout, Layout
from howold.progress import note, track
from howold.scan.results import Summary


def scan_on_cluster(
    address: str,
    sources: Inputs,
    output: str | None,
    format: str | None,
    layout: Layout,
    workers: int | None,
    **options: Any,
) -> Summary:
    """Joins the cluster, and writes a file for each part of the inputs to the folder `output`."""
    if output in (None, "-"):
        raise HowoldError("--ray needs -o, a folder for the results that every node can write to")
    from howold.cluster import Job, joined

    format = format or ("csv" if str(output).lower().endswith(".csv") else "parquet")
    job, skipped = Job(sources, str(output), format, layout, **options), SkipReport()
    with joined(address):
        if outdated := job.plan(skipped.add):
            note(f"Parts whose inputs have changed, moved to _outdated: {outdated}")
        with closing(track(job.run(workers), total=lambda: len(job.parts))) as parts:
            finished = list(parts)
    kept = sum(part.kept for part in finished)
    note(f"Parts written: {len(finished) - kept}; kept from before: {kept}")
    skipped.report()
    inputs, failed = sum(part.inputs for part in finished), sum(part.failures for part in finished)
    passed = sum(part.passed for part in finished) if isinstance(layout, CheckLayout) else None
    return Summary(str(output), inputs, failed, passed, read_rows=job.rows)
