"""Results as flat records, the same in every output format."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

from howold.ages import FALSE_ACCEPT_RATE, Decision
from howold.pipeline.face import Face, Result

Row = dict[str, Any]

AGE_COLUMNS = ("age", "age_low", "age_high", "apparent_age", "apparent_low", "apparent_high")


@dataclass(frozen=True)
class RowLayout:
    over: tuple[int, ...] = ()
    false_accept_rate: float = FALSE_ACCEPT_RATE
    distributions: bool = False

    @cached_property
    def columns(self) -> list[str]:
        return [
            *("file", "status", "face", "x", "y", "width", "height", "score", *AGE_COLUMNS),
            *(f"{column}_{age}" for age in self.over for column in ("over", "decision")),
            *("skipped_faces", "first_frame_only", "message"),
            *(("distribution", "apparent_distribution") if self.distributions else ()),
        ]

    def rows(self, result: Result) -> list[Row]:
        """One row per face, or one for a picture with none. No face is never a pass: its decision is undetermined."""
        picture: Row = dict.fromkeys(self.columns) | {f"decision_{age}": Decision.UNDETERMINED for age in self.over}
        picture["file"] = result.file
        if result.error:
            return [picture | {"status": "error", "message": result.error}]
        picture.update(
            skipped_faces=result.skipped_faces, first_frame_only=result.first_frame_only, message=_notes(result)
        )
        rows = [picture | {"status": "ok", "face": n} | self._fields(face) for n, face in enumerate(result, start=1)]
        return rows or [picture | {"status": "no_face"}]

    def _fields(self, face: Face) -> Row:
        ages = (face.age, *face.interval, face.apparent_age, *face.apparent_interval)
        row: Row = face.box._asdict() | {column: round(age, 1) for column, age in zip(AGE_COLUMNS, ages, strict=True)}
        row["score"] = face.score and round(face.score, 3)
        for age in self.over:
            row[f"over_{age}"] = round(face.probability_over(age), 4)
            row[f"decision_{age}"] = face.decide(age, self.false_accept_rate)
        if self.distributions:
            row["distribution"] = face.distribution.round(6).tolist()
            row["apparent_distribution"] = face.apparent_distribution.round(6).tolist()
        return row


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
