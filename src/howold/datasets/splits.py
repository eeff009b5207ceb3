"""Choosing among a folder's splits, so that nothing is fitted to a test split that the user did not name."""

import re
from dataclasses import replace
from pathlib import Path
from typing import Literal

from howold.datasets.dataset import DataSet, Sample
from howold.errors import DataError

Split = Literal["train", "val", "test"]

_WORDS: dict[Split, str] = {
    "test": "test(ing)?|held.?out|hold.?out|eval(uation)?|fairface_label_val",  # FairFace is tested on its val
    "val": "val|valid(ation)?|dev",
    "train": "train(ing)?",
}
_USUAL_TABLES: dict[Split, tuple[str, ...]] = {
    "test": ("gt_avg_test.csv", "test_gt.csv", "fairface_label_val.csv", "test.csv", "labels.csv"),
    "val": ("gt_avg_valid.csv", "valid_gt.csv", "val.csv"),
    "train": ("gt_avg_train.csv", "train_gt.csv", "fairface_label_train.csv", "train.csv", "labels.csv"),
}
_SPLIT_COLUMNS = ("split", "set", "subset", "partition")


def usual_table(folder: Path, split: Split) -> Path | None:
    names = _USUAL_TABLES[split] + (_USUAL_TABLES["train"] if split == "val" else ())
    return next((path for name in names if (path := folder / name).is_file()), None)


def choose_table(tables: list[Path], split: Split) -> Path:
    """Of one folder's tables of labels."""
    folder, names = tables[0].parent, ", ".join(path.name for path in tables)
    allowed = [path for path in tables if split == "test" or _split_named(path.stem) != "test"]
    if not allowed:
        raise DataError(f"{folder} has labels only for a test split ({names}); to fit on it anyway, name that table")
    chosen = [path for path in allowed if _split_named(path.stem) == split] or allowed
    if len(chosen) > 1:
        raise DataError(f"{folder} has several tables; name one of {names}")
    return chosen[0]


def without_test_split(dataset: DataSet) -> DataSet:
    """Leaves out the pictures that a subfolder's name or a `split` column marks as for testing."""

    def is_test(sample: Sample) -> bool:
        subfolders = () if Path(sample.name).is_absolute() else sample.name.split("/")[:-1]
        marks = (*subfolders, *(sample.groups.get(column, "") for column in _SPLIT_COLUMNS))
        return any(_split_named(mark) == "test" for mark in marks if mark)

    kept = [sample for sample in dataset.samples if not is_test(sample)]
    if len(kept) == len(dataset.samples):
        return dataset
    if not kept:
        raise DataError(f"{dataset.folder} holds only a test split; to fit on it anyway, name its table or subfolder")
    note = f"Pictures of the test split, left out: {len(dataset.samples) - len(kept):,}."
    return replace(dataset, samples=kept, notes=(*dataset.notes, note))


def _split_named(name: str) -> Split | None:
    for split, words in _WORDS.items():
        if re.search(f"(?<![a-z])({words})(set|data|labels)?(?![a-z])", name.lower()):
            return split
    return None
