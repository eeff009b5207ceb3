"""Labelled photos: one reader per layout, all giving the same records."""

from howold.datasets.dataset import Band, DataSet, Sample
from howold.datasets.layouts import read_dataset

__all__ = ["Band", "DataSet", "Sample", "read_dataset"]
