"""What each way of placing a face costs in age error: `python -m benchmarks.detectors DATA YUNET.onnx`."""

import csv
import sys
from pathlib import Path
from statistics import fmean

import howold
from howold.media import open_picture

PICTURES = 200


def main(data: Path, yunet_file: str) -> None:
    folder = data / "appa-real"
    with (folder / "val.csv").open(encoding="utf-8") as file:
        labels = list(csv.DictReader(file))[::7][:PICTURES]
    bundled, yunet = howold.Estimator(cropped=True), howold.Estimator(cropped=True, detector=yunet_file)
    true_ages, ages = [], []
    for label in labels:
        picture = open_picture(folder / label["file"])
        (ours,), (theirs,) = bundled.estimate(picture), yunet.estimate(picture)
        if ours.score is None or theirs.score is None:
            continue
        x, y, width, height = theirs.box
        side = (width * height) ** 0.5
        square = x + (width - side) / 2, y + (height - side) / 2 + 0.08 * side, side, side
        faces = {
            "Bundled detector": ours,
            "YuNet": theirs,
            "`boxes=` from YuNet, with landmarks from the bundled detector": howold.estimate(
                picture, boxes=[theirs.box]
            )[0],
            "A detector that gives only YuNet's boxes": _box_only(picture, theirs.box),
            "A detector that gives only square boxes, from brows to chin": _box_only(picture, square),
        }
        true_ages.append(float(label["age"]))
        ages.append({name: face.age for name, face in faces.items()})
    print(f"{len(ages)} pictures\n\n| Faces placed by | MAE | Mean distance from the default's age |\n|---|---|---|")
    for name in ages[0]:
        error = fmean(abs(row[name] - age) for row, age in zip(ages, true_ages, strict=True))
        print(f"| {name} | {error:.2f} | {fmean(abs(row[name] - row['Bundled detector']) for row in ages):.2f} |")


def _box_only(picture: object, box: tuple[float, ...]) -> howold.Face:
    return howold.estimate(picture, detector=lambda image: [box])[0]


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2])
