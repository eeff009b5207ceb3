"""Data sets whose labels are in a table: a user's own, ChaLearn LAP, APPA-REAL, FairFace and Adience."""

import re
import statistics
from collections import defaultdict
from dataclasses import replace
from pathlib import Path

from howold.datasets.dataset import ADIENCE_BANDS, OLDEST, Band, DataSet, Sample, nearest_band
from howold.datasets.table import (
    FILE_HEADINGS,
    Columns,
    NoHeaderError,
    Row,
    Table,
    TableLike,
    given,
    number,
    read_table,
)
from howold.errors import DataError
from howold.pipeline.rows import AGE_COLUMNS

TRUE_AGE_HEADINGS = ("true_age", "real_age", "actual_age", "age_true", "age")
PERSON_HEADINGS = ("person", "person_id", "subject", "subject_id", "identity", "id_num")
_COLUMNS: Columns = {
    "file": (*FILE_HEADINGS, "original_image"),
    "age": (*TRUE_AGE_HEADINGS, "age_years"),
    "apparent_age": ("true_apparent_age", "apparent_age_avg", "apparent_age", "mean", "vote"),
    "apparent_std": ("apparent_std", "apparent_age_std", "stdv", "std"),
    "person": PERSON_HEADINGS,
}
_HEADLESS = {2: ("file", "age"), 3: ("file", "apparent_age", "apparent_std")}  # the second is LAP-2015's
_APPA_LABELS = "real ages as reported; apparent ages are the mean of a crowd's guesses"

# A spreadsheet turned two of FairFace's bands into dates in copies that are widely shared.
_MANGLED_BANDS = {"03-sep": "3-9", "3-sep": "3-9", "9-mar": "3-9", "oct-19": "10-19", "19-oct": "10-19"}
_FAIRFACE_BANDS = ((0, 2), (3, 9), *((decade, decade + 9) for decade in range(10, 70, 10)), (70, OLDEST))


def holds_labels(path: Path) -> bool:
    """Not so for howold's own estimates. A table that cannot be read raises, since it may well hold the labels."""
    is_text = path.suffix.lower() == ".txt"  # most are not tables, so only a header shows that one is
    try:
        table = read_table(path, _COLUMNS, None if is_text else _HEADLESS)
    except DataError as error:
        if isinstance(error, NoHeaderError) or is_text:
            return False
        raise
    is_estimate = set(AGE_COLUMNS) <= set(table.headings.values())
    return not is_estimate and not {"age", "apparent_age"}.isdisjoint(table.columns)


def read_labels(source: TableLike) -> DataSet:
    table = read_table(source, _COLUMNS, _HEADLESS)
    if {"user_id", "face_id"} <= set(table.columns):
        return read_adience([table.path])
    if "worker_age" in table.columns:
        return replace(_votes(table), name="APPA-REAL", label_source=_APPA_LABELS)
    if table.headings.get("apparent_age") == "vote":
        return _votes(table)
    return labels_of(table)


def labels_of(table: Table) -> DataSet:
    if not {"age", "apparent_age"} & set(table.columns):
        raise DataError(f"{table.path} has no column named age or apparent_age; it has {', '.join(table.columns)}")
    seen: dict[str, Sample] = {}

    def sample(row: Row) -> None:
        new = _sample(row)
        if seen.setdefault(new.name, new) != new:
            raise ValueError(f"{new.name} is listed again, with other labels")

    table.each(sample)
    lines = {row["file"].replace("\\", "/"): line for line, row in reversed(table.rows.items())}
    samples = [replace(sample, line=lines[name]) for name, sample in seen.items()]
    dataset = _dataset(table, samples, f"as given in {table.path.name}")
    if bands := sorted({sample.band for sample in samples if sample.band}):
        if exact := next((sample for sample in samples if sample.age is not None), None):
            raise DataError(
                f"{table.path} mixes bands, such as {bands[0][0]}-{bands[0][1]}, with ages, as for {exact.name}"
            )
        dataset = replace(dataset, bands=_all_bands(bands, table.path))
    if "service_test" in table.columns:
        return replace(dataset, name="FairFace", label_source="age bands judged by a crowd")
    if "num_ratings" in table.columns:
        return replace(dataset, name="APPA-REAL", label_source=_APPA_LABELS)
    return dataset


def _sample(row: Row) -> Sample:
    if "file" not in row:
        raise ValueError("the file is missing")
    if not (given(row, "age") or given(row, "apparent_age")):
        raise ValueError(f"{row['file']} has no age")
    band = _band(row.get("age", ""))
    return Sample(
        row["file"].replace("\\", "/"),
        age=None if band else number(row, "age", 0, OLDEST),
        apparent_age=number(row, "apparent_age", 0, OLDEST),
        apparent_std=number(row, "apparent_std", 0, OLDEST),
        band=band,
        person=given(row, "person"),
        groups={column: value for column, value in row.items() if column not in _COLUMNS},
    )


def _band(text: str) -> Band | None:
    text = _MANGLED_BANDS.get(text.lower(), text.lower())
    if match := re.fullmatch(r"(\d+)\s*[-\u2013]\s*(\d+)|\((\d+),\s*(\d+)\)", text):
        first, last = (int(year) for year in match.groups() if year)
    elif match := re.fullmatch(r"(\d+)\+|more than (\d+)", text):
        first, last = int(match[1] or match[2]), OLDEST
    else:
        return None
    if not first <= last <= OLDEST:
        raise ValueError(f"age {text} is not a possible band")
    return first, last


def _all_bands(used: list[Band], path: Path) -> tuple[Band, ...]:
    """Ages that no label's band holds still need a group, or every answer would fall into a labelled one."""
    for usual in (ADIENCE_BANDS, _FAIRFACE_BANDS):
        if set(used) <= set(usual):
            return usual
    bands: list[Band] = []
    for first, last in [*used, (OLDEST + 1, OLDEST + 1)]:
        free = bands[-1][1] + 1 if bands else 0
        if first < free:
            raise DataError(f"{path} has bands that overlap: {bands[-1][0]}-{bands[-1][1]} and {first}-{last}")
        bands += [(free, first - 1)] * (free < first) + [(first, last)]
    return tuple(bands[:-1])


def _dataset(table: Table, samples: list[Sample], label_source: str) -> DataSet:
    folder = _picture_folder(table.path, samples[0])
    return DataSet(table.path.name, folder, samples, label_source, pictures=table.pictures)


def _picture_folder(table: Path, first: Sample) -> Path:
    """ChaLearn's tables lie beside a folder for each split, which their rows do not name."""
    split = re.search("train|valid|test", table.stem)
    return table.parent / split[0] if split and (table.parent / split[0] / first.name).exists() else table.parent


def _votes(table: Table) -> DataSet:
    votes = defaultdict(list)
    for vote in table.each(_sample):
        votes[vote.name].append(vote)
    samples = []
    for cast in votes.values():
        guesses = [vote.apparent_age for vote in cast if vote.apparent_age is not None]
        spread = statistics.stdev(guesses) if len(guesses) > 1 else 0.0  # the sample deviation, as APPA-REAL gives it
        crowd = (statistics.fmean(guesses), spread) if guesses else (None, None)
        samples.append(replace(cast[0], apparent_age=crowd[0], apparent_std=crowd[1], groups={}))
    return _dataset(table, samples, "the mean of each picture's votes")


def read_adience(folds: list[Path]) -> DataSet:
    folder = next((path for name in ("faces", "aligned") if (path := folds[0].parent / name).is_dir()), folds[0].parent)
    prefix = (
        "landmark_aligned_face" if next(folder.glob("*/landmark_aligned_face.*"), None) else "coarse_tilt_aligned_face"
    )

    def sample(row: Row) -> Sample | None:
        if not {"user_id", "face_id", "file"} <= row.keys():
            raise ValueError("user_id, face_id or original_image is missing")
        # Besides the eight groups there are bare ages, near misses such as (38, 48), and slips such as (25, 23).
        years = [int(year) for year in re.findall(r"\d+", row.get("age", ""))]
        if not years:
            return None
        band = ADIENCE_BANDS[nearest_band(years[0], ADIENCE_BANDS)]
        gender = {"m": "male", "f": "female"}.get(row.get("gender", ""))
        name = f"{row['user_id']}/{prefix}.{row['face_id']}.{row['file']}"
        return Sample(name, band=band, person=row["face_id"], groups={"gender": gender} if gender else {})

    rows = [row for fold in folds for row in read_table(fold, _COLUMNS).each(sample)]
    samples = [row for row in rows if row]
    notes = (f"Rows with no age, left out: {len(rows) - len(samples)}.",) if len(samples) < len(rows) else ()
    return DataSet("Adience", folder, samples, "age groups judged by people", notes=notes)
