"""Keeping one person's pictures, and copies of one picture, on the same side of every split."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from howold.media.fingerprints import Fingerprints, near_pairs
from howold.training.data.faces import LabelledFace

Rows = NDArray[np.intp]


def groups_of(faces: Sequence[LabelledFace]) -> Rows:
    """Returns a group number for each face. One person's faces, and copies of one picture, share a number."""
    first: dict[str, int] = {}
    links = [(row, first.setdefault(f.sample.person, row) if f.sample.person else row) for row, f in enumerate(faces)]
    rows, others = np.array([*links, *near_pairs([face.fingerprint for face in faces])]).T
    return connected_components(coo_array((np.ones(len(rows)), (rows, others)), shape=(len(faces),) * 2))[1]


def hold_out(rows: Rows, groups: Rows, count: int, seed: int) -> tuple[Rows, Rows]:
    """Returns the remaining rows, and held-out rows: whole groups with at least `count` faces in all."""
    names, sizes = np.unique(groups[rows], return_counts=True)
    order = np.random.default_rng(seed).permutation(len(names))
    held = np.isin(groups[rows], names[order[: np.searchsorted(sizes[order].cumsum(), count) + 1]])
    return rows[~held], rows[held]


def folds(groups: Rows, count: int | None, seed: int) -> list[Rows]:
    """Returns the rows of each fold. With no count, each group is a fold."""
    names, numbers = np.unique(groups, return_inverse=True)
    fold_of = np.random.default_rng(seed).permutation(len(names))[numbers] % (count or len(names))
    return [np.flatnonzero(fold_of == fold) for fold in np.unique(fold_of)]


def apart_from(faces: Sequence[LabelledFace], others: Sequence[LabelledFace]) -> list[LabelledFace]:
    """Returns the faces that share no person or picture with `others`."""
    people = {face.sample.person for face in others if face.sample.person}
    fingerprints = Fingerprints(face.fingerprint for face in others)
    return [face for face in faces if face.sample.person not in people and face.fingerprint not in fingerprints]
