"""Telling whether two results are of the same data, from hashes of a few of its pictures and labels."""

import hashlib
from typing import NamedTuple

from howold.datasets import DataSet, Sample

_COUNT = 32


class Witness(NamedTuple):
    name: str
    labels: str
    picture: str | None
    """None where the picture is not at hand."""


def witnesses(dataset: DataSet) -> list[Witness]:
    return [_witness(dataset, sample) for sample in sorted(dataset.samples, key=_name)[:_COUNT]]


def holds_most(dataset: DataSet, earlier: list[Witness]) -> bool:
    """Moving the data, adding pictures, removing a few or correcting labels leaves it the same data."""
    samples = {_name(sample): sample for sample in dataset.samples}
    pairs = [(old, _witness(dataset, samples[old.name])) for old in earlier if old.name in samples]
    same = [
        old.picture == new.picture if old.picture and new.picture else old.labels == new.labels for old, new in pairs
    ]
    return 2 * sum(same) > len(earlier)


def _witness(dataset: DataSet, sample: Sample) -> Witness:
    picture = None if (content := dataset.picture_bytes(sample)) is None else _hash(content)
    return Witness(_name(sample), _hash(f"{sample.any_age:.2f}".encode()), picture)


def _name(sample: Sample) -> str:
    return _hash(sample.name.encode(errors="surrogatepass"))


def _hash(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:16]
