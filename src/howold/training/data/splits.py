"""Keeping one person's pictures, and copies of one picture, on the same side of every split."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from howold.media.fingerprints import Fingerprints, near_pairs
from howold.training.data.faces import Face

Rows = NDArray[np.intp]


def groups_of(faces: Sequence[Face]) -> Rows:
    """The same number for the faces that must stay together."""
    first: dict[str, int] = {}
    links = [(row, first.setdefault(f.sample.person, row) if f.sample.person else row) for row, f in enumerate(faces)]
    rows, others = np.array([*links, *near_pairs([face.fingerprint for face in faces])]).T
    return connected_components(coo_array((np.ones(len(rows)), (rows, others)), shape=(len(faces),) * 2))[1]


def hold_out(rows: Rows, groups: Rows, count: int, seed: int) -> tuple[Rows, Rows]:
    """The rows that are left, and whole groups that come to at least `count`."""
    names, sizes = np.unique(groups[rows], return_counts=True)
    order = np.random.default_rng(seed).permutation(len(names))
    held = np.isin(groups[rows], names[order[: np.searchsorted(sizes[order].cumsum(), count) + 1]])
    return rows[~held], rows[held]


def folds(groups: Rows, count: int | None, seed: int) -> list[Rows]:
    """The rows of each fold. With no count, each group is a fold."""
    names, numbers = np.unique(groups, return_inverse=True)
    places = np.random.default_rng(seed).permutation(len(names))[numbers] % (count or len(names))
    return [np.flatnonzero(places == fold) for fold in np.unique(places)]


def apart_from(faces: Sequence[Face], others: Sequence[Face]) -> list[Face]:
    """Those that share no person or picture with `others`."""
    people = {face.sample.person for face in others if face.sample.person}
    marks = Fingerprints(face.fingerprint for face in others)
    return [face for face in faces if face.sample.person not in people and face.fingerprint not in marks]
