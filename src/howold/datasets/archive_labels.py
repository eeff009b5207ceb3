"""Labels that are stored with each picture: WebDataset's KEY.json and KEY.cls, and the columns of a Parquet file."""

import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from howold.datasets import frames
from howold.datasets.dataset import DataSet
from howold.datasets.label_tables import COLUMNS, labels_of
from howold.datasets.names import MEMBER_SEPARATOR
from howold.datasets.storage import Archive, ArchivedPictures, is_parquet_row, own_name
from howold.datasets.table import NoHeaderError, heading, table_from_columns
from howold.media.archives import Member


def read_stored_labels(archive: Archive) -> DataSet | None:
    """Returns None if the pictures have no ages stored with them."""
    firsts: dict[object, Member] = {}  # further pictures of a sample are masks, thumbnails and the like
    for member in archive.members:
        firsts.setdefault(member.name.partition("/")[0] if is_parquet_row(member.file) else member.key, member)
    members = {f"{archive.path.name}{MEMBER_SEPARATOR}{member.name}": member for member in firsts.values()}
    is_parquet = any(is_parquet_row(member.file) for member in archive.members[:1])
    classes = frames.parquet_classes(archive.path) if is_parquet else {}
    rows = [_labels(member.fields, classes) for member in members.values()]
    columns = {name: [row.get(name) for row in rows] for name in dict.fromkeys(name for row in rows for name in row)}

    sources = {"": f"the columns of {archive.path}" if is_parquet else f"the JSON files in {archive.path}"}
    sources["cls"] = f"the classes in {archive.path}, taken as years"
    if "label" in classes and all(re.search(r"\d", name) for name in classes["label"].values()):
        sources["label"] = f"the class names in {archive.path}"
    for age_column, read_from in sources.items():
        named = [("age" if name == age_column else name, values) for name, values in columns.items()]
        try:
            table = table_from_columns(archive.path, [("file", list(members)), *named], COLUMNS)
        except NoHeaderError:
            continue
        if {"age", "apparent_age"} & set(table.columns) or (table.has_birth_dates and not age_column):
            dataset = labels_of(table, find_files=False)
            further = len(archive.members) - len(members)
            keys = {name: own_name(member) for name, member in members.items()}
            return replace(
                dataset,
                samples=[replace(sample, line=None, key=keys.get(sample.name)) for sample in dataset.samples],
                notes=(f"Further pictures with the same key, left out: {further:,}.",) if further else (),
                read_from=read_from,
                archives=ArchivedPictures([archive]),
            )
    return None


def _labels(fields: Mapping[str, Any], classes: frames.Classes) -> dict[str, Any]:
    """Returns the single values among `fields`, and those one level down, by heading."""
    nested = {name: value for inner in fields.values() if isinstance(inner, dict) for name, value in inner.items()}
    values = nested | {name: classes[name].get(value) if name in classes else value for name, value in fields.items()}
    labels = {heading(name): value for name, value in values.items() if not isinstance(value, dict | list | bytes)}
    return {name: value for name, value in labels.items() if name and name not in COLUMNS["file"]}
