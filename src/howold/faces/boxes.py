"""Geometry on the detector's proposals: rows of score, box, five (x, y) landmarks and the face's hidden share."""

import numpy as np
from numpy.typing import NDArray

Rows = NDArray[np.float64]

SCORE, BOX, LANDMARKS, HIDDEN = 0, slice(1, 5), slice(5, 15), 15
XS, YS = slice(1, 15, 2), slice(2, 15, 2)

_SAME_FACE_IOU = 0.35
_AGREEING_IOU = 0.5


def landmarks(row: Rows) -> NDArray[np.complex128]:
    return row[5:HIDDEN:2] + 1j * row[6:HIDDEN:2]


def areas(boxes: Rows) -> Rows:
    return (boxes[..., 2] - boxes[..., 0]) * (boxes[..., 3] - boxes[..., 1])


def centre(box: Rows) -> complex:
    return complex(box[0] + box[2], box[1] + box[3]) / 2


def moved(box: Rows, new_centre: complex, scale: float) -> Rows:
    """A box of the same shape, `scale` times the size, around `new_centre`."""
    middle, half = np.array([new_centre.real, new_centre.imag]), (box[2:] - box[:2]) * scale / 2
    return np.concatenate([middle - half, middle + half])


def shared_areas(box: Rows, others: Rows) -> Rows:
    sides = np.maximum(np.minimum(box[2:], others[:, 2:]) - np.maximum(box[:2], others[:, :2]), 0)
    return sides[:, 0] * sides[:, 1]


def iou(box: Rows, others: Rows) -> Rows:
    """Intersection over union of one box with each of `others`."""
    shared = shared_areas(box, others)
    return shared / (areas(box) + areas(others) - shared)


def merge(rows: Rows) -> Rows:
    """One row per face, best first: its best score, and the score-weighted mean of the strong proposals that agree."""
    rows = rows[np.argsort(-rows[:, SCORE], kind="stable")]
    faces = []
    while len(rows):
        overlap = iou(rows[0, BOX], rows[:, BOX])
        agreeing = rows[(overlap > _AGREEING_IOU) & (rows[:, SCORE] >= rows[0, SCORE] / 2)]
        face = agreeing[:, SCORE] @ agreeing / agreeing[:, SCORE].sum()
        face[SCORE] = rows[0, SCORE]
        faces.append(face)
        rows = rows[overlap <= _SAME_FACE_IOU]
    return np.array(faces).reshape(-1, rows.shape[1])
