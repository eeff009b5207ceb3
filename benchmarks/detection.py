"""Faces found and faces imagined, on pictures that the detector never trained on."""

from collections.abc import Iterator
from pathlib import Path
from xml.etree import ElementTree

import numpy as np

from benchmarks.contender import Contender
from benchmarks.tables import table
from howold.faces.boxes import areas, iou

# Model-labelled: held-out object pictures whose detected faces are all people, dolls or drawings.
# A picture that is not listed counts as false, so look at any that a new detector adds.
PEOPLE = Path(__file__).with_name("objects_with_people.txt")


def measure(ours: Contender, peer: Contender, data: Path, work: Path) -> Iterator[str]:
    scenes = [data / "wider" / name for name in (data / "detection" / "wider_held_out.txt").read_text().split()]
    objects = [data / "objects" / name for name in (data / "detection" / "objects_held_out.txt").read_text().split()]
    pets = sorted((data / "pets" / "test").iterdir())
    people = PEOPLE.read_text().split()
    photos = sorted((data / "formats" / "photos").iterdir())
    faceless = sorted(path for kind in ("exif", "heic", "mpo") for path in (data / "formats" / kind).iterdir())
    labels, (masked, bare) = wider_labels(data), _mask_labels(data)

    columns = []
    for contender in (ours, peer):
        in_scenes, in_photos = contender.faces(scenes), contender.faces(photos)
        false = [path.name for path in contender.faces(objects) if path.name not in people]
        columns.append(
            [
                *(_recall_and_precision(scenes, in_scenes, labels, smallest) for smallest in (64, 32)),
                _average_precision(
                    scenes, ours.faces(scenes, "--min-score=0") if contender is ours else in_scenes, labels
                ),
                _recall_and_precision([*masked], contender.faces([*masked]), masked, 32, bare),
                f"{len(false)} of {len(objects)}",
                f"{len(contender.faces(pets))} of {len(pets)}",
                ", ".join(str(len(in_photos[path])) for path in photos),
                f"{len(ours.faces(faceless))} of {len(faceless)}" if contender is ours else "cannot read HEIC",
            ]
        )
    titles = [
        "WIDER held-out, faces of 64 px or more: recall / precision",
        "The same, 32 px or more",
        "Average precision, 40 px or more (howold with `--min-score 0`)",
        "Really masked faces of 32 px or more: recall / precision",
        "Object pictures with a false face",
        "Cats and dogs with a false face",
        f"Faces in {', '.join(path.stem for path in photos)}",
        "EXIF, HEIC and MPO files with a false face",
    ]
    yield table("FaceLocation", ["", "howold", "Peer"], zip(titles, *columns, strict=True))


def wider_labels(data: Path) -> dict[Path, list[list[float]]]:
    labels: dict[Path, list[list[float]]] = {}
    for line in (data / "wider-labels" / "labelv2.txt").read_text().splitlines():
        if line.startswith("#"):
            boxes = labels[data / "wider" / line.split()[1]] = []
        else:
            boxes.append([float(value) for value in line.split()[:4]])
    return labels


def _mask_labels(data: Path) -> tuple[dict[Path, list[list[float]]], ...]:
    """The boxes of masked faces, and those of the other faces."""
    masked, bare = {}, {}
    for file in sorted((data / "masks" / "annotations").glob("*.xml")):
        picture = data / "masks" / "images" / f"{file.stem}.png"
        masked[picture], bare[picture] = [], []
        for face in ElementTree.parse(file).iter("object"):
            box = [float(face.findtext(f"bndbox/{edge}")) for edge in ("xmin", "ymin", "xmax", "ymax")]
            (masked if face.findtext("name") == "with_mask" else bare)[picture].append(box)
    return masked, bare


def _recall_and_precision(
    scenes: list[Path], found: dict[Path, list[dict]], labels: dict, smallest: int, ignored: dict | None = None
) -> str:
    hits, wanted = _hits(scenes, found, labels, smallest, ignored)
    return f"{hits.sum() / wanted:.1%} / {hits.mean():.1%} of {wanted:,}"


def _average_precision(scenes: list[Path], found: dict[Path, list[dict]], labels: dict) -> str:
    hits, wanted = _hits(scenes, found, labels, 40)
    precision = hits.cumsum() / np.arange(1, len(hits) + 1)
    return f"{np.maximum.accumulate(precision[::-1])[::-1][hits].sum() / wanted:.3f}"


def _hits(
    scenes: list[Path], found: dict[Path, list[dict]], labels: dict, smallest: int, ignored: dict | None = None
) -> tuple[np.ndarray, int]:
    """Whether each detection is a face, surest first, and how many faces there are.

    A match needs IoU 0.5. Matches of smaller or `ignored` faces do not count, nor do smaller false detections.
    """
    judged, wanted = [], 0
    for scene in scenes:
        truth = np.array(labels[scene] + (ignored[scene] if ignored else [])).reshape(-1, 4)
        counted, free = areas(truth) >= smallest**2, np.ones(len(truth))
        counted[len(labels[scene]) :] = False
        wanted += counted.sum()
        for face in sorted(found[scene], key=lambda face: -face["score"]):
            box = np.array([face["x"], face["y"], face["x"] + face["width"], face["y"] + face["height"]])
            overlap = iou(box, truth) * free
            if hit := overlap.max(initial=0) >= 0.5:
                free[overlap.argmax()] = 0
            if counted[overlap.argmax()] if hit else areas(box) >= smallest**2:
                judged.append((face["score"], hit))
    return np.array([hit for _, hit in sorted(judged, key=lambda pair: -pair[0])]), wanted
