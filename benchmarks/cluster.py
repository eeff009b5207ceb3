"""`python -m benchmarks.cluster DATA`: `--ray` beside a local run on the same cores. Run nothing else meanwhile."""

import re
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import click

from benchmarks.contender import SCRIPTS
from benchmarks.sealed_cluster import Cluster, can_seal, sealed_cluster
from benchmarks.tables import table
from howold.parallel import usable_cores

SIZED_JOB = 100_000_000


class Run(NamedTuple):
    seconds: float
    peak: float
    worker_peak: float


def measured(cluster: Cluster, *arguments: str | Path) -> Run:
    command = [sys.executable, SCRIPTS / "whole.py", sys.executable, "-m", "howold", "estimate", *arguments]
    worker_peak = 0
    with subprocess.Popen([*cluster.inside, *command], stdout=subprocess.PIPE) as job:
        while job.poll() is None:
            time.sleep(0.5)
            for worker in cluster.workers():
                with suppress(OSError, IndexError):  # it has just ended
                    kibibytes = re.findall(r"VmHWM:\s*(\d+)", Path(f"/proc/{worker}/status").read_text())[0]
                    worker_peak = max(worker_peak, 1024 * int(kibibytes))
        return Run(*map(float, job.stdout.read().split()), worker_peak)


def lines(*files: Path) -> list[str]:
    return sorted(line for file in files for line in file.read_text(encoding="utf-8").splitlines()[1:])


def both_ways(cluster: Cluster, photos: list[Path], folder: Path) -> tuple[Run, Run]:
    folder.mkdir()
    for number, photo in enumerate(photos):
        (folder / f"{number}.jpg").symlink_to(photo)
    file, parts = folder.with_suffix(".csv"), folder.with_suffix(".parts")
    local = measured(cluster, folder, "-o", file)
    on_ray = measured(cluster, folder, "--ray", cluster.address, "-o", parts, "--format", "csv", "--part-size", "100")
    if lines(file) != lines(*parts.glob("part-*")):
        raise click.ClickException("the cluster's rows differ from the local run's")
    return local, on_ray


@click.command()
@click.argument("data", type=click.Path(exists=True, file_okay=False, resolve_path=True, path_type=Path))
@click.option("--photos", "few", default=400, show_default=True, help="In the smaller job, from FG-NET.")
def main(data: Path, few: int) -> None:
    if not can_seal():
        raise click.ClickException("this needs a network namespace that has only loopback (unshare, nsenter and ip)")
    photos, cores = sorted((data / "fgnet").iterdir())[:few], usable_cores()
    few, many = len(photos), 10 * len(photos)
    with sealed_cluster(cores) as cluster, TemporaryDirectory() as work:
        both_ways(cluster, photos[:2], Path(work, "warm"))  # a new cluster's first job also starts Ray Data
        small, large = (both_ways(cluster, photos * times, Path(work, str(times))) for times in (1, 10))
    rates = [(many - few) / (long.seconds - short.seconds) for short, long in zip(small, large, strict=True)]
    pairs = list(zip(small, large, strict=True))
    rows = [
        [f"{few:,} photos, whole command", *(f"{run.seconds:.1f} s" for run in small)],
        [f"{many:,} photos, whole command", *(f"{run.seconds:.1f} s" for run in large)],
        ["Photos a second, once started", *(f"{rate:.0f}" for rate in rates)],
        ["Core-hours for 100 million", *(f"{SIZED_JOB / rate * cores / 3600:.0f}" for rate in rates)],
        ["The command's peak memory", *(f"{a.peak / 1e6:.0f}, then {b.peak / 1e6:.0f} MB" for a, b in pairs)],
        ["A worker's peak memory", "", f"{small[1].worker_peak / 1e6:.0f}, then {large[1].worker_peak / 1e6:.0f} MB"],
    ]
    click.echo(table(f"The same rows on {cores} cores", ["", "Local", "Ray"], rows))


if __name__ == "__main__":
    main()
