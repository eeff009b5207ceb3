"""Labelled photos, in the layouts that the bundled model is calibrated and measured on."""

import csv
from dataclasses import dataclass
from pathlib import Path

_GENDERS = ("male", "female")
_RACES = ("White", "Black", "Asian", "Indian", "other")


@dataclass(frozen=True)
class Sample:
    path: Path
    age: float | None = None
    apparent_age: float | None = None
    gender: str | None = None
    race: str | None = None


def read_utkface(folder: Path) -> list[Sample]:
    """Names are age_gender_race_date; a few lack the race."""
    samples = []
    for path in sorted(folder.glob("*.jpg")):
        age, gender, *race, _ = path.name.split("_")
        known_race = _RACES[int(race[0])] if race and race[0] else None
        samples.append(Sample(path, int(age), gender=_GENDERS[int(gender)] if gender else None, race=known_race))
    return samples


def read_fgnet(folder: Path) -> list[Sample]:
    """001A02.JPG is person 1 at age 2."""
    return [Sample(path, int(path.name[4:6])) for path in sorted(folder.glob("*.[Jj][Pp][Gg]"))]


def read_table(table: Path) -> list[Sample]:
    """Columns `file`, relative to the table, `age` and perhaps `apparent_age`."""
    with table.open(encoding="utf-8-sig", newline="") as file:
        return [
            Sample(table.parent / row["file"], float(row["age"]), float(row.get("apparent_age", 0)) or None)
            for row in csv.DictReader(file)
        ]
