"""Each job through each interface, and at ten times the size: `python -m benchmarks.interfaces DATA`."""

import statistics
import time
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory

import click
import httpx

from benchmarks.bench import howold
from benchmarks.server import running_server
from benchmarks.speed import duration, phone_photos
from benchmarks.tables import table
from howold import Estimator
from howold.datasets import read_dataset
from howold.studies.compare import compare_faces
from howold.studies.explain import explain

ROUNDS, WARM_UP, USUAL = 5, 30, 140


def median_time(job: Callable[[], object]) -> str:
    times = []
    for _ in range(ROUNDS):
        start = time.perf_counter()
        job()
        times.append(time.perf_counter() - start)
    return duration(statistics.median(times))


def one_job(photo: Path, kind: str, client: httpx.Client, work: Path) -> list[list[str]]:
    quick, thorough, content = Estimator(), Estimator(thorough=True), photo.read_bytes()
    for _ in range(WARM_UP):  # a lone caller's second core is got ready during its first calls
        quick.estimate(photo)

    def post(path: str, *fields: str) -> None:
        client.post(path, files=dict.fromkeys(fields, content)).raise_for_status()

    jobs = {
        "estimate": (lambda: quick.estimate(photo), [photo], lambda: post("estimate", "file")),
        "estimate --over 18": (lambda: thorough.estimate(photo), [photo], lambda: post("estimate?over=18", "file")),
        "compare": (
            lambda: compare_faces(quick.estimate(photo), quick.estimate(photo)),
            [photo, photo],
            lambda: post("compare", "before", "after"),
        ),
        "explain": (lambda: explain(photo), [photo, "-o", work / "explained.png"], None),
    }
    return [
        [
            f"`{name}`, {kind}",
            median_time(call),
            median_time(lambda name=name, photos=photos: howold(*name.split(), *photos)),
            median_time(request) if request else "",
        ]
        for name, (call, photos, request) in jobs.items()
    ]


def many_photos(data: Path, count: int, work: Path) -> dict[str, str]:
    dataset, folder = read_dataset(data / "appa-real" / "val.csv"), work / str(count)
    for part in ("before", "after"):
        (folder / part).mkdir(parents=True)
    for number, sample in enumerate(dataset.samples[:count]):
        (folder / ("before", "after")[number % 2] / f"{number // 2}.jpg").symlink_to(dataset.source(sample).resolve())
    labelled = [data / "all-age-faces" / "test.csv", "--limit", count]
    commands = {
        "estimate": ["estimate", folder, "-o", work / f"{count}.csv"],
        "estimate --draw": ["estimate", folder, "--draw", work / f"drawn-{count}"],
        "compare --study": ["compare", folder / "before", folder / "after", "--study"],
        "bench -m default": ["bench", *labelled, "-m", "default", "--out", work / f"run-{count}"],
        "calibrate": ["calibrate", *labelled, "--out", work / f"{count}.onnx"],
    }
    return {name: f"{howold(*arguments)[0]:.1f} s" for name, arguments in commands.items()}


@click.command()
@click.argument("data", type=click.Path(exists=True, file_okay=False, path_type=Path))
def main(data: Path) -> None:
    with TemporaryDirectory() as scratch:
        photos = {
            "a small photo": min((data / "fgnet").iterdir()),
            "12 megapixels": phone_photos(data / "formats" / "photos", Path(scratch))["one face"],
        }
        with running_server() as server, httpx.Client(base_url=f"http://127.0.0.1:{server.port}/v1/") as client:
            rows = [row for kind, photo in photos.items() for row in one_job(photo, kind, client, Path(scratch))]
        click.echo(table("One job", ["", "Library, warm", "Whole command", "HTTP, warm"], rows))
        usual, tenfold = (many_photos(data, count, Path(scratch)) for count in (USUAL, 10 * USUAL))
    rows = [[f"`{name}`", usual[name], tenfold[name]] for name in usual]
    click.echo(table("Whole commands", ["", f"{USUAL} photos", f"{10 * USUAL:,} photos"], rows))


if __name__ == "__main__":
    main()
