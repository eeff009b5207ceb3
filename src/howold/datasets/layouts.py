"""Recognising which layout a folder or table has."""

import os
from dataclasses import replace
from pathlib import Path

from howold.datasets import table
from howold.datasets.dataset import DataSet
from howold.datasets.file_names import NAMED_LAYOUTS, check_against_names, recognise
from howold.datasets.label_tables import holds_labels, read_adience, read_labels
from howold.datasets.splits import Split, choose_table, usual_table, without_test_split
from howold.errors import DataError
from howold.media.folders import expand, is_litter
from howold.progress import note, warn

DataLike = table.TableLike | DataSet
"""Anything that `read_dataset` reads."""

LAYOUTS = (*NAMED_LAYOUTS, "adience", "table")

_DEMO = Path(__file__).parent / "demo" / "labels.csv"


def read_dataset(data: DataLike, layout: str | None = None, split: Split = "test") -> DataSet:
    """Reads labelled pictures, and reports which table or layout gave the labels.

    Args:
        data: A folder, a table of labels, a data frame, a list of dicts, or "demo". A `DataSet` is returned as it is.
        layout: How to read a folder, such as "utkface", or "table" to trust a table that contradicts the file names.
            By default it is detected.
        split: The split to take from data that has several. Unless it is "test", test pictures are left out.

    Returns:
        The labels, and where each picture is. No picture is opened.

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
        dataset = replace(_read_table(data, layout), read_from="a data frame")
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
    if not path.exists():
        raise DataError(f"there is no {path}; give a data set's folder, a table of labels, or demo")
    if layout not in (None, "table") and not path.is_dir():
        raise DataError(f"the layout {layout} is that of a folder, and {path} is a file")
    dataset = _read_folder(path, layout, split) if path.is_dir() else _read_table(path, layout)
    if not dataset.samples:
        raise DataError(f"{path} holds no labelled pictures in the layout of {dataset.name}")
    return without_test_split(dataset) if split != "test" and path.is_dir() else dataset


def _read_table(path: table.TableLike, layout: str | None) -> DataSet:
    dataset = replace(read_labels(path), read_from=f"the table {path}")
    if layout != "table":
        check_against_names(dataset)
    return dataset


def _read_folder(folder: Path, layout: str | None, split: Split) -> DataSet:
    if layout in NAMED_LAYOUTS:
        return NAMED_LAYOUTS[layout].read(folder, _picture_names(folder))
    if layout != "table" and (folds := sorted(folder.glob("fold_?_data.txt"))):
        return replace(read_adience(folds), read_from=f"the folds in {folder}, in the layout of Adience")
    if layout == "adience":
        raise DataError(f"{folder} has none of Adience's fold_N_data.txt files")
    if usual := usual_table(folder, split):
        return _read_table(usual, layout)
    tables = _files(folder, table.SUFFIXES)
    if labelled := list(filter(holds_labels, tables + _files(folder, (".txt",)))):
        return _read_table(choose_table(labelled, split), layout)
    if layout is None and (key := recognise(names := _picture_names(folder))):
        if tables and not NAMED_LAYOUTS[key].distinctive:
            raise DataError(
                f"{tables[0]} may hold the labels, but has no columns named file and age; "
                f"name them so or, if the file names give the ages, add --layout {key}"
            )
        return NAMED_LAYOUTS[key].read(folder, names)
    if tables:
        return _read_table(choose_table(tables, split), layout)  # it says what the table lacks
    raise DataError(f"{folder} has no table of labels, and its file names are not those of {', '.join(NAMED_LAYOUTS)}")


def _files(folder: Path, suffixes: tuple[str, ...]) -> list[Path]:
    """Without the lock files of open workbooks."""
    found = (path for path in folder.iterdir() if path.suffix.lower() in suffixes and path.is_file())
    return sorted(path for path in found if not is_litter(path.name) and not path.name.startswith("~$"))


def _picture_names(folder: Path) -> list[str]:
    return [Path(path).relative_to(folder).as_posix() for path in expand(folder) if isinstance(path, str)]
