"""Results as flat records, the same in every output format."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from howold.ages import FALSE_ACCEPT_RATE, Answer, Decision
from howold.pipeline.face import Face, Person, Result

Row = dict[str, Any]

AGE_COLUMNS = ("age", "age_low", "age_high", "apparent_age", "apparent_low", "apparent_high")
VIDEO_COLUMNS = ("first_seen", "last_seen", "frames")


@dataclass(frozen=True)
class RowLayout:
    over: tuple[int, ...] = ()
    false_accept_rate: float = FALSE_ACCEPT_RATE
    distributions: bool = False
    video: bool = False
    """Whether there are columns for when a person was seen."""
    per_frame: bool = False
    """A row for each sighting of a person, with its `time`."""

    @cached_property
    def columns(self) -> list[str]:
        return [
            *("file", "status", "face", "x", "y", "width", "height", "score", *AGE_COLUMNS),
            *(f"{column}_{age}" for age in self.over for column in ("over", "decision")),
            *(VIDEO_COLUMNS if self.video else ()),
            *(("time",) if self.per_frame else ()),
            *("skipped_faces", "first_frame_only", "message"),
            *(("distribution", "apparent_distribution") if self.distributions else ()),
        ]

    def rows(self, result: Result) -> list[Row]:
        return list(self.each_row(result))

    def each_row(self, result: Result) -> Iterator[Row]:
        """One row per face, or one for an input with none. No face is never a pass: its decision is undetermined.

        The people of a video that was read in part are followed by an error row, so that it cannot pass either.
        """
        blank: Row = dict.fromkeys(self.columns) | {f"decision_{age}": Decision.UNDETERMINED for age in self.over}
        blank["file"] = result.file
        read = blank | {"skipped_faces": result.skipped_faces, "first_frame_only": result.first_frame_only}
        read["message"] = _notes(result)
        for number, face in enumerate(result, start=1):
            row = read | {"face": number} | self._fields(face)
            yield from self._person_rows(row, face) if isinstance(face, Person) else [row]
        if result.error:
            yield (blank if result.duration is None else read) | {"status": "error", "message": result.error}
        elif not result:
            yield read | {"status": "no_face"}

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
        if face.answer.message:
            row["message"] = face.answer.message
        for age in self.over:
            row[f"over_{age}"] = rounded(face.probability_over(age), 4)
            row[f"decision_{age}"] = face.decide(age, self.false_accept_rate)
        if self.distributions:
            row["distribution"] = rounded(face.distribution, 6)
            row["apparent_distribution"] = rounded(face.apparent_distribution, 6)
        return row


def ages_of(answer: Answer, level: float) -> list[float | None]:
    """In the order of `AGE_COLUMNS`."""
    return [age for e in (answer.real, answer.apparent) for age in (e.age, *(e.interval(level) or (None, None)))]


def rounded(value: float | NDArray[np.float64] | None, digits: int) -> Any:
    if value is None:
        return None
    return value.round(digits).tolist() if isinstance(value, np.ndarray) else round(value, digits)


def _notes(result: Result) -> str | None:
    notes = []
    for count, why in (
        (result.small_faces, "too small to judge"),
        (result.other_faces, "beside the subject not judged"),
    ):
        if count:
            notes.append(f"{count} face{'s' * (count > 1)} {why}")
    if result.first_frame_only:
        notes.append("only the first frame was read")
    if any(face.score is None for face in result):
        notes.append("no face was detected, so the whole picture was taken as one")
    return "; ".join(notes) or None
