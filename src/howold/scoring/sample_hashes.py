"""Telling whether two results are of the same data, from hashes of a few of its pictures and labels."""

import hashlib
from typing import NamedTuple

from howold.datasets import DataSet, Sample

_COUNT = 32


class SampleHash(NamedTuple):
    name: str
    labels: str
    picture: str | None
    """None if the picture could not be read."""


def sample_hashes(dataset: DataSet) -> list[SampleHash]:
    return [_sample_hash(dataset, sample) for sample in sorted(dataset.samples, key=_name)[:_COUNT]]


def is_same_data(dataset: DataSet, earlier: list[SampleHash]) -> bool:
    """Returns whether most `earlier` samples are in `dataset`, so data may be moved, extended or corrected."""
    samples = {_name(sample): sample for sample in dataset.samples}
    pairs = [(old, _sample_hash(dataset, samples[old.name])) for old in earlier if old.name in samples]
    same = [
        old.picture == new.picture if old.picture and new.picture else old.labels == new.labels for old, new in pairs
    ]
    return 2 * sum(same) > len(earlier)


def _sample_hash(dataset: DataSet, sample: Sample) -> SampleHash:
    picture = None if (content := dataset.picture_bytes(sample)) is None else _hash(content)
    return SampleHash(_name(sample), _hash(f"{sample.any_age:.2f}".encode()), picture)


def _name(sample: Sample) -> str:
    return _hash(sample.name.encode(errors="surrogatepass"))


def _hash(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:16]
