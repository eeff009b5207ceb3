"""A comparison as flat records, the same in CSV and JSON."""

from collections.abc import Iterator

from howold.pipeline.rows import Row
from howold.studies.compare.comparison import Comparison

COLUMNS = (
    *("kind", "group", "against", "person", "people", "before", "after", "unadjusted", "change", "low", "high"),
    *("smallest_detectable", "reliably_detectable", "verdict", "level", "measure", "file", "status", "message"),
)


def rows(found: Comparison) -> list[Row]:
    """Returns the findings, then each person of a study, then the photos that were left out."""
    records = (record | {"measure": found.measure.value, "level": found.level} for record in _records(found))
    return [{column: _plain(column, record.get(column)) for column in COLUMNS} for record in records]


def _plain(column: str, value: object) -> object:
    if isinstance(value, float) and column != "level":
        return round(float(value), 2)
    return str(value) if isinstance(value, str) else value  # an enum's text


def _records(found: Comparison) -> Iterator[Row]:
    for name, effect in found.against_control.items():
        yield vars(effect) | _finding("effect", name, len(found.groups[name]), found.design.control)
    for name, change in found.changes.items():
        yield vars(change) | _finding("change", name, len(found.groups[name]))
    if gaps := found.gaps:
        for name, gap in gaps.against_reference.items():
            yield vars(gap) | _finding("gap_difference", name, len(found.categories[name]), gaps.reference)
        for name, gap in gaps.adjusted.items():
            yield vars(gap) | _finding("gap", name, len(found.categories[name])) | {"unadjusted": gaps.unadjusted[name]}
    for name, readings in () if found.is_one_person else found.groups.items():
        for reading in readings:
            before, after = reading.pair
            ages = {"before": before, "after": after, "change": after - before}
            yield {"kind": "person", "group": name, "person": reading.subject.name} | ages
    for photo in found.left_out:
        yield {"kind": "left_out"} | photo._asdict()


def _finding(kind: str, group: str, people: int, against: str | None = None) -> Row:
    return {"kind": kind, "group": group, "people": people, "against": against}
