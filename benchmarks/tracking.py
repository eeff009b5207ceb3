"""`python -m benchmarks.tracking DATA`: how often video joins two people in one row, or splits one into several."""

from collections import Counter
from collections.abc import Iterable
from pathlib import Path

import click

import howold
from benchmarks.clips import KINDS, Clip, labelled_photos
from benchmarks.tables import table


def tally(clip: Clip, people: Iterable[howold.Person]) -> Counter[str]:
    """A row is joined if even one of its frames clearly shows a second person."""
    rows = [
        {clip.who(time, (left + right) / 2, (top + bottom) / 2) for time, left, top, right, bottom, _ in person.path}
        - {None}
        for person in people
    ]
    rows_each = Counter(actor for row in rows for actor in row)
    return Counter(
        joined=int(any(len(row) > 1 for row in rows)),
        people=len(rows_each),
        split=sum(count > 1 for count in rows_each.values()),
    )


@click.command()
@click.argument("data", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option("--clips", default=40, help="Number of clips of each kind.")
@click.option("--seed", default=1000, help="Seed of the first clip. The tracker was tuned on seeds under 100.")
@click.option("--thorough", is_flag=True, help="Scan as an age check does.")
@click.option("--model", default="default", help="Model to use. With open, faces are told apart by its features.")
def main(data: Path, clips: int, seed: int, thorough: bool, model: str) -> None:
    photos, estimator, rows = labelled_photos(data), howold.Estimator(model, thorough=thorough), []
    for kind in KINDS:
        made = (Clip.make(kind, photos, seed + number) for number in range(clips))
        total = sum((tally(clip, estimator.estimate_video(clip.video)) for clip in made), Counter[str]())
        name = kind.__name__.replace("_", " ").capitalize()
        rows.append([name, f"{total['joined']} of {clips}", f"{total['split']} of {total['people']}"])
    click.echo(table("Tracking", ["", "Clips with a joined row", "People split into several rows"], rows))


if __name__ == "__main__":
    main()
