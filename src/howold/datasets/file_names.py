"""Data sets whose labels are in their file names."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from howold.ages.distribution import OLDEST
from howold.datasets.dataset import DataSet, Sample
from howold.errors import DataError

_MIN_MATCHING_SHARE = 0.9  # of the names, for a layout to be recognised
_MAX_LISTED_ERRORS = 5
_UTK_GENDERS = {"0": "male", "1": "female"}
_UTK_RACES = {"0": "White", "1": "Black", "2": "Asian", "3": "Indian", "4": "other"}


@dataclass(frozen=True)
class NamedLayout:
    """A public data set's way of naming its files."""

    title: str
    pattern: str
    sample: Callable[[str, re.Match[str]], Sample]
    label_source: str
    typical: str = ""
    """For a pattern that other people's names could follow by chance, a stricter one by which to recognise it."""
    tolerance: int = 0
    """The years by which a right label can differ from the name."""

    @property
    def distinctive(self) -> bool:
        return not self.typical

    def is_typical(self, name: str) -> bool:
        return bool(re.match(self.typical or self.pattern, name.rpartition("/")[2], re.IGNORECASE))

    def match(self, name: str) -> re.Match[str] | None:
        return re.match(self.pattern, name.rpartition("/")[2], re.IGNORECASE)

    def read(self, folder: Path, names: list[str]) -> DataSet:
        samples = [self.sample(name, match) for name in names if (match := self.match(name))]
        samples = [sample for sample in samples if sample.age is not None and 0 <= sample.age <= OLDEST]
        left_out = sorted(set(names) - {sample.name for sample in samples})
        notes = (
            [f"Pictures with no possible age in their names, left out: {len(left_out)}, such as {left_out[0]}."]
            if left_out
            else []
        )
        read_from = f"the file names in {folder}, in the layout of {self.title}"
        return DataSet(self.title, folder, samples, self.label_source, notes=tuple(notes), read_from=read_from)


def _utkface(name: str, match: re.Match[str]) -> Sample:
    groups = {"gender": _UTK_GENDERS.get(match["gender"]), "race": _UTK_RACES.get(match["race"])}
    return Sample(name, int(match["age"]), groups={key: value for key, value in groups.items() if value})


def _by_person(name: str, match: re.Match[str]) -> Sample:
    return Sample(name, int(match["age"]), person=match["person"])


def _morph(name: str, match: re.Match[str]) -> Sample:
    gender = "male" if match["gender"] in "Mm" else "female"
    return Sample(name, int(match["age"]), person=match["person"], groups={"gender": gender})


def _imdb_wiki(name: str, match: re.Match[str]) -> Sample:
    # Only the photo's year is known; the authors take it to be from the middle of that year.
    before_birthday = int(match["month"]) >= 7
    return Sample(name, int(match["taken"]) - int(match["born"]) - before_birthday, person=match["person"])


NAMED_LAYOUTS = {
    "utkface": NamedLayout(
        "UTKFace",
        r"(?P<age>\d{1,3})_(?P<gender>\d?)_(?:(?P<race>\d?)_)?\d{14}",
        _utkface,
        "estimated by a model (DEX) and checked by a person, so noisy",
    ),
    "fgnet": NamedLayout("FG-NET", r"(?P<person>\d{3})A(?P<age>\d\d)[a-z]?\.", _by_person, "the subjects' known ages"),
    "morph": NamedLayout(
        "MORPH-II",
        r"(?P<person>\d+)_\d+(?P<gender>[MF])(?P<age>\d\d)\.",
        _morph,
        "recorded dates of birth and of the photo",
    ),
    "cacd": NamedLayout(
        "CACD",
        r"(?P<age>\d\d)_(?P<person>.*[^\W\d_].*)_\d{4}\.",
        _by_person,
        "a celebrity's year of birth and the year searched for, so noisy",
        typical=r"(1[4-9]|[2-5]\d|6[0-2])_.*[^\W\d_].*_0\d{3}\.",  # ages 14 to 62, and a count where others put a year
    ),
    "imdb-wiki": NamedLayout(
        "IMDB-WIKI",
        r"(?P<person>nm\d+|\d+)(?:_rm\d+)?_(?P<born>\d+)-(?P<month>\d+)-\d+_(?P<taken>\d{4})\.",
        _imdb_wiki,
        "dates of birth and photo captions from the web, so noisy; the face may be someone else's",
        tolerance=1,
    ),
}


def detect_layout(names: list[str]) -> str | None:
    """Returns the key of the layout that nearly all of these names follow."""
    for key, layout in NAMED_LAYOUTS.items():
        if names and sum(map(layout.is_typical, names)) >= _MIN_MATCHING_SHARE * len(names):
            return key
    return None


def check_against_names(dataset: DataSet) -> None:
    """Raises DataError if the ages contradict the file names.

    Tables made for training code often hold a class index, such as the age minus 14, under the heading `age`.
    """
    if not (key := detect_layout([sample.key or sample.name for sample in dataset.samples])):
        return
    layout, errors = NAMED_LAYOUTS[key], []
    for sample in dataset.samples:
        if sample.age is not None and (match := layout.match(sample.key or sample.name)):
            named = layout.sample(sample.name, match).any_age
            if 0 <= named <= OLDEST and abs(sample.age - named) >= 1 + layout.tolerance:
                errors.append(f"\n  {sample} is labelled {sample.age:g}, but its name says {named:g}")
    if errors:
        raise DataError(
            f"{len(errors):,} of the ages in {dataset.name} contradict the file names, in the layout of {layout.title}:"
            f"{''.join(errors[:_MAX_LISTED_ERRORS])}\n"
            f"If the table is right, add --layout table; if the names are, give their folder with --layout {key}."
        )
