"""Whom `howold.check` passes: `python -m benchmarks.checks DATA`."""

from collections.abc import Callable, Iterator, Sequence
from itertools import islice
from pathlib import Path

import click
import numpy as np
from PIL import Image, ImageOps

import howold
from benchmarks.detection import wider_labels
from benchmarks.scenes import SPOILERS, Portrait, side_by_side
from benchmarks.tables import table
from howold.datasets import read_dataset
from howold.faces.boxes import areas, iou
from howold.faces.location import prominence
from howold.media import open_picture
from howold.parallel import map_list

SETS = {
    "test": {"UTKFace": "utkface/test", "FG-NET": "fgnet", "APPA-REAL": "appa-real/test.csv"},
    "val": {"UTKFace": "utkface/val", "APPA-REAL": "appa-real/val.csv"},
}
LIMITS, RATES = (13, 16, 18, 21), (0.01, 0.05)

Photos = list[tuple[Path, float]]


@click.command()
@click.argument("data", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option("--split", type=click.Choice(list(SETS)), default="test", help="Choose settings on val only.")
@click.option("--scenes", default=200, help="Of each kind.")
def main(data: Path, split: str, scenes: int) -> None:
    photos = {}
    for name, place in (SETS[split] | {"All-Age-Faces": f"all-age-faces/{split}.csv"}).items():
        dataset = read_dataset(data / place)
        photos[name] = [(dataset.source(sample), sample.age) for sample in dataset.samples]
    whole_heads = [photo for name in SETS[split] if name != "UTKFace" for photo in photos[name]]
    click.echo(hidden_children(whole_heads, scenes))
    if split == "test":
        click.echo(false_alarms(data))
    judged = {name: _judged(some) for name, some in photos.items()}
    click.echo(near_limits([face for name in SETS[split] for face in judged[name]]))
    click.echo(by_set(judged))


def hidden_children(photos: Photos, count: int) -> str:
    """Each adult passes alone, so only the child can stop a scene."""

    def portraits(youngest: int, oldest: int) -> Iterator[Portrait]:
        paths = [path for path, age in photos if youngest <= age <= oldest]
        return filter(None, (Portrait.of(paths[n]) for n in np.random.default_rng(0).permutation(len(paths))))

    adults = list(islice((one for one in portraits(36, 100) if howold.check(one.image, 18)), count))
    children, rows = list(islice(portraits(0, 12), count)), []
    for kind, spoil in SPOILERS.items():
        spoilt = [spoil(child, np.random.default_rng(seed)) for seed, child in enumerate(children)]
        found = map_list(lambda image: bool(howold.estimate(image, min_size=0)), spoilt)
        passed = map_list(
            lambda pair: bool(howold.check(side_by_side(pair[0].image, pair[1]), 18)),
            [*zip(adults, spoilt, strict=False)],
        )
        rows.append([kind, f"{np.mean(found):.1%}", f"{sum(passed)} of {len(passed)}"])
    return table("A child who is hard to see", ["The child", "Found alone", "Scenes with an adult that pass"], rows)


def false_alarms(data: Path) -> str:
    """On the held-out WIDER FACE scenes with one or two faces, all of 64 px or more. Every face in them is labelled."""
    labels, names = wider_labels(data), (data / "detection" / "wider_held_out.txt").read_text().split()
    scenes = {path: np.array(labels[path]) for path in (data / "wider" / name for name in names)}
    scenes = {path: boxes for path, boxes in scenes.items() if 0 < len(boxes) <= 2 and areas(boxes).min() >= 64**2}

    def is_stopped(path: Path, zoom: int) -> bool:
        found = howold.check(ImageOps.scale(Image.open(path), zoom), 18).faces
        boxes = (
            np.array([x, y, x + w, y + h]) / zoom for x, y, w, h in (face.box for face in [*found, *found.skipped])
        )
        return any(iou(box, scenes[path]).max() < 0.2 for box in boxes)

    rows = [
        [f"{1024 * zoom} px", f"{sum(is_stopped(path, zoom) for path in scenes)} of {len(scenes)}"] for zoom in (1, 4)
    ]
    return table("Whole photos in which a check sees or suspects an unlabelled face", ["Width", "Photos"], rows)


Judged = tuple[float, howold.Face | None, howold.Result]


def _judged(photos: Photos) -> list[Judged]:
    """The true age, the large central face, and all that the photo gave."""
    estimator = howold.Estimator(thorough=True)

    def judge(photo: tuple[Path, float]) -> Judged:
        result = estimator.attempt(picture := open_picture(photo[0]))
        size = picture.width, picture.height
        face = max(result, key=lambda f: prominence((*f.box[:2], *np.add(f.box[:2], f.box[2:])), size), default=None)
        return photo[1], face, result

    return map_list(judge, photos)


def _share(judged: Sequence[Judged], youngest: int, oldest: int, holds: Callable[[howold.Face], bool]) -> str:
    outcomes = [holds(face) for age, face, _ in judged if face and youngest <= age <= oldest]
    return f"{np.mean(outcomes):.1%} ({sum(outcomes)}/{len(outcomes)})"


def _called(decision: str, limit: int, rate: float) -> Callable[[howold.Face], bool]:
    return lambda face: face.decide(limit, rate) == decision


def near_limits(judged: Sequence[Judged]) -> str:
    rows = [
        [
            limit,
            f"{rate:.0%}",
            _share(judged, limit - 5, limit - 1, over := _called("over", limit, rate)),
            _share(judged, limit - 1, limit - 1, over),
            _share(judged, limit, limit + 4, _called("under", limit, rate)),
            _share(judged, limit + 7, limit + 17, over),
        ]
        for limit in LIMITS
        for rate in RATES
    ]
    titles = ["Five years under: `over`", "One year under: `over`", "Five years from it: `under`"]
    return table("Around each limit", ["Limit", "Rate", *titles, "7 to 17 years over: `over`"], rows)


def by_set(sets: dict[str, list[Judged]]) -> str:
    over, rows = _called("over", 18, 0.01), []
    for name, judged in sets.items():
        teenagers = [bool(result.check(18)) for age, _, result in judged if 13 <= age <= 17]
        lone = [bool(result.check(18)) for age, _, result in judged if age >= 36 and len(result) == 1]
        rows.append(
            [
                name,
                _share(judged, 13, 17, lambda face: face.age >= 18),
                _share(judged, 13, 17, lambda face: face.age >= 25),
                *(_share(judged, *ages, over) for ages in ((0, 12), (13, 17), (18, 24), (25, 35), (36, 200))),
                f"{sum(teenagers)} of {len(teenagers)}",
                f"{np.mean(lone):.1%}",
                _share(judged, 0, 12, _called("under", 18, 0.01)),
            ]
        )
    titles = [f"{ages}: `over`" for ages in ("0-12", "13-17", "18-24", "25-35", "36+")]
    header = [
        "",
        "13-17: read as 18+",
        "Read as 25+",
        *titles,
        "13-17: photo passes",
        "Lone 36+: photo passes",
        "0-12: `under`",
    ]
    return table("Checking for 18 at 1%", header, rows)


if __name__ == "__main__":
    main()
