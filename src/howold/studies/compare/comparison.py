"""From a design and a model's faces to all that can be concluded."""

import os
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from statistics import fmean

from howold.ages import LEVEL, Status
from howold.ages.distribution import check_level
from howold.errors import DataError, needs_extra
from howold.media.new_files import check_destination, save_new
from howold.pipeline import Estimator, Face, Result
from howold.progress import note
from howold.records import Record, Records
from howold.studies.compare.change import Change, Difference
from howold.studies.compare.design import Design, LeftOut, Subject
from howold.studies.compare.gap import Gaps, age_gaps
from howold.studies.compare.measure import Measure
from howold.studies.compare.noise import check_noise
from howold.studies.compare.person import compare_ages, scatter
from howold.studies.compare.study import FEWEST_PEOPLE, STUDY_LEVEL, against_control, group_changes

CHART_SUFFIXES = (".png", ".svg", ".pdf")
_NO_FAULT = ("unpaired", "no_face", "several_faces")


@dataclass(frozen=True)
class SubjectAges:
    """The ages that one subject's usable photos gave."""

    subject: Subject
    before: list[float]
    after: list[float]

    @property
    def pair(self) -> tuple[float, float]:
        return fmean(self.before), fmean(self.after)


@dataclass(repr=False)
class Comparison(Records):
    """The result of `howold.compare`. What could not be worked out is empty, and `faults` says why."""

    design: Design
    measure: Measure
    level: float
    left_out: list[LeftOut]
    notes: list[str]
    faults: list[str] = field(default_factory=list)
    groups: dict[str, list[SubjectAges]] = field(default_factory=dict)
    """By group, the people who have an age on both sides."""
    changes: dict[str, Change] = field(default_factory=dict)
    """The change in each group. One person is the group `all`."""
    against_control: dict[str, Difference] = field(default_factory=dict)
    categories: dict[str, list[SubjectAges]] = field(default_factory=dict)
    """By the value of the column `by`, the people on whom `gaps` rests."""
    gaps: Gaps | None = None

    @property
    def is_one_person(self) -> bool:
        return len(self.design.subjects) == 1

    @property
    def change(self) -> Change | None:
        """The change of one person, or of a study's only group. Otherwise None; see `changes`."""
        groups = {subject.group for subject in self.design.subjects}
        return self.changes.get(groups.pop()) if len(groups) == 1 else None

    @property
    def has_results(self) -> bool:
        return bool(self.changes or self.gaps)

    @property
    def failed(self) -> bool:
        """Whether a photo could not be read or judged, or a result could not be given."""
        return bool(self.faults) or any(photo.status not in _NO_FAULT for photo in self.left_out)

    def to_records(self) -> list[Record]:
        """Returns the rows of `howold compare --format csv`."""
        from howold.studies.compare.rows import rows

        return rows(self)

    def lines(self) -> list[str]:
        """Returns the verdicts and tables that the command prints."""
        from howold.studies.compare.summary import lines

        return list(lines(self))

    def save_chart(self, path: str | os.PathLike[str]) -> Path:
        """Saves a PNG, SVG or PDF chart, and returns its path. A name that is taken becomes `name-2.png`."""
        path = check_destination(path, CHART_SUFFIXES)
        if not self.has_results:
            raise DataError(f"there is nothing to draw. {' '.join(self.faults)}")
        with needs_extra("bench"):
            from howold.studies.compare.chart import chart
        saved = save_new(path, lambda file: file.write(chart(self, path.suffix[1:].lower())))
        note(f"Wrote {saved}")
        return saved

    def _verdicts(self) -> list[str]:
        from howold.studies.compare.summary import claims

        return [*(claim.verdict(self.level) for claim in claims(self)), *self.faults]

    def _caption(self) -> str:
        return "\n".join([*self._verdicts(), *self.notes])

    def __repr__(self) -> str:
        return f"Comparison({' '.join(self._verdicts())!r}, left_out={len(self.left_out)})"


def compare(
    design: Design,
    results: Iterable[Result] | None = None,
    *,
    level: float | None = None,
    noise: float | None = None,
    separate_occasions: bool = False,
) -> Comparison:
    """Draws the conclusions of a design from its photos' faces. `howold.compare` does every step in one call.

    Args:
        design: Who is compared, from `from_paths` or `from_table`.
        results: `estimator.stream(design.sources)`; by default with the bundled model.
        level: The confidence level. By default 0.9 for one person, and 0.95 for a study.
        noise: As for `compare_faces`.
        separate_occasions: As for `compare_faces`.

    Returns:
        The changes with their intervals, and the photos that were left out.
    """
    if level is None:
        level = LEVEL if len(design.subjects) == 1 else STUDY_LEVEL
    check_level(level)
    check_noise(noise)
    faces, unusable = _faces(design.photos, Estimator().stream(design.sources) if results is None else results)
    measure = Measure.common_to(faces.values())
    readings = [
        SubjectAges(
            subject, *(measure.ages(faces[p] for p in side if p in faces) for side in (subject.before, subject.after))
        )
        for subject in design.subjects
    ]
    left_out = [*design.left_out, *unusable, *_unpaired(design, readings, unusable)]
    found = Comparison(design, measure, level, left_out, [*design.notes, *measure.notes])
    paired = [reading for reading in readings if reading.before and reading.after]
    if not design.by and not paired:
        found.faults.append("Nothing could be compared: it takes a usable photo on each side.")
    elif paired and found.is_one_person:
        (one,) = paired
        change = compare_ages(one.before, one.after, level, noise=noise, separate_occasions=separate_occasions)
        found.groups, found.changes = {one.subject.group: paired}, {one.subject.group: change}
        found.notes += change.notes
    elif design.is_paired:
        _add_changes(found, paired, noise)
    if design.by:
        _add_gaps(found, [reading for reading in readings if reading.before])
    if max(len(found.groups), len(found.categories)) > 1:
        found.notes.append("Intervals of one kind are widened for their number, so that all hold together.")
    return found


def _faces(photos: Sequence[str], results: Iterable[Result]) -> tuple[dict[str, Face], list[LeftOut]]:
    faces, unusable = {}, []
    for photo, result in zip(photos, results, strict=True):
        if result.error:
            unusable.append(LeftOut(photo, "error", result.error))
        elif not result:
            unusable.append(LeftOut(photo, "no_face", "it shows no face" + " large enough" * bool(result.small_faces)))
        elif len(result) > 1:
            why = f"it shows {len(result)} faces; crop it, or add --cropped to take the large central one"
            unusable.append(LeftOut(photo, "several_faces", why))
        elif result[0].status != Status.OK:
            unusable.append(LeftOut(photo, result[0].status, result[0].answer.message or "the model gave no age"))
        else:
            faces[photo] = result[0]
    return faces, unusable


def _unpaired(design: Design, readings: Sequence[SubjectAges], unusable: Sequence[LeftOut]) -> Iterator[LeftOut]:
    if design.by and not design.is_paired:
        return
    named = {photo.file for photo in unusable}
    for reading in readings:
        subject = reading.subject
        if reading.before and reading.after:
            continue
        if subject.before and subject.after:
            why = f"its {'after' if reading.before else 'before'} photo was left out"
        else:
            why = f"it has no partner {'after' if subject.before else 'before'}"
        yield from (LeftOut(p, "unpaired", why) for p in (*subject.before, *subject.after) if p not in named)


def _add_changes(found: Comparison, paired: Sequence[SubjectAges], noise: float | None) -> None:
    groups: dict[str, list[SubjectAges]] = {subject.group: [] for subject in found.design.subjects}
    for reading in paired:
        groups[reading.subject.group].append(reading)
    found.groups = _large_enough(found, groups, "usable pairs")
    pairs = {name: [reading.pair for reading in readings] for name, readings in found.groups.items()}
    found.changes = group_changes(pairs, found.level, noise)
    if (control := found.design.control) in pairs:
        found.against_control = against_control(pairs, control, found.level, noise)
    if pairs and not found.against_control:
        found.notes.append("With no control group, a change of light, camera or expression passes for an effect.")
    if (repeats := scatter([side for reading in paired for side in (reading.before, reading.after)])).freedom:
        found.notes.append(f"One person's repeat photos vary by {repeats.variance**0.5:.1f} years.")


def _add_gaps(found: Comparison, readings: Sequence[SubjectAges]) -> None:
    categories = defaultdict(list)
    for reading in readings:
        categories[str(reading.subject.category)].append(reading)
    found.categories = _large_enough(found, categories, "people with a usable photo")
    people = [
        (reading.subject.true_age, fmean(reading.before), name)
        for name, members in found.categories.items()
        for reading in members
    ]
    if not people:
        found.faults.append("Apparent minus true age could not be worked out: too few photos are usable.")
        return
    control = found.design.control
    reference = control if control in found.categories else next(iter(found.categories))
    true_ages, apparent_ages, names = zip(*people, strict=True)
    try:
        found.gaps = age_gaps(true_ages, apparent_ages, names, reference, found.level)
        found.notes += found.gaps.notes
    except DataError as error:
        found.faults.append(f"Apparent minus true age could not be worked out: {error}.")


def _large_enough(
    found: Comparison, groups: Mapping[str, list[SubjectAges]], what: str
) -> dict[str, list[SubjectAges]]:
    for name, members in groups.items():
        if len(members) < FEWEST_PEOPLE:
            found.faults.append(f"The group {name} needs {FEWEST_PEOPLE} {what} and has {len(members)}.")
    return {name: members for name, members in groups.items() if len(members) >= FEWEST_PEOPLE}
