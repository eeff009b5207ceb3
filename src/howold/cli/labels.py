"""Reading a data set, and saying how it was read."""

from pathlib import Path

from howold.datasets import DataSet, read_dataset
from howold.datasets.splits import Split
from howold.progress import note

LAYOUT_HELP = "How to read DATA: by its file names, such as utkface, or `table` to trust a table over the names."


def read_and_tell(path: Path, layout: str | None = None, split: Split = "test") -> DataSet:
    dataset = read_dataset(path, layout, split)
    note(f"Read {len(dataset.samples):,} labels from {dataset.read_from}.")
    if split != "test":  # a report gives the notes of what it scores
        for text in dataset.notes:
            note(text)
    return dataset


def shared_layout(path: Path, layout: str | None) -> str | None:
    """--layout is for DATA alone, except that `table` also vouches for the other tables that the command names."""
    return layout if layout == "table" and path.is_file() else None
