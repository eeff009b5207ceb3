"""The shipped models side by side: `python -m benchmarks.models DATA`."""

import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from io import BytesIO
from pathlib import Path

import click
import numpy as np
from PIL import Image, ImageOps

import howold
from benchmarks.accuracy import BANDS
from benchmarks.tables import table
from howold.datasets import DataSet, read_dataset
from howold.datasets.predict import Portrait, Prediction, predict, predict_one
from howold.datasets.sampling import sampled
from howold.faces import Framing
from howold.media import Picture
from howold.parallel import map_list
from howold.scoring.metrics import SMALLEST_SPREAD

SETS = {
    "test": {"UTKFace": "utkface/test", "FG-NET": "fgnet", "APPA-REAL": "appa-real/test.csv"},
    "val": {"UTKFace": "utkface/val", "APPA-REAL": "appa-real/val.csv"},
}
_STEADINESS_PHOTOS, _SPEED_PHOTOS = 400, 200

Models = dict[str, howold.Model]
Sets = dict[str, DataSet]


def _columns(predictions: Sequence[Prediction], target: str = "real") -> np.ndarray:
    """Returns the true age, the estimate, the ends of its interval and the crowd's spread, for each face found."""
    found = [(p.sample, p.answer.estimate(target)) for p in predictions if p.answer]
    return np.array([(s.label(target), e.age, *e.interval(), s.apparent_std) for s, e in found], float).T


def errors(models: Models, sets: Sets) -> str:
    columns = []
    for model in models.values():
        predicted, cells = {name: list(predict(model, dataset)) for name, dataset in sets.items()}, {}
        for name, target in [*((name, "real") for name in sets), ("APPA-REAL", "apparent")]:
            truth, age, low, high, spread = _columns(predicted[name], target)
            covered, found = (low <= truth) & (truth <= high), len(truth) / len(predicted[name])
            cells[f"{name}, {target} age: MAE, coverage, faces found"] = (
                f"{abs(age - truth).mean():.2f}, {covered.mean():.1%}, {found:.1%}"
            )
        epsilon = 1 - np.exp(-((age - truth) ** 2) / (2 * spread.clip(min=SMALLEST_SPREAD) ** 2))
        cells["APPA-REAL, apparent age: ε"] = f"{epsilon.mean():.3f}"
        truth, age, *_ = _columns(predicted["APPA-REAL"])
        cells["APPA-REAL, real age: bias at 70+"] = f"{(age - truth)[truth >= 70].mean():+.1f}"
        truth, _, low, *_ = _columns([p for name in sets if name != "UTKFace" for p in predicted[name]])
        threshold = np.quantile(low[(truth >= 13) & (truth < 18)], 0.95)
        cells["Ages 25-35 passed where 5% of ages 13-17 pass"] = f"{(low > threshold)[_is_adult(truth)].mean():.0%}"
        truth, age, low, high, _ = _columns(predicted.get("FG-NET", predicted["APPA-REAL"]))
        bands = [((low <= truth) & (truth <= high))[(age.round() >= a) & (age.round() < b)] for a, b in BANDS[:7]]
        cells["Coverage in the predicted bands 0-2 to 50-59"] = ", ".join(f"{band.mean():.0%}" for band in bands)
        columns.append(cells)
    return table("Error", ["", *models], ([row, *(cells[row] for cells in columns)] for row in columns[0]))


def _is_adult(age: np.ndarray) -> np.ndarray:
    return (age >= 25) & (age < 36)


def _jpeg(photo: Portrait) -> Image.Image:
    photo.picture().whole().save(file := BytesIO(), "JPEG", quality=40)
    return Image.open(file)


def _close_up(photo: Portrait) -> Image.Image:
    return Framing(256, 0.85).crop(photo.picture(), photo.face().landmarks)


def _backlit(photo: Portrait) -> Image.Image:
    return photo.picture().whole().point(lambda level: round(20 + 110 * (level / 255) ** 1.6))


def steadiness(models: Models, sets: Sets) -> str:
    appa = sets["APPA-REAL"]
    anyone = sampled(appa, _STEADINESS_PHOTOS, 0)
    minors = replace(appa, samples=[sample for sample in appa.samples if sample.age < 18])

    def ages(model: howold.Model, dataset: DataSet, target: str, change: Callable | None = None) -> np.ndarray:
        detector = model.load_detector()

        def one(sample: howold.datasets.Sample) -> float | None:
            if (photo := Portrait(dataset, sample, detector)).face() and change:
                photo = Portrait(replace(dataset, pictures={sample.name: Picture.of(change(photo))}), sample, detector)
            return (answer := predict_one(model, photo).answer) and answer.estimate(target).age

        return np.array(map_list(one, dataset.samples), float)

    rows = []
    for name, model in models.items():
        looks, changes = ages(model, anyone, "apparent"), (lambda p: ImageOps.mirror(p.picture().whole()), _jpeg)
        shifts = [f"{np.nanstd(ages(model, anyone, 'apparent', change) - looks):.2f}" for change in changes]
        read = [ages(model, minors, "real", change) for change in (None, _close_up, _backlit)]
        rows.append([name, *shifts, *(f"{(age[~np.isnan(age)] >= 18).mean():.1%}" for age in read)])
    header = ["", "Mirror: shift", "JPEG quality 40: shift", "Minors read as adults", "In close-up", "Backlit"]
    return table("Steadiness", header, rows)


def checks(models: Models, sets: Sets) -> str:
    """`howold.check` of whole photos, for 18."""
    photos = [(dataset.source(sample), sample.age) for dataset in sets.values() for sample in dataset.samples]
    teenagers = [path for path, age in photos if 13 <= age < 18]
    adults = [path for path, age in photos if _is_adult(age)]
    rows = []
    for name, model in models.items():
        for rate in (0.01, 0.05):
            passed = [
                sum(map(bool, howold.check(paths, 18, model, false_accept_rate=rate))) for paths in (teenagers, adults)
            ]
            rows.append([name, f"{rate:.0%}", f"{passed[0]} of {len(teenagers)}", f"{passed[1] / len(adults):.1%}"])
    return table("Checking for 18", ["", "Rate", "Ages 13-17 that pass", "Ages 25-35 that pass"], rows)


def speed(models: Models, sets: Sets) -> str:
    dataset, rows = sets.get("FG-NET", sets["APPA-REAL"]), []
    paths = [dataset.source(sample) for sample in dataset.samples[:_SPEED_PHOTOS]]
    for name, model in models.items():
        howold.estimate(paths[:2], model)
        start = time.perf_counter()
        howold.estimate(paths, model)
        rows.append([name, f"{len(paths) / (time.perf_counter() - start):.0f}"])
    return table("Speed, on all cores", ["", "Photos a second"], rows)


PARTS = {part.__name__: part for part in (errors, steadiness, checks, speed)}


@click.command()
@click.argument("data", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option("-m", "--model", "names", multiple=True, default=["default", "accurate", "open"], help="May be repeated.")
@click.option("--only", type=click.Choice(list(PARTS)), multiple=True, help="Run just this part; may be repeated.")
@click.option("--split", type=click.Choice(list(SETS)), default="test", help="Choose settings on val only.")
def main(data: Path, names: tuple[str, ...], only: tuple[str, ...], split: str) -> None:
    models = {name: howold.load_model(name) for name in names}
    sets = {name: read_dataset(data / place) for name, place in SETS[split].items()}
    for part in only or PARTS:
        click.echo(PARTS[part](models, sets))


if __name__ == "__main__":
    main()
