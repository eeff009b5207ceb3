"""Results as flat records, the same in every output format."""

import json
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from howold.ages import FALSE_ACCEPT_RATE, Answer, Decision, Status
from howold.ages.shares import round_down
from howold.pipeline.face import Face, Person
from howold.pipeline.result import Check, Result

Row = dict[str, Any]

AGE_COLUMNS = ("age", "age_low", "age_high", "apparent_age", "apparent_low", "apparent_high")
VIDEO_COLUMNS = ("first_seen", "last_seen", "frames")
_COLUMN_TYPES: dict[str, type] = {
    **dict.fromkeys(("file", "key", "status", "message", "decision", "reason", "unread"), str),
    **dict.fromkeys(("face", "x", "y", "width", "height", "frames", "skipped_faces"), int),
    **dict.fromkeys(("limit", "faces", "faces_over", "faces_under", "faces_undetermined"), int),
    **dict.fromkeys(("distribution", "apparent_distribution"), list),
    "first_frame_only": bool,
}


@dataclass(frozen=True)
class RowLayout:
    """The columns of `estimate`, with one row for each face."""

    over: tuple[int, ...] = ()
    false_accept_rate: float = FALSE_ACCEPT_RATE
    distributions: bool = False
    video: bool = False
    """Whether there are columns for when a person was seen."""
    per_frame: bool = False
    """A row for each sighting of a person, with its `time`."""
    keys: bool = False
    """Whether there is a `key` column."""

    @cached_property
    def columns(self) -> list[str]:
        return [
            *("file", *["key"] * self.keys, "status", "face", "x", "y", "width", "height", "score", *AGE_COLUMNS),
            *(f"{column}_{age}" for age in self.over for column in ("over", "decision")),
            *(VIDEO_COLUMNS if self.video else ()),
            *(("time",) if self.per_frame else ()),
            *("skipped_faces", "first_frame_only", "message"),
            *(("distribution", "apparent_distribution") if self.distributions else ()),
        ]

    def with_inputs(self, *, video: bool, keys: bool) -> "RowLayout":
        """Returns the layout with the columns that such inputs need."""
        return replace(self, video=video, keys=keys)

    def rows(self, result: Result) -> list[Row]:
        return list(self.each_row(result))

    def each_row(self, result: Result) -> Iterator[Row]:
        """One row per face, or one for an input with none. No face is never a pass: its decision is undetermined.

        The people of a video that was read in part are followed by an error row, so that it cannot pass either.
        """
        blank: Row = dict.fromkeys(self.columns) | {f"decision_{age}": Decision.UNDETERMINED.value for age in self.over}
        blank |= _names(result, self.keys)
        read = blank | {"skipped_faces": result.skipped_faces, "first_frame_only": result.first_frame_only}
        read["message"] = "; ".join(unseen := result.unseen()) or None
        for number, face in enumerate(result, start=1):
            notes = dict.fromkeys(
                filter(None, [face.answer.message, face.quality_issue, *self._why_undecidable(face), *unseen])
            )
            row = read | {"face": number, "message": "; ".join(notes) or None} | self._fields(face)
            yield from self._person_rows(row, face) if isinstance(face, Person) else [row]
        if result.error:
            yield (blank if result.duration is None else read) | {"status": "error", "message": result.error}
        elif not result:
            yield read | {"status": "no_face"}

    def _why_undecidable(self, face: Face) -> Iterator[str | None]:
        """Yields why the model can decide nothing for a face that it gave an age."""
        return (
            face.answer.why_undecidable(age, self.false_accept_rate) for age in self.over if face.status == Status.OK
        )

    def _person_rows(self, row: Row, person: Person) -> Iterator[Row]:
        if self.video:
            seen = round(person.first_seen, 3), round(person.last_seen, 3), len(person.path)
            row |= zip(VIDEO_COLUMNS, seen, strict=True)
        if self.per_frame:
            for time, box, score in person.sightings:
                yield row | box._asdict() | {"score": round(score, 3), "time": round(time, 3)}
        else:
            yield row

    def _fields(self, face: Face) -> Row:
        ages = zip(AGE_COLUMNS, ages_of(face.answer, face.level), strict=True)
        row: Row = face.box._asdict() | {column: rounded(age, 1) for column, age in ages}
        row.update(status=face.status.value, score=rounded(face.score, 3))
        for age in self.over:
            row[f"over_{age}"] = (probability := face.probability_over(age)) and round_down(probability, 4)
            row[f"decision_{age}"] = face.decide(age, self.false_accept_rate).value
        if self.distributions:
            row["distribution"] = rounded(face.distribution, 6)
            row["apparent_distribution"] = rounded(face.apparent_distribution, 6)
        return row


@dataclass(frozen=True)
class CheckLayout:
    """One row for each input, with its age check."""

    over: float
    false_accept_rate: float = FALSE_ACCEPT_RATE
    keys: bool = False

    @cached_property
    def columns(self) -> list[str]:
        return [
            *("file", *["key"] * self.keys, "decision", "reason", "status", "limit", "false_accept_rate"),
            *("youngest_age", "faces", "faces_over", "faces_under", "faces_undetermined", "skipped_faces", "unread"),
        ]

    def with_inputs(self, *, video: bool, keys: bool) -> "CheckLayout":
        """Returns the layout with the columns that such inputs need. A video's row is like a picture's."""
        return replace(self, keys=keys)

    def check(self, result: Result) -> Check:
        return result.check(self.over, self.false_accept_rate)

    def each_row(self, result: Result, check: Check | None = None) -> Iterator[Row]:
        check = self.check(result) if check is None else check
        failures = [face.status.value for face in result if face.status != Status.OK]
        status = "error" if result.error else failures[0] if failures else "ok" if result else "no_face"
        counts = [sum(ruling.decision == decision for ruling in check.rulings) for decision in Decision]
        youngest = rounded(min((face.age for face in result if face.age is not None), default=None), 1)
        cells = [*_names(result, self.keys).values(), check.decision.value, check.reason, status, self.over]
        cells += [self.false_accept_rate, youngest, len(result), *counts, result.skipped_faces, result.unread]
        yield dict(zip(self.columns, cells, strict=True))


Layout = RowLayout | CheckLayout


def column_type(name: str) -> type:
    return str if name.startswith("decision_") else _COLUMN_TYPES.get(name, float)


def row_from_text(cells: dict[str, str]) -> Row:
    """Returns a row of a CSV file with its numbers, lists and booleans restored, and None for each empty cell."""
    row: Row = {name: text or None for name, text in cells.items()}
    for name, text in cells.items():
        if text and column_type(name) is not str:
            with suppress(ValueError):  # a spreadsheet may have saved it in a way of its own
                row[name] = json.loads(text)
    return row


def _names(result: Result, with_key: bool) -> Row:
    return {"file": result.file} | ({"key": result.key} if with_key else {})


def has_failed(row: Row) -> bool:
    """Returns whether its input could not be read or judged."""
    return row.get("status") not in ("ok", "no_face")


def ages_of(answer: Answer, level: float) -> list[float | None]:
    """Returns the ages in the order of `AGE_COLUMNS`."""
    return [age for e in (answer.real, answer.apparent) for age in (e.age, *(e.interval(level) or (None, None)))]


def rounded(value: float | NDArray[np.float64] | None, digits: int) -> Any:
    if value is None:
        return None
    return value.round(digits).tolist() if isinstance(value, np.ndarray) else round(value, digits)
