"""Labelled photos: folders, tables, archives and data frames, all read into the same records."""

from howold.datasets.dataset import Band, DataSet, Sample
from howold.datasets.layouts import DataLike, read_dataset, shared_layout
from howold.datasets.table import TableLike

__all__ = ["Band", "DataLike", "DataSet", "Sample", "TableLike", "read_dataset", "shared_layout"]
