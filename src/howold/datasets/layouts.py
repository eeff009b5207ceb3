"""Detecting the layout of a folder, a table or an archive, and reading it."""

import os
from collections.abc import Iterator
from dataclasses import replace
from fnmatch import fnmatch
from pathlib import Path

from howold.datasets.archive_labels import read_stored_labels
from howold.datasets.dataset import DataSet
from howold.datasets.file_names import NAMED_LAYOUTS, check_against_names, detect_layout
from howold.datasets.frames import parquet_has_pictures
from howold.datasets.label_tables import holds_labels, join_datasets, read_adience, read_labels
from howold.datasets.names import MEMBER_SEPARATOR
from howold.datasets.splits import (
    Split,
    choose_shards,
    choose_shards_for,
    choose_table,
    split_named,
    usual_table,
    without_test_split,
)
from howold.datasets.storage import DISK, TABLE_SUFFIXES, Archive, ArchivedPictures, Storage, is_parquet_row, own_name
from howold.datasets.table import TableLike, split_sheet
from howold.errors import DataError
from howold.media.archives import is_archive
from howold.media.folders import walk
from howold.media.formats import ARCHIVE_SUFFIXES, ignore_skip
from howold.progress import note, warn

DataLike = TableLike | DataSet
"""Anything that `read_dataset` reads."""

LAYOUTS = (*NAMED_LAYOUTS, "adience", "table")

_DEMO = Path(__file__).parent / "demo" / "labels.csv"


class _NoLabelsError(DataError):
    """A folder has no labels of any known kind."""


def read_dataset(data: DataLike, layout: str | None = None, split: Split = "test") -> DataSet:
    """Reads labelled pictures, and reports which table or layout gave the labels.

    Args:
        data: A folder, a table of labels, a tar, zip or Parquet file, a folder of such shards, a data frame, a list
            of dicts, or "demo". A `DataSet` is returned as it is.
        layout: How to read a folder or archive, such as "utkface", or "table" to trust labels that contradict the
            file names. By default it is detected.
        split: The split to take from data that has several. Unless it is "test", test pictures are left out.

    Returns:
        The labels, and where each picture is. No picture is decoded, and no archive is unpacked.

    Raises:
        DataError: The data cannot be read, or has missing or impossible labels. Bad rows are listed by line.
    """
    if isinstance(data, DataSet):
        return data
    if layout not in (None, *LAYOUTS):
        raise DataError(f"unknown layout {layout!r}; choose from {', '.join(LAYOUTS)}")
    if isinstance(data, str | os.PathLike):
        dataset = _read_path(Path(data), layout, split)
    elif layout in (None, "table"):
        dataset = _checked(replace(read_labels(data), read_from="a data frame"), layout)
    else:
        raise DataError(f"the layout {layout} is that of a folder, not of a data frame")
    note(f"Read {len(dataset.samples):,} labels from {dataset.read_from}.")
    if split != "test":  # the notes on a test set are in its report
        for text in dataset.notes:
            warn(text)
    return dataset


def shared_layout(data: DataLike, layout: str | None) -> str | None:
    """Returns the layout for a job's further data sets. Only "table" carries over, and only to other tables."""
    is_folder = isinstance(data, str | os.PathLike) and Path(data).is_dir()
    return layout if layout == "table" and not is_folder else None


def _read_path(path: Path, layout: str | None, split: Split) -> DataSet:
    if path == Path("demo") and not path.exists():
        label_source = "years of birth and of the photo, so within a year"
        return replace(read_labels(_DEMO), name="the demo", label_source=label_source, read_from="the demo")
    storage = DISK
    if not split_sheet(path)[0].exists():  # it may be a table or a folder inside an archive
        inner = Path(os.fspath(path).replace(MEMBER_SEPARATOR, "/", 1))
        if outer := next((parent for parent in inner.parents if _holds_pictures(parent)), None):
            path, storage = inner, Archive(outer)
    if storage.is_folder(path):
        dataset = _read_folder(path, layout, split, storage)
    elif _holds_pictures(path):
        dataset = _read_archive(Archive(path), layout, split)
    elif not (storage.is_file(file := split_sheet(path)[0]) or file.exists()):
        raise DataError(f"there is no {path}; give a data set's folder or archive, a table of labels, or demo")
    elif layout in (None, "table"):
        return _with_archives(_read_table(path, layout, storage), storage)
    else:
        raise DataError(f"the layout {layout} is that of a folder, and {path} is a file")
    if not dataset.samples:
        raise DataError(f"{path} holds no labelled pictures in the layout of {dataset.name}")
    dataset = _with_archives(dataset, storage)
    return dataset if split == "test" else without_test_split(dataset, may_be_all_test=path.is_file())


def _with_archives(dataset: DataSet, storage: Storage) -> DataSet:
    return replace(dataset, archives=ArchivedPictures([storage])) if isinstance(storage, Archive) else dataset


def _holds_pictures(path: Path) -> bool:
    """Returns whether the file is an archive of pictures, as opposed to a table."""
    if not DISK.is_file(path) or path.suffix.lower() in (*TABLE_SUFFIXES, ".ods", ".numbers"):
        return False
    return parquet_has_pictures(path) if path.suffix.lower() == ".parquet" else is_archive(path)


def _read_table(path: Path, layout: str | None, storage: Storage) -> DataSet:
    dataset = _checked(replace(read_labels(path, storage), read_from=f"the table {path}"), layout)
    beside = DISK.files_in(path.parent, ARCHIVE_SUFFIXES) if storage is DISK else []
    if (archives := [other for other in beside if other != path]) and not any(
        map(dataset.has_picture, dataset.samples)
    ):
        return replace(dataset, archives=ArchivedPictures(choose_shards_for(path, archives)))
    return dataset


def _checked(dataset: DataSet, layout: str | None) -> DataSet:
    if layout != "table":
        check_against_names(dataset)
    return dataset


def _read_folder(folder: Path, layout: str | None, split: Split, storage: Storage) -> DataSet:
    if layout in NAMED_LAYOUTS:
        dataset = NAMED_LAYOUTS[layout].read(folder, storage.picture_names(folder))
        return dataset if dataset.samples else _read_shards(folder, layout, split, storage) or dataset
    texts = storage.files_in(folder, (".txt",))
    if layout != "table" and (folds := [path for path in texts if fnmatch(path.name, "fold_?_data.txt")]):
        return replace(read_adience(folds, storage), read_from=f"the folds in {folder}, in the layout of Adience")
    if layout == "adience":
        raise DataError(f"{folder} has none of Adience's fold_N_data.txt files")
    if usual := usual_table(folder, split, storage):
        return _read_table(usual, layout, storage)
    tables = storage.files_in(folder, TABLE_SUFFIXES)
    labelled = [path for path in tables + texts if holds_labels(path, storage)]
    parquets = (path for path in storage.files_in(folder, (".parquet",)) if not _holds_pictures(path))
    labelled = labelled or [path for path in parquets if holds_labels(path, storage)]
    shard_stems = {_stem(path) for path in storage.files_in(folder, ARCHIVE_SUFFIXES) if path not in labelled}
    if labelled and not (len(labelled) > 1 and shard_stems >= set(map(_stem, labelled))):
        return _read_table(choose_table(labelled, split), layout, storage)
    if layout is None and (key := detect_layout(names := storage.picture_names(folder))):
        if tables and not NAMED_LAYOUTS[key].distinctive:
            raise DataError(
                f"{tables[0]} may hold the labels, but has no columns named file and age; "
                f"name them so or, if the file names give the ages, add --layout {key}"
            )
        return NAMED_LAYOUTS[key].read(folder, names)
    if shards := _read_shards(folder, layout, split, storage):
        return shards
    if tables:
        return _read_table(choose_table(tables, split), layout, storage)  # it says what the table lacks
    raise _NoLabelsError(
        f"{folder} has no table of labels, and its file names are not those of {', '.join(NAMED_LAYOUTS)}"
    )


def _read_shards(folder: Path, layout: str | None, split: Split, storage: Storage) -> DataSet | None:
    """Returns None if there are no archives of pictures in the folder, at any depth."""
    found = walk(os.fspath(folder), ignore_skip, videos=False, archives=True) if storage is DISK else ()
    paths = [Path(path) for path in found if isinstance(path, str) and path.lower().endswith(ARCHIVE_SUFFIXES)]
    if not (paths := list(filter(_holds_pictures, paths))):
        return None
    archives = [Archive(path) for path in choose_shards(paths, folder, split)]
    parts = [_named_from(folder, _read_archive(archive, layout, split), archive) for archive in archives]
    read_from = parts[0].read_from + (f", and likewise from {len(parts) - 1:,} more" if len(parts) > 1 else "")
    return replace(join_datasets(parts, folder), read_from=read_from, archives=ArchivedPictures(archives))


def _read_archive(archive: Archive, layout: str | None, split: Split) -> DataSet:
    """Takes the labels from the first of these that has them: each picture's own, a table, or the file names."""
    path = archive.path
    if layout in (None, "table"):
        if stored := read_stored_labels(archive):
            return _checked(stored, layout)
        if beside := next(_labels_beside(archive, layout, split), None):
            return beside
    if any(is_parquet_row(member.file) for member in archive.members[:1]):
        return _read_row_names(archive, layout)
    folder = path
    while len(names := list(archive.names_in(folder))) == 1 and archive.is_folder(folder / names[0]):
        folder /= names[0]  # packing a folder puts it inside the archive
    try:
        return _with_archives(_read_folder(folder, layout, split, archive), archive)
    except _NoLabelsError as error:
        raise DataError(f"{error}; nor has it a KEY.json with an age, or a KEY.cls, for each picture") from error


def _labels_beside(archive: Archive, layout: str | None, split: Split) -> Iterator[DataSet]:
    """Yields the labels of the archive's pictures from a table that shares its name, or that has a usual name."""
    folder, pictures = archive.path.parent, ArchivedPictures([archive])
    tables = [
        path for path in DISK.files_in(folder, (*TABLE_SUFFIXES, ".parquet")) if _stem(path) == _stem(archive.path)
    ]
    has_own_table = archive.has_tables and not tables
    if not has_own_table and (usual := usual_table(folder, split_named(archive.path.name) or split, DISK)):
        tables.append(usual)
    for table in tables:
        if table != archive.path and holds_labels(table, DISK):
            dataset = replace(read_labels(table), folder=folder, read_from=f"the table {table}", archives=pictures)
            if inside := [sample for sample in dataset.samples if pictures.find(folder, sample.name)]:
                absent = len(dataset.samples) - len(inside)
                notes = [f"Rows of {table.name} whose picture is not in {archive.path.name}, left out: {absent:,}."]
                yield _checked(replace(dataset, samples=inside, notes=tuple(notes * bool(absent))), layout)


def _read_row_names(archive: Archive, layout: str | None) -> DataSet:
    """Reads a Parquet file whose labels are in the file names that its pictures once had."""
    rows = {own_name(member): member.name for member in archive.members}
    if (key := layout or detect_layout(list(rows))) not in NAMED_LAYOUTS or len(rows) < len(archive.members):
        columns = ", ".join(archive.members[0].fields) or "only pictures"
        raise DataError(f"{archive.path} has no column named age or apparent_age; it has {columns}")
    dataset = NAMED_LAYOUTS[key].read(archive.path, list(rows))
    prefix = f"{archive.path.name}{MEMBER_SEPARATOR}"
    samples = [replace(sample, name=prefix + rows[sample.name], key=sample.name) for sample in dataset.samples]
    return _with_archives(replace(dataset, folder=archive.path.parent, samples=samples), archive)


def _named_from(folder: Path, part: DataSet, archive: Archive) -> DataSet:
    """Returns one shard's samples under names that include the shard, since keys may repeat between shards."""
    prefix, samples = f"{archive.path.relative_to(folder).as_posix()}{MEMBER_SEPARATOR}", []
    for sample in part.samples:
        member = part.archives.find(part.folder, sample.name) if part.archives else None
        name, key = (member.name, own_name(member)) if member else (sample.name, sample.name)
        samples.append(replace(sample, name=prefix + name, key=key))
    return replace(part, samples=samples)


def _stem(path: Path) -> str:
    return path.stem.removesuffix(".tar")
