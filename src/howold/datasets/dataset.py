"""The records that every layout is read into."""

import hashlib
import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from howold.datasets.storage import ArchivedPictures
from howold.errors import DataError, PictureError
from howold.media.members import Member
from howold.media.sources import Source, open_picture

Band = tuple[int, int]
"""The first and last year of an age group."""

ADIENCE_BANDS: tuple[Band, ...] = ((0, 2), (4, 6), (8, 12), (15, 20), (25, 32), (38, 43), (48, 53), (60, 100))


def band_middle(band: Band) -> float:
    """Returns the middle of the band's first twenty years, since an open band such as 70+ is mostly those."""
    first, last = band
    return (first + min(last, first + 20)) / 2


def nearest_band(age: ArrayLike, bands: Sequence[Band]) -> NDArray[np.intp]:
    """Returns the index of the band that holds each age or, for an age between bands, of the nearest."""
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
    """Its line in the table that it came from."""
    key: str | None = field(default=None, compare=False)
    """The picture's own name or key, where `name` gives its place in an archive."""

    def __str__(self) -> str:
        return f"line {self.line}: {self.name}" if self.line else self.name

    def label(self, target: str) -> float | None:
        """Returns the "real" or the "apparent" age."""
        return self.apparent_age if target == "apparent" else self.age

    @property
    def identity(self) -> str:
        """Who is shown. A picture of no named person stands alone."""
        return self.person or self.name

    @property
    def any_age(self) -> float:
        """The real age, or else the apparent one, or else the middle of the band."""
        return next(age for age in (self.age, self.apparent_age, band_middle(self.band or (0, 0))) if age is not None)


@dataclass(frozen=True, repr=False)
class DataSet:
    """Labelled pictures, as `read_dataset` returns them."""

    name: str
    folder: Path
    """The folder or archive that the samples' names are relative to."""
    samples: list[Sample]
    label_source: str
    """How the labels were obtained, in words."""
    bands: tuple[Band, ...] = ADIENCE_BANDS
    """The age groups in which exact and 1-off accuracy are counted."""
    notes: tuple[str, ...] = ()
    read_from: str = ""
    """The table or the layout that gave the labels, in words."""
    pictures: Mapping[str, Source] = field(default_factory=dict, compare=False)
    """By sample name, the pictures that a data frame held."""
    archives: ArchivedPictures | None = field(default=None, compare=False)
    """The archives that hold the pictures, if they are not files on disk."""

    def __repr__(self) -> str:
        return f"<DataSet {self.name}: {len(self.samples):,} samples>"

    @property
    def group_columns(self) -> list[str]:
        return list(dict.fromkeys(column for sample in self.samples for column in sample.groups))

    def source(self, sample: Sample) -> Source:
        """Returns the sample's picture, for `open_picture`. It is not always a file on disk."""
        if sample.name in self.pictures:
            return self.pictures[sample.name]
        return (self.archives and self.archives.find(self.folder, sample.name)) or self.folder / sample.name

    def has_picture(self, sample: Sample) -> bool:
        """Returns whether the picture is present. It may still be unreadable."""
        source = self.source(sample)
        return not isinstance(source, str | os.PathLike) or os.path.isfile(source)  # noqa: PTH113 (never raises)

    def picture_bytes(self, sample: Sample) -> bytes | None:
        """Returns the picture's file content, or its pixels if it has no file, or None if it cannot be read."""
        source = self.source(sample)
        with suppress(OSError, PictureError):
            if isinstance(source, str | os.PathLike):
                return Path(source).read_bytes() if self.has_picture(sample) else None
            if isinstance(source, Member):
                return source.read()
            return source if isinstance(source, bytes) else open_picture(source).whole().tobytes()
        return None

    def picture_key(self, sample: Sample) -> str:
        """Returns a cache key for the picture. It changes when the picture does, and is the same in any data set."""
        source = self.source(sample)
        if isinstance(source, Member):
            return f"{_file_key(source.archive)} {source.name}"
        if not isinstance(source, str | os.PathLike):
            return hashlib.sha256(self.picture_bytes(sample) or b"").hexdigest()
        return _file_key(source) if self.has_picture(sample) else os.fspath(source)

    def check_pictures(self) -> None:
        """Raises DataError, listing the first few, if any picture is missing."""
        if missing := [sample for sample in self.samples if not self.has_picture(sample)]:
            named = "".join(f"\n  {sample}" for sample in missing[:10])
            raise DataError(f"{len(missing):,} of the pictures of {self.name} are not in {self.folder}:{named}")

    def to_dict(self) -> dict[str, Any]:
        """Returns the data set as JSON values, without its pictures."""
        record = {key: value for key, value in vars(self).items() if key not in ("pictures", "archives")}
        record |= {"folder": str(self.folder.resolve()), "samples": list(map(asdict, self.samples))}
        if self.archives:  # a link to a shard keeps its name
            record |= {"folder": str(self.folder.absolute()), "archives": list(map(str, self.archives.paths))}
        return record

    @classmethod
    def from_dict(cls, record: Mapping[str, Any]) -> "DataSet":
        """Returns the data set that `to_dict` described."""
        return cls(
            record["name"],
            Path(record["folder"]),
            [Sample(**sample | {"band": sample["band"] and tuple(sample["band"])}) for sample in record["samples"]],
            record["label_source"],
            tuple((first, last) for first, last in record["bands"]),
            tuple(record["notes"]),
            archives=ArchivedPictures(list(map(Path, record["archives"]))) if "archives" in record else None,
        )


def _file_key(file: str | os.PathLike[str]) -> str:
    status = (path := Path(file).resolve()).stat()
    return f"{path} {status.st_size} {status.st_mtime_ns}"
