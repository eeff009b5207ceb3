"""Who is compared, with which photos: read from folders and file names, or from a table."""

import os
import re
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from howold.ages.distribution import OLDEST
from howold.datasets import frames
from howold.datasets.dates import with_ages_from_dates
from howold.datasets.file_finder import FileFinder
from howold.datasets.label_tables import PERSON_HEADINGS, TRUE_AGE_HEADINGS
from howold.datasets.table import FILE_HEADINGS, Row, Table, TableLike, given, heading, label_key, number, read_table
from howold.errors import DataError
from howold.media.folders import OnSkip, Sources, Unreadable, expand, path_of
from howold.media.sources import Source, detached, is_data_url

EVERYONE, TREATED, CONTROL = "all", "treated", "control"

_CONTROL_NAMES = {CONTROL, "controls", "placebo", "sham"}
_SIDE_WORD = re.compile(r"(?<![^\W\d_])(before|after|pre|post)(?![^\W\d_])")
_VIEW_WORDS = re.compile(r"front(al)?|left|right|side|profile|oblique|smil(e|ing)|neutral|[\W\d_]")
_COLUMNS = {
    "file": ("before", "before_file", "before_photo", "before_image", "pre", "baseline", *FILE_HEADINGS),
    "after": ("after", "after_file", "after_photo", "after_image", "post", "follow_up"),
    "age": TRUE_AGE_HEADINGS,
    "person": (*PERSON_HEADINGS, "id", "name"),
    "group": ("group", "arm", "treatment"),
}
_ONE_PERSON = "All the photos are taken to show one person."
_TABLE_HINT = "A study's table has the columns before and after or, for --by, file and age."

PathLike = str | os.PathLike[str]


class LeftOut(NamedTuple):
    file: str
    status: str
    """`unpaired`, `no_face`, `several_faces`, `error`, or the way in which the model failed."""
    message: str


@dataclass
class Subject:
    """One person of a comparison, with the names of their photos."""

    name: str
    before: list[str] = field(default_factory=list)
    after: list[str] = field(default_factory=list)
    group: str = EVERYONE
    true_age: float | None = None
    """The age in the `before` photos."""
    category: str | None = None
    """What the table says in the column by which gaps are compared."""


@dataclass(frozen=True)
class Design:
    """Who is compared, and with which photos."""

    subjects: list[Subject]
    control: str | None = None
    """The group against which the others are measured."""
    by: str | None = None
    """The column by which apparent minus true age is compared."""
    left_out: tuple[LeftOut, ...] = ()
    notes: tuple[str, ...] = ()
    pictures: dict[str, Source] = field(default_factory=dict, repr=False, compare=False)
    """By name, the photos that are held in memory."""

    @property
    def is_paired(self) -> bool:
        return any(subject.after for subject in self.subjects)

    @property
    def photos(self) -> list[str]:
        """The names of the photos that are worth showing to a model, once each."""
        wanted = (subject for subject in self.subjects if subject.before and (subject.after or self.by))
        return list(dict.fromkeys(photo for subject in wanted for photo in (*subject.before, *subject.after)))

    @property
    def sources(self) -> list[Source]:
        """The path or the picture for each of `photos`."""
        return [self.pictures.get(name, name) for name in self.photos]


def as_path(side: object) -> str | None:
    return os.fspath(side) if isinstance(side, str | os.PathLike) and not is_data_url(side) else None


def from_pictures(
    before: Sources,
    after: Sources,
    *,
    one_person: bool | None = None,
    control: tuple[Sources, Sources] | None = None,
    on_skip: OnSkip | None = None,
) -> Design:
    """Returns the design for pictures or lists of them. They show one person, or else are paired by position."""
    if control and one_person:
        raise DataError("one person cannot have a control group")
    pictures: dict[str, Source] = {}
    left_out = []

    def names(side: str, sources: Sources) -> list[str]:
        found = []
        for index, source in enumerate(expand(sources, on_skip)):
            if isinstance(source, Unreadable):
                left_out.append(LeftOut(str(source.path), "error", source.cause))
            else:
                found.append(path_of(source) or f"{side}[{index}]")
                pictures[found[-1]] = detached(source)
        return found

    def pairs(group: str, prefix: str, sides: Iterable[Sources]) -> list[Subject]:
        if any(map(as_path, sides)):  # the order of a folder says nothing of who is who
            raise DataError("a study takes folders on all sides, or lists on all sides")
        first, second = map(names, (f"{prefix}before", f"{prefix}after"), sides)
        if len(first) != len(second) or left_out:
            raise DataError(f"lists are paired by position, but these have {len(first)} and {len(second)} photos")
        return [Subject(str(n), [a], [b], group) for n, (a, b) in enumerate(zip(first, second, strict=True))]

    if control:
        people = pairs(TREATED, "", (before, after)) + pairs(CONTROL, "control_", control)
    elif one_person is False:
        people = pairs(EVERYONE, "", (before, after))
    else:
        people = [Subject("", names("before", before), names("after", after))]
    notes = (_ONE_PERSON,) if len(people) == 1 and len(pictures) > 2 else ()
    return Design(people, CONTROL if control else None, None, tuple(left_out), notes, pictures)


def from_paths(
    before: PathLike,
    after: PathLike,
    *,
    one_person: bool | None = None,
    control: tuple[PathLike, PathLike] | None = None,
    on_skip: OnSkip | None = None,
) -> Design:
    """Returns the design for two photos or folders. Matching file names make a study, unless it is `one_person`."""
    people, left_out = _by_name(before, after, TREATED if control else EVERYONE, on_skip)
    paired = sum(bool(subject.before and subject.after) for subject in people)
    if control and one_person:
        raise DataError("one person cannot have a control group")
    if one_person is None and not control:
        if paired == 1 < len(people):
            raise DataError(f"just one name is in both {before} and {after}; add --one-person if all photos show one")
        stems = {_VIEW_WORDS.sub("", subject.name) for subject in people}
        if paired > 1 and len(stems) == 1:  # read as a study, one sitting's light would pass for a change in everyone
            raise DataError(
                "the names differ only by a number or a view; add --one-person or, for many people, --study"
            )
        one_person = paired < 2
    if one_person:
        person = Subject("", [p for s in people for p in s.before], [p for s in people for p in s.after])
        notes = [_ONE_PERSON] * (len(person.before + person.after) > 2)
        return Design([person], left_out=tuple(left_out), notes=tuple(notes))
    if not paired:
        raise DataError(f"no name is in both {before} and {after}; name each person's photos alike, or give a --table")
    if control:
        controls, unread = _by_name(*control, CONTROL, on_skip)
        people, left_out = people + controls, left_out + unread
    note = "Photos are paired by name, and each name is taken to be another person."
    return Design(people, CONTROL if control else None, left_out=tuple(left_out), notes=(note,))


def _by_name(
    before: PathLike, after: PathLike, group: str, on_skip: OnSkip | None
) -> tuple[list[Subject], list[LeftOut]]:
    places = [Path(before).resolve(), Path(after).resolve()]
    if (places[0] == places[1] and places[0].is_dir()) or any(
        outer in inner.parents for outer, inner in (places, places[::-1])
    ):
        raise DataError(f"{before} and {after} overlap, so some photos would be on both sides")
    people: dict[str, Subject] = {}
    left_out = []
    for side, place in (("before", before), ("after", after)):
        for photo in expand(place, on_skip):
            if isinstance(photo, Unreadable):
                left_out.append(LeftOut(str(photo.path), "error", photo.cause))
            else:
                name = _person(Path(str(photo)), Path(place))
                getattr(people.setdefault(name, Subject(name, group=group)), side).append(str(photo))
    return list(people.values()), left_out


def _person(photo: Path, folder: Path) -> str:
    """`ann.jpg`, `Ann_before.png` and `ann/2.jpg` are all Ann's."""
    parts = photo.relative_to(folder).parts
    name = unicodedata.normalize("NFC", parts[0] if len(parts) > 1 else photo.stem).casefold()
    return _SIDE_WORD.sub("", name).strip(" _-.") or name


def from_table(
    source: TableLike,
    folders: tuple[PathLike, PathLike] | None = None,
    *,
    by: str | None = None,
    control: str | None = None,
    on_skip: OnSkip | None = None,
) -> Design:
    """Returns the design that a table file or data frame lists.

    Its photos are paths from the table's folder or from the two `folders`, or pictures in a data frame's cells.

    Raises:
        DataError: if a column is missing, or a row cannot be used.
    """
    source, pictures = _with_pictures_named(source)
    try:
        table = read_table(source, _COLUMNS)
    except DataError as error:
        raise DataError(f"{error}\n{_TABLE_HINT}") from error
    table = with_ages_from_dates(table, "age") if by else table
    path = table.path
    if ("age" if by else "after") not in table.columns:
        raise DataError(f"{path} has no column named {'age' if by else 'after'}. {_TABLE_HINT}")
    reader = _RowReader(table, folders or (table.path.parent, table.path.parent), by and _column(table, by), pictures)
    table.each(reader.read)
    subjects = list(reader.subjects.values())

    groups = [subject.group for subject in subjects] if "after" in table.columns else []
    names = dict.fromkeys(groups + [subject.category for subject in subjects if subject.category])
    wanted = {label_key(control)} if control else _CONTROL_NAMES
    controls = [name for name in names if label_key(name) in wanted]
    if control and not controls:
        raise DataError(f"{path} has no group named {control}; it has {', '.join(names)}")
    if len(controls) > 1:
        raise DataError(f"{path} has the groups {' and '.join(controls)}; name one with --control-group")
    unlisted = (
        LeftOut(photo, "unpaired", "it is not in the table")
        for photo in expand(dict.fromkeys(folders or ()), on_skip)
        if isinstance(photo, str) and Path(photo) not in reader.owners
    )
    return Design(subjects, next(iter(controls), None), by, tuple(unlisted), pictures=pictures)


def _with_pictures_named(table: TableLike) -> tuple[TableLike, dict[str, Source]]:
    """Puts a name such as `after[3]` in each cell of a data frame that holds a picture, and returns the pictures."""
    if isinstance(table, str | os.PathLike):
        return table, {}
    columns, pictures = dict(frames.frame_columns(table)), {}
    for column, cells in columns.items():
        for index, cell in enumerate(cells if frames.holds_pictures(cells) else ()):
            if cell is not None:
                cells[index] = f"{column}[{index}]"
                pictures[cells[index]] = frames.picture_in(cell)
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)], pictures


def _column(table: Table, name: str) -> str:
    for column in table.columns:
        if table.headings[column] == heading(name):
            return column
    raise DataError(
        f"{table.path} has no column named {name}; it has {', '.join(filter(None, table.headings.values()))}"
    )


class _RowReader:
    """Rows of one person are repeat photos."""

    def __init__(
        self, table: Table, folders: tuple[PathLike, PathLike], by: str | None, pictures: dict[str, Source]
    ) -> None:
        self._columns, self._by, self._pictures = table.columns, by, pictures
        self._finders = [
            FileFinder(Path(folder), [row[column] for row in table.rows.values() if column in row])
            for folder, column in zip(folders, ("file", "after"), strict=True)
        ]
        self._spellings: dict[str, str] = {}
        self.subjects: dict[str, Subject] = {}
        self.owners: dict[Path, Subject] = {}

    def read(self, row: Row) -> None:
        files = [given(row, "file"), given(row, "after")]
        if not (first := files[0] or files[1]):
            raise ValueError("it names no photo")
        name = self._label(row, "person") if "person" in self._columns else first
        group = self._label(row, "group") if {"group", "after"} <= set(self._columns) else EVERYONE
        subject = self.subjects.setdefault(name, Subject(name, group=group))
        if subject.group != group:
            raise ValueError(f"{name} is in two groups, {subject.group} and {group}")
        if self._by and files[0]:
            if (age := number(row, "age", 0, OLDEST)) is None:
                raise ValueError(f"{name} has no age")
            labels = age, self._label(row, self._by)
            if subject.before and (subject.true_age, subject.category) != labels:
                raise ValueError(f"{name} is listed again, with another age or {self._by}")
            subject.true_age, subject.category = labels
        for file, finder, photos in zip(files, self._finders, (subject.before, subject.after), strict=True):
            if file:
                photo = Path(file) if file in self._pictures else finder.path(file)
                if photo.is_dir():
                    raise ValueError(f"{file} is a folder; give each of its photos a row")
                if (owner := self.owners.setdefault(photo, subject)) is not subject:
                    raise ValueError(f"{file} is listed for both {owner.name} and {name}")
                if str(photo) not in photos:
                    photos.append(str(photo))

    def _label(self, row: Row, column: str) -> str:
        """Returns the label as first spelt, so that Control and control are one group. None and NA can name groups."""
        if not (text := row.get(column)):
            raise ValueError(f"its {column} is missing")
        return self._spellings.setdefault(label_key(text), text)
