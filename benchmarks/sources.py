"""The same pictures from a folder, a tar, a zip and Parquet: whether the ages agree, the speed, and the memory."""

import csv
import os
import subprocess
import sys
import tarfile
import time
import zipfile
from io import BytesIO
from pathlib import Path
from tempfile import TemporaryDirectory

import click
import pyarrow as pa
import pyarrow.parquet as pq
from PIL import Image

from benchmarks.tables import table

ROUNDS = 3


def pack(pictures: dict[str, bytes], work: Path) -> dict[str, Path]:
    sources = {"folder": work / "folder"} | {kind: work / f"pictures.{kind}" for kind in ("tar", "zip", "parquet")}
    sources["folder"].mkdir(parents=True)
    with tarfile.open(sources["tar"], "w") as tar, zipfile.ZipFile(sources["zip"], "w") as zip_file:
        for name, content in pictures.items():
            (path := sources["folder"] / name).write_bytes(content)
            tar.add(path, name)
            zip_file.writestr(name, content)
    images = [{"bytes": content, "path": name} for name, content in pictures.items()]
    pq.write_table(pa.table({"image": images}), sources["parquet"], row_group_size=100)  # as Hugging Face writes it
    return sources


def estimate(source: Path) -> tuple[float, float, list[str]]:
    """Returns the whole command's seconds, its peak memory in MiB, and its ages."""
    output, start = source.with_name(f"{source.name}.csv"), time.perf_counter()
    # A child inherits its parent's peak, so a small process starts the command and reports on it.
    measure = "import os, sys; print(os.wait4(os.spawnv(os.P_NOWAIT, sys.argv[1], sys.argv[1:]), 0)[2].ru_maxrss)"
    command = [sys.executable, "-c", measure, sys.executable, "-m", "howold", "estimate", source, "-o", output]
    peak = int(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout) / 1024
    seconds = time.perf_counter() - start
    with output.open() as file:
        return seconds, peak, [row["age"] for row in csv.DictReader(file)]


def speed(photos: Path, work: Path) -> str:
    sources = pack({path.name: path.read_bytes() for path in sorted(photos.iterdir())}, work)
    rounds = [{kind: estimate(source) for kind, source in sources.items()} for _ in range(ROUNDS)]
    best = {kind: min(one[kind] for one in rounds) for kind in sources}
    rows = [
        [kind, f"{seconds:.2f}", f"{best['folder'][0] / seconds:.0%}", "yes" if ages == best["folder"][2] else "no"]
        for kind, (seconds, _, ages) in best.items()
    ]
    return table(f"Speed on {os.cpu_count()} cores", ["Source", "Seconds", "Of the folder's speed", "Same ages"], rows)


def memory(work: Path) -> str:
    """The pictures are small and show no face, so that what grows with their number stands out."""
    Image.effect_noise((64, 64), 20).save(file := BytesIO(), "JPEG")
    peaks = []
    for count in (5_000, 50_000):
        sources = pack({f"{n:05}.jpg": file.getvalue() + str(n).encode() for n in range(count)}, work / str(count))
        peaks.append({kind: f"{estimate(source)[1]:.0f}" for kind, source in sources.items()})
    rows = [[kind, *(one[kind] for one in peaks)] for kind in peaks[0]]
    return table("Peak memory, MiB", ["Source", "5,000 pictures", "50,000"], rows)


@click.command()
@click.argument("photos", required=False, type=click.Path(exists=True, file_okay=False, path_type=Path))
def main(photos: Path | None) -> None:
    """Time each source on the folder PHOTOS or, with no folder, measure its memory."""
    with TemporaryDirectory() as work:
        click.echo(speed(photos, Path(work)) if photos else memory(Path(work)))


if __name__ == "__main__":
    main()
