"""Choosing among a folder's splits, so that nothing is fitted to a test split that the user did not name."""

import re
from dataclasses import replace
from pathlib import Path
from typing import Literal

from howold.datasets.dataset import DataSet, Sample
from howold.datasets.names import MEMBER_SEPARATOR, is_absolute
from howold.datasets.storage import Storage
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


def usual_table(folder: Path, split: Split, storage: Storage) -> Path | None:
    """Returns the folder's table for that split, if it has one of the usual names."""
    names = _USUAL_TABLES[split] + (_USUAL_TABLES["train"] if split == "val" else ())
    return next((path for name in names if storage.is_file(path := folder / name)), None)


def choose_table(tables: list[Path], split: Split) -> Path:
    """Returns the table for that split, from one folder's tables of labels."""
    folder, names = tables[0].parent, ", ".join(path.name for path in tables)
    allowed = [path for path in tables if split == "test" or split_named(path.stem) != "test"]
    if not allowed:
        raise DataError(f"{folder} has labels only for a test split ({names}); to fit on it anyway, name that table")
    chosen = [path for path in allowed if split_named(path.stem) == split] or allowed
    if len(chosen) > 1:
        raise DataError(f"{folder} has several tables; name one of {names}")
    return chosen[0]


def choose_shards(shards: list[Path], folder: Path, split: Split) -> list[Path]:
    """Returns the shards of one split, which their file names or subfolders give."""
    groups: dict[Split | None, list[Path]] = {}
    for shard in shards:
        marks = map(split_named, reversed(shard.relative_to(folder).parts))
        groups.setdefault(next(filter(None, marks), None), []).append(shard)
    if split != "test" and set(groups) == {"test"}:
        raise DataError(f"{folder} holds only a test split; to fit on it anyway, name one of its files")
    # As with tables, a missing split falls back to the nearest one that is not the test split.
    order = (split, None, "val", "train") if split == "test" else (split, "train", None, "val")
    return next(groups[name] for name in order if name in groups)


def choose_shards_for(table: Path, shards: list[Path]) -> list[Path]:
    """Returns the archives beside a table that may hold its pictures: not those of another split."""
    split = split_named(table.stem)
    return [shard for shard in shards if not split or split_named(shard.name) in (split, None)]


def without_test_split(dataset: DataSet, *, may_be_all_test: bool = False) -> DataSet:
    """Leaves out the pictures that a subfolder's name or a `split` column marks as for testing.

    With `may_be_all_test`, data that holds nothing else is kept, since the user named it.
    """

    def is_test(sample: Sample) -> bool:
        subfolders = () if is_absolute(sample.name) else sample.name.rpartition(MEMBER_SEPARATOR)[2].split("/")[:-1]
        marks = (*subfolders, *(sample.groups.get(column, "") for column in _SPLIT_COLUMNS))
        return any(split_named(mark) == "test" for mark in marks if mark)

    kept = [sample for sample in dataset.samples if not is_test(sample)]
    if len(kept) == len(dataset.samples) or (may_be_all_test and not kept):
        return dataset
    if not kept:
        raise DataError(f"{dataset.folder} holds only a test split; to fit on it anyway, name its table or subfolder")
    note = f"Pictures of the test split, left out: {len(dataset.samples) - len(kept):,}."
    return replace(dataset, samples=kept, notes=(*dataset.notes, note))


def split_named(name: str) -> Split | None:
    """Returns the split that a word in the name stands for, if any."""
    for split, words in _WORDS.items():
        if re.search(f"(?<![a-z])({words})(set|data|labels)?(?![a-z])", name.lower()):
            return split
    return None
