"""Data sets whose labels are in a table: a user's own, ChaLearn LAP, APPA-REAL, FairFace and Adience."""

import re
import statistics
from collections import defaultdict
from dataclasses import replace
from pathlib import Path

from howold.ages.distribution import OLDEST
from howold.datasets.dataset import ADIENCE_BANDS, Band, DataSet, Sample, nearest_band
from howold.datasets.dates import with_ages_from_dates
from howold.datasets.file_finder import FileFinder
from howold.datasets.storage import DISK, Storage
from howold.datasets.table import (
    FILE_HEADINGS,
    KEY_HEADINGS,
    Columns,
    NoHeaderError,
    Row,
    Table,
    TableLike,
    find_table,
    given,
    label_key,
    number,
    read_table,
)
from howold.errors import DataError
from howold.pipeline.rows import AGE_COLUMNS

TRUE_AGE_HEADINGS = ("true_age", "real_age", "actual_age", "age_true", "age")
PERSON_HEADINGS = (
    *("person", "person_id", "subject", "subject_id", "identity", "id_num"),
    *("patient_id", "participant_id", "patient", "participant"),
)
COLUMNS: Columns = {
    "file": (*FILE_HEADINGS, "original_image", *KEY_HEADINGS),
    "age": (*TRUE_AGE_HEADINGS, "age_years", "age_in_years", "age_yrs", "age_at_photo", "age_at_visit"),
    "apparent_age": ("true_apparent_age", "apparent_age_avg", "apparent_age", "mean", "vote"),
    "apparent_std": ("apparent_std", "apparent_age_std", "stdv", "std"),
    "person": PERSON_HEADINGS,
}
_HEADLESS = {2: ("file", "age"), 3: ("file", "apparent_age", "apparent_std")}  # the second is LAP-2015's
_APPA_LABELS = "real ages as reported; apparent ages are the mean of a crowd's guesses"

# A spreadsheet turned two of FairFace's bands into dates in copies that are widely shared.
_MANGLED_BANDS = {"03-sep": "3-9", "3-sep": "3-9", "9-mar": "3-9", "oct-19": "10-19", "19-oct": "10-19"}
_FAIRFACE_BANDS = ((0, 2), (3, 9), *((decade, decade + 9) for decade in range(10, 70, 10)), (70, OLDEST))


def holds_labels(path: Path, storage: Storage) -> bool:
    """Returns whether a table has ages that are not howold's own estimates. One that cannot be read raises."""
    is_text = path.suffix.lower() == ".txt"  # most are not tables, so only a header shows that one is
    try:
        table = find_table(path, COLUMNS, None if is_text else _HEADLESS, storage)
    except DataError as error:
        if isinstance(error, NoHeaderError) or is_text:
            return False
        raise
    is_estimate = set(AGE_COLUMNS) <= set(table.headings.values())
    return not is_estimate and (table.has_birth_dates or not {"age", "apparent_age"}.isdisjoint(table.columns))


def read_labels(source: TableLike, storage: Storage = DISK) -> DataSet:
    table = read_table(source, COLUMNS, _HEADLESS, storage)
    if {"user_id", "face_id"} <= set(table.columns):
        return read_adience([table.path], storage)
    if "worker_age" in table.columns:
        return replace(_votes(table), name="APPA-REAL", label_source=_APPA_LABELS)
    if table.headings.get("apparent_age") == "vote":
        return _votes(table)
    return labels_of(table)


def labels_of(table: Table, *, find_files: bool = True) -> DataSet:
    """Returns the data set of a table that has one row for each picture."""
    table = with_ages_from_dates(table, "age")
    if not {"age", "apparent_age"} & set(table.columns):
        raise DataError(f"{table.path} has no column named age or apparent_age; it has {', '.join(table.columns)}")
    table, folder = _with_found_files(table) if find_files else (table, table.path.parent)
    table = _with_one_spelling(table)
    seen: dict[str, Sample] = {}

    def sample(row: Row) -> None:
        new = _sample(row)
        if seen.setdefault(new.name, new) != new:
            raise ValueError(f"{new.name} is listed again, with other labels")

    table.each(sample)
    lines = {row["file"].replace("\\", "/"): line for line, row in reversed(table.rows.items())}
    samples = [replace(sample, line=lines[name]) for name, sample in seen.items()]
    dataset = DataSet(table.path.name, folder, samples, f"as given in {table.path.name}", pictures=table.pictures)
    dataset = _with_bands(dataset, table.path)
    if "service_test" in table.columns:
        return replace(dataset, name="FairFace", label_source="age bands judged by a crowd")
    if "num_ratings" in table.columns:
        return replace(dataset, name="APPA-REAL", label_source=_APPA_LABELS)
    return dataset


def join_datasets(parts: list[DataSet], folder: Path) -> DataSet:
    """Returns the shards of one data set, whose names are all relative to `folder`, as one."""
    titles, sources = {part.name for part in parts}, {part.label_source for part in parts}
    is_known_set = len(titles) == 1 and not Path(parts[0].name).suffix
    name = parts[0].name if is_known_set else folder.resolve().name
    joined = DataSet(
        name,
        folder,
        [sample for part in parts for sample in part.samples],
        sources.pop() if len(sources) == 1 else f"as given in {name}",
        notes=tuple(note for part in parts for note in part.notes),
    )
    return _with_bands(joined, folder)


def _with_one_spelling(table: Table) -> Table:
    """Spells each person and group as it first appears, so that one person is never on both sides of a split."""
    spellings: dict[tuple[str, str], str] = {}

    def respelt(column: str, text: str) -> str:
        is_name = column == "person" or column not in COLUMNS
        return spellings.setdefault((column, label_key(text)), text) if is_name else text

    rows = {line: {column: respelt(column, text) for column, text in row.items()} for line, row in table.rows.items()}
    return replace(table, rows=rows)


def _with_bands(dataset: DataSet, path: Path) -> DataSet:
    if not (bands := sorted({sample.band for sample in dataset.samples if sample.band})):
        return dataset
    if exact := next((sample for sample in dataset.samples if sample.age is not None), None):
        raise DataError(f"{path} mixes bands, such as {bands[0][0]}-{bands[0][1]}, with ages, as for {exact.name}")
    return replace(dataset, bands=_all_bands(bands, path))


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
        groups={column: value for column, value in row.items() if column not in COLUMNS},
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


def _with_found_files(table: Table) -> tuple[Table, Path]:
    """Returns the table with each name spelt as its file is, and the folder that the names are relative to."""
    names = [row["file"].replace("\\", "/") for row in table.rows.values() if "file" in row]
    folder = table.path.parent
    if table.pictures or not names:
        return table, folder
    # ChaLearn's tables lie beside a folder for each split, which their rows do not name.
    if (split := re.search("train|valid|test", table.path.stem)) and table.storage.is_file(
        folder / split[0] / names[0]
    ):
        folder /= split[0]
    finder = FileFinder(folder, names, table.storage)

    def with_found_file(row: Row) -> Row:
        found = finder.find(row["file"]) if "file" in row else None
        return row | {"file": found} if found else row

    return replace(table, rows=dict(zip(table.rows, table.each(with_found_file), strict=True))), folder


def _votes(table: Table) -> DataSet:
    table, folder = _with_found_files(with_ages_from_dates(table, "age"))
    votes = defaultdict(list)
    for vote in table.each(_sample):
        votes[vote.name].append(vote)
    samples = []
    for cast in votes.values():
        guesses = [vote.apparent_age for vote in cast if vote.apparent_age is not None]
        spread = statistics.stdev(guesses) if len(guesses) > 1 else 0.0  # the sample deviation, as APPA-REAL gives it
        crowd = (statistics.fmean(guesses), spread) if guesses else (None, None)
        samples.append(replace(cast[0], apparent_age=crowd[0], apparent_std=crowd[1], groups={}))
    return DataSet(table.path.name, folder, samples, "the mean of each picture's votes", pictures=table.pictures)


def read_adience(folds: list[Path], storage: Storage) -> DataSet:
    parent = folds[0].parent
    folder = next(filter(storage.is_folder, (parent / "faces", parent / "aligned")), parent)
    names = (name for user in storage.names_in(folder) for name in storage.names_in(folder / user))
    is_aligned = any(name.startswith("landmark_aligned_face.") for name in names)
    prefix = "landmark_aligned_face" if is_aligned else "coarse_tilt_aligned_face"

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

    rows = [row for fold in folds for row in read_table(fold, COLUMNS, storage=storage).each(sample)]
    samples = [row for row in rows if row]
    notes = (f"Rows with no age, left out: {len(rows) - len(samples)}.",) if len(samples) < len(rows) else ()
    return DataSet("Adience", folder, samples, "age groups judged by people", notes=notes)
