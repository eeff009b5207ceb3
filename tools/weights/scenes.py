"""The detector's training pictures, with their faces."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from howold.faces import BundledDetector, boxes
from howold.media import open_picture
from howold.media.folders import expand
from howold.training.data.cache import Cache

FACE = np.dtype([("box", float, 4), ("landmarks", complex, 5), ("hidden", float)])
"""Left, top, right and bottom; five points, x + iy; and the share of the face that is hidden. NaN where unknown."""
Faces = NDArray[Any]

_SAME_FACE_IOU, _OTHER_FACE_IOU = 0.5, 0.1
_HIDDEN_BY_MASK = 0.5


@dataclass(frozen=True)
class Scene:
    path: Path
    faces: Faces
    hard_negatives: Faces | None = None
    """False positives, such as an animal's face. If there are any, the scene's views are centred on them."""


def _held_out(data: Path, name: str) -> set[str]:
    return {Path(line).name for line in (data / "detection" / f"{name}_held_out.txt").read_text().split()}


def _boxed(corners: Any, hidden: Any = np.nan) -> Faces:
    faces = np.empty(len(corners), FACE)
    faces["box"], faces["hidden"] = np.array(corners, float).reshape(-1, 4), hidden
    faces["landmarks"] = complex(np.nan, np.nan)
    return faces[boxes.areas(faces["box"]) > 0]


def wider_scenes(data: Path) -> dict[Path, Faces]:
    """Returns each of WIDER FACE's validation scenes that is not held out, with its boxes."""
    paths, held_out = {path.name: path for path in (data / "wider").rglob("*.jpg")}, _held_out(data, "wider")
    scenes = {}
    for entry in (data / "wider-labels" / "labelv2.txt").read_text().split("#")[1:]:
        header, *rows = entry.strip().splitlines()
        if (name := Path(header.split()[0]).name) not in held_out:
            scenes[paths[name]] = _boxed([row.split()[:4] for row in rows], hidden=0)
    return scenes


def voc_scenes(data: Path) -> tuple[dict[Path, Faces], dict[Path, Faces]]:
    """Returns MAFA's scenes of covered faces, and the scenes from WIDER FACE's training set that come with them."""
    validation = {path.stem for path in (data / "wider").rglob("*.jpg")}
    covered, plain = {}, {}
    for labels in sorted((data / "mafa-wider" / "Annotations").glob("*.xml")):
        path, objects = data / "mafa-wider" / "JPEGImages" / f"{labels.stem}.jpg", labels.read_text().split("<object>")
        corners = [re.findall(r"<[xy]m(?:in|ax)>(.*?)<", entry) for entry in objects[1:]]
        if labels.stem.startswith("test_"):  # a face of MAFA's with no mask may be behind a hand
            covered[path] = _boxed(corners, [_HIDDEN_BY_MASK if "HaveMask" in o else np.nan for o in objects[1:]])
        elif labels.stem not in validation:
            plain[path] = _boxed(corners)
    return covered, plain


def object_pictures(data: Path) -> list[Path]:
    held_out = _held_out(data, "objects")
    return [path for path in pictures_in(data / "objects") if path.name not in held_out]


def pictures_in(folder: Path) -> list[Path]:
    return [Path(path) for path in expand(folder) if isinstance(path, str)]


def detected(path: Path, detector: BundledDetector, cache: Cache, key: str) -> Faces:
    if (stored := cache.get(key := f"{key} {path.resolve()}")) is None:
        rows = [(face.box, face.landmarks, 0) for face in detector.detect(open_picture(path))]
        cache.put([(key, stored := np.array(rows, FACE).tobytes())])
    return np.frombuffer(stored, FACE)


def with_landmarks(known: Faces, detections: Faces) -> Faces:
    """Adds model-labelled landmarks to the known boxes, from the matching detections."""
    faces = known.copy()
    for face in detections:
        faces["landmarks"][boxes.iou(face["box"], known["box"]) > _SAME_FACE_IOU] = face["landmarks"]
    return faces


def apart_from(known: Faces, detections: Faces) -> Faces:
    apart = [boxes.iou(face["box"], known["box"]).max(initial=0) < _OTHER_FACE_IOU for face in detections]
    return detections[np.array(apart, bool)]
