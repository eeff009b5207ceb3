"""The records that every layout is read into."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike, NDArray

from howold.errors import DataError

OLDEST = 120

Band = tuple[int, int]
"""The first and last year of an age group."""

ADIENCE_BANDS: tuple[Band, ...] = ((0, 2), (4, 6), (8, 12), (15, 20), (25, 32), (38, 43), (48, 53), (60, 100))


def band_middle(band: Band) -> float:
    """Of its first twenty years, since an open band such as 70+ is mostly those."""
    first, last = band
    return (first + min(last, first + 20)) / 2


def nearest_band(age: ArrayLike, bands: Sequence[Band]) -> NDArray[np.intp]:
    """The index of the band that holds each age or, for an age between bands, of the nearest."""
    boundaries = [(below[1] + above[0]) / 2 for below, above in pairwise(bands)]
    return np.searchsorted(boundaries, np.asarray(age), side="right")


@dataclass(frozen=True, slots=True)
class Sample:
    """A picture and the labels of its large central face."""

    name: str
    """The picture's path within its data set."""
    age: float | None = None
    apparent_age: float | None = None
    apparent_std: float | None = None
    band: Band | None = None
    person: str | None = None
    groups: dict[str, str] = field(default_factory=dict)
    """Whatever else the data set says, such as gender; used only to compare errors."""
    line: int | None = field(default=None, compare=False)
    """In the table that it came from."""

    def __str__(self) -> str:
        return f"line {self.line}: {self.name}" if self.line else self.name

    def label(self, target: str) -> float | None:
        """The "real" or the "apparent" age."""
        return self.apparent_age if target == "apparent" else self.age

    @property
    def identity(self) -> str:
        """Who is shown. A picture of no named person stands alone."""
        return self.person or self.name

    @property
    def any_age(self) -> float:
        """The real age, or else the apparent one, or else the middle of the band."""
        return next(age for age in (self.age, self.apparent_age, band_middle(self.band or (0, 0))) if age is not None)


@dataclass(frozen=True)
class DataSet:
    name: str
    folder: Path
    samples: list[Sample]
    label_source: str
    bands: tuple[Band, ...] = ADIENCE_BANDS
    """The age groups in which exact and 1-off accuracy are counted."""
    notes: tuple[str, ...] = ()
    read_from: str = ""
    """The table or the layout that gave the labels, in words."""

    @property
    def group_columns(self) -> list[str]:
        return list(dict.fromkeys(column for sample in self.samples for column in sample.groups))

    def path(self, sample: Sample) -> Path:
        return self.folder / sample.name

    def check_pictures(self) -> None:
        if missing := [sample for sample in self.samples if not self.path(sample).is_file()]:
            named = "".join(f"\n  {sample}" for sample in missing[:10])
            raise DataError(f"{len(missing):,} of the pictures of {self.name} are not in {self.folder}:{named}")
