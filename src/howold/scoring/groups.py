"""The groups of pictures between which errors are compared."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from howold.ages import BAND_STARTS
from howold.datasets import DataSet
from howold.datasets.label_tables import PERSON_HEADINGS
from howold.datasets.table import heading
from howold.errors import DataError
from howold.scoring.metrics import Array

Groups = dict[str, NDArray[np.bool_]]

_USUAL_COLUMNS = ("gender", "sex", "race", "ethnicity")
_MOST_GROUPS = 30


def groupings(dataset: DataSet, truth: Array, asked: Sequence[str]) -> dict[str, Groups]:
    """Returns the groups by age band, gender and race where the data set has them, and by the columns asked for."""
    available = dataset.group_columns
    people = [sample.person or "" for sample in dataset.samples]
    of_people = [name for name in map(heading, asked) if name in PERSON_HEADINGS and any(people)]
    if unknown := [column for column in asked if heading(column) not in ("age", *available, *of_people)]:
        raise DataError(
            f"{dataset.name} has no column {unknown[0]} to group by; it has {', '.join(available) or 'none'}"
        )
    found = {"age": _by_age(dataset, truth)} | {column: _by_value(column, people) for column in of_people}
    for column in available:
        values = [sample.groups.get(column, "") for sample in dataset.samples]
        if column in map(heading, asked) or (column in _USUAL_COLUMNS and len(set(values)) <= _MOST_GROUPS):
            found[column] = _by_value(column, values)
    return {
        name: {label: members for label, members in groups.items() if members.any()} for name, groups in found.items()
    }


def check_groupings(dataset: DataSet, asked: Sequence[str]) -> None:
    """Raises now what `groupings` would raise after the work."""
    groupings(dataset, np.zeros(len(dataset.samples)), asked)


def _by_age(dataset: DataSet, truth: Array) -> Groups:
    if np.isnan(truth).all():
        return {f"{a}-{b}": np.array([s.band == (a, b) for s in dataset.samples]) for a, b in dataset.bands}
    groups = {f"{start}-{end - 1}": (start <= truth) & (truth < end) for start, end in pairwise(BAND_STARTS)}
    return groups | {f"{BAND_STARTS[-1]}+": truth >= BAND_STARTS[-1]}


def _by_value(column: str, values: list[str]) -> Groups:
    spellings = {value.casefold(): value for value in reversed(values) if value}
    if len(spellings) <= _MOST_GROUPS:
        folded = np.array([value.casefold() for value in values])
        return {spellings[key]: folded == key for key in sorted(spellings)}
    try:
        numbers = np.array([float(value.replace(",", ".") or "nan") for value in values])
    except ValueError as error:
        raise DataError(f"{column} has {len(spellings)} values; a column of text can have {_MOST_GROUPS}") from error
    # Tied values stay together, and each part is named by the values that it really holds.
    cuts = np.nanquantile(numbers, [0.25, 0.5, 0.75])
    quarter = np.where(np.isnan(numbers), -1, np.searchsorted(cuts, numbers))
    parts = [quarter == index for index in np.unique(quarter[quarter >= 0])]
    return {f"{numbers[part].min():.15g} to {numbers[part].max():.15g}": part for part in parts}
