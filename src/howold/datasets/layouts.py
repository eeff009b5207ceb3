"""Recognising which layout a folder or table has."""

from dataclasses import replace
from pathlib import Path

from howold.datasets import table
from howold.datasets.dataset import DataSet
from howold.datasets.named import NAMED_LAYOUTS
from howold.datasets.tabled import read_adience, read_labels
from howold.errors import DataError
from howold.media.folders import expand

LAYOUTS = (*NAMED_LAYOUTS, "adience", "table")

_DEMO = Path(__file__).parent / "demo" / "labels.csv"
# Of a folder with a table for each split, the one to measure on.
_TEST_TABLES = ("gt_avg_test.csv", "test_gt.csv", "fairface_label_val.csv", "test.csv", "labels.csv")


def read_dataset(path: Path, layout: str | None = None) -> DataSet:
    """`path` is a table or a folder. Raises DataError, by row, for missing or impossible labels."""
    if path == Path("demo") and not path.exists():
        return replace(
            read_labels(_DEMO), name="the demo", label_source="years of birth and of the photo, so within a year"
        )
    if not path.exists():
        raise DataError(f"there is no {path}; give a data set's folder, a table of labels, or demo")
    if layout not in (None, *LAYOUTS):
        raise DataError(f"unknown layout {layout!r}; choose from {', '.join(LAYOUTS)}")
    if layout not in (None, "table") and not path.is_dir():
        raise DataError(f"the layout {layout} is that of a folder, and {path} is a file")
    dataset = _read_folder(path, layout) if path.is_dir() else read_labels(path)
    if not dataset.samples:
        raise DataError(f"{path} holds no labelled pictures in the layout of {dataset.name}")
    return dataset


def _read_folder(folder: Path, layout: str | None) -> DataSet:
    if layout in NAMED_LAYOUTS:
        return NAMED_LAYOUTS[layout].read(folder, _picture_names(folder))
    if layout != "table" and (folds := sorted(folder.glob("fold_?_data.txt"))):
        return read_adience(folds)
    if layout == "adience":
        raise DataError(f"{folder} has none of Adience's fold_N_data.txt files")
    for name in _TEST_TABLES:
        if (folder / name).is_file():
            return read_labels(folder / name)
    if layout is None and (names := _picture_names(folder)):
        for named in NAMED_LAYOUTS.values():
            if sum(named.match(name) is not None for name in names) >= 0.9 * len(names):
                return named.read(folder, names)
    tables = sorted(path for path in folder.iterdir() if path.suffix.lower() in table.SUFFIXES)
    if len(tables) == 1:
        return read_labels(tables[0])
    if tables:
        raise DataError(f"{folder} has several tables; name one of {', '.join(path.name for path in tables)}")
    raise DataError(f"{folder} has no table of labels, and its file names are not those of {', '.join(NAMED_LAYOUTS)}")


def _picture_names(folder: Path) -> list[str]:
    return [Path(path).relative_to(folder).as_posix() for path in expand(folder) if isinstance(path, str)]
