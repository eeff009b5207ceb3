"""Data sets whose labels are in their file names."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from howold.datasets.dataset import OLDEST, DataSet, Sample

_UTK_GENDERS = {"0": "male", "1": "female"}
_UTK_RACES = {"0": "White", "1": "Black", "2": "Asian", "3": "Indian", "4": "other"}


@dataclass(frozen=True)
class NamedLayout:
    title: str
    pattern: str
    sample: Callable[[str, re.Match[str]], Sample]
    label_source: str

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
        return DataSet(self.title, folder, samples, self.label_source, notes=tuple(notes))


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
        r"(?P<age>\d\d)_(?P<person>\D.*)_\d{4}\.",
        _by_person,
        "a celebrity's year of birth and the year searched for, so noisy",
    ),
    "imdb-wiki": NamedLayout(
        "IMDB-WIKI",
        r"(?P<person>nm\d+|\d+)(?:_rm\d+)?_(?P<born>\d+)-(?P<month>\d+)-\d+_(?P<taken>\d{4})\.",
        _imdb_wiki,
        "dates of birth and photo captions from the web, so noisy; the face may be someone else's",
    ),
}
