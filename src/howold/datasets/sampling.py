"""Seeded samples that keep a data set's mix of ages."""

import hashlib
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

from howold.ages import BAND_STARTS
from howold.datasets.dataset import DataSet, Sample


def stratified_order(samples: Sequence[Sample], seed: int) -> list[Sample]:
    """Returns a seeded order in which any first part holds each age band in proportion.

    A larger sample then contains a smaller one, and reuses its stored replies.
    """
    bands = defaultdict(list)
    for sample in sorted(samples, key=lambda sample: _sort_key(seed, sample.name)):
        bands[bisect_right(BAND_STARTS, sample.any_age)].append(sample)
    places = [((n + 0.5) / len(band), start, n) for start, band in bands.items() for n in range(len(band))]
    return [bands[start][n] for _, start, n in sorted(places)]


def sampled(dataset: DataSet, limit: int | None, seed: int) -> DataSet:
    """Returns the first `limit` pictures in stratified order, or all of them in that order."""
    return replace(dataset, samples=stratified_order(dataset.samples, seed)[:limit])


def split_by_person(samples: Sequence[Sample], share: float, seed: int) -> tuple[list[Sample], list[Sample]]:
    """Returns the pictures of about `share` of the people, and the rest."""
    people = sorted({sample.identity for sample in samples}, key=lambda person: _sort_key(~seed, person))
    chosen = set(people[: round(share * len(people))])
    return [s for s in samples if s.identity in chosen], [s for s in samples if s.identity not in chosen]


def _sort_key(seed: int, name: str) -> bytes:
    """Returns a random key that is the same on every machine and in every version, whatever else the data set holds."""
    return hashlib.sha256(f"{seed} {name}".encode(errors="surrogatepass")).digest()
