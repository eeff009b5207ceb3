import os
import platform
from pathlib import Path

import click

from benchmarks import accuracy, detection, speed
from benchmarks.contender import PEER, Contender

PARTS = {"speed": speed.measure, "detection": detection.measure, "accuracy": accuracy.measure}


@click.command()
@click.argument("data", type=click.Path(exists=True, file_okay=False, resolve_path=True, path_type=Path))
@click.option("--only", type=click.Choice(list(PARTS)), multiple=True, help="Run just this part; may be repeated.")
@click.option(
    "--work",
    type=click.Path(file_okay=False, resolve_path=True, path_type=Path),
    default=Path(__file__).parent / "work",
    help="Where the two environments, the made pictures and the plot go.",
)
def main(data: Path, only: tuple[str, ...], work: Path) -> None:
    """Install this checkout and the peer, measure both on DATA, and print Markdown tables.

    docs/benchmarks.md describes DATA. Run nothing else meanwhile.
    """
    ours, peer = (Contender.install(name, work) for name in ("ours", "peer"))
    click.echo(f"Python {platform.python_version()}, {platform.machine()}, {os.cpu_count()} cores; peer {PEER}\n")
    for part in only or PARTS:
        for text in PARTS[part](ours, peer, data, work):
            click.echo(text)


main()
