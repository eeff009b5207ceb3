"""Which pictures are scored, which are left out, and which serve as examples or for fitting."""

import random
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice

import numpy as np

from howold.datasets import DataSet, Sample
from howold.datasets.sampling import sampled, split_by_person, stratified_order
from howold.errors import DataError, PictureError
from howold.media import open_picture
from howold.media.fingerprints import Fingerprints, fingerprint
from howold.media.sources import Source
from howold.parallel import map_in_order
from howold.scoring.pairing import choose_target, has_label
from howold.studies.bench.config import BenchConfig

_HELD_OUT_SHARE = 0.3
_EXAMPLE_CANDIDATES = 100


@dataclass(frozen=True)
class Selection:
    target: str
    """The kind of age to score."""
    test: DataSet
    fit: DataSet
    """The pictures for calibration and fusion. Nobody in them is in `test`."""
    examples: dict[int, list[Sample]]
    """The few-shot examples, by their number. `fit` holds their pictures."""
    notes: list[str]


def select(data: DataSet, train: DataSet | None, config: BenchConfig, seen: dict[str, Fingerprints]) -> Selection:
    """`seen` holds the training pictures of the models that name theirs."""
    target = choose_target(data, config.target)
    samples, notes = [sample for sample in data.samples if has_label(sample, target)], []
    if unlabelled := len(data.samples) - len(samples):
        notes.append(f"Pictures with no {target} age, left out: {unlabelled:,}.")
    data = replace(data, samples=samples)
    data.check_pictures()
    if seen:
        data = _unseen(data, seen, notes, keep=config.keep_seen)

    needs_train = config.fits or any(config.shots)
    if needs_train and train is None:
        held_out, rest = split_by_person(data.samples, _HELD_OUT_SHARE, config.seed)
        train, data = replace(data, samples=held_out), replace(data, samples=rest)
        notes.append(f"Pictures held out as examples and for fitting: {len(held_out):,}.")
    test = sampled(data, config.limit, config.seed)
    if len(test.samples) < len(data.samples):
        notes.append(f"A sample of {len(test.samples):,} from {len(data.samples):,}, by age band, seed {config.seed}.")
    if not (needs_train and train):
        return Selection(target, test, replace(test, samples=[]), {0: []}, notes)

    usable = _others(train, data, test, target, config.seed)
    candidates = list(islice(usable, _EXAMPLE_CANDIDATES + max(config.shots))) if any(config.shots) else []
    examples = {count: _spread_out([sample for sample, _ in candidates], count, config.seed) for count in config.shots}
    shown = {sample.name for chosen in examples.values() for sample in chosen}
    # A model is too sure of what it was trained on, and a fit would believe it.
    fresh = (
        s for part in (candidates, usable) for s, mark in part if not any(mark in marks for marks in seen.values())
    )
    fit = list(islice((sample for sample in fresh if sample.name not in shown), config.fit_limit if config.fits else 0))
    named = all(sample.person for sample in (*test.samples, *train.samples))
    others = "of other people" if named else "of other pictures; the labels do not say who is who, so people may recur"
    notes.append(f"Examples and fits come from {train.name} ({train.folder.name}), and are {others}.")
    return Selection(target, test, replace(train, samples=fit), examples, notes)


def _fingerprint(path: Source) -> bytes | None:
    try:
        return fingerprint(open_picture(path))
    except PictureError:  # it gets its own row later
        return None


def _unseen(data: DataSet, seen: dict[str, Fingerprints], notes: list[str], *, keep: bool) -> DataSet:
    def trained_on(sample: Sample) -> list[bool]:
        mark = _fingerprint(data.source(sample))
        return [mark is not None and mark in marks for marks in seen.values()]

    hits = np.array(list(map_in_order(trained_on, data.samples)))
    for name, count in zip(seen, hits.sum(axis=0), strict=True):
        fate = (
            "none" if not count else f"{count:,}, which are scored and flatter it" if keep else f"{count:,}, left out"
        )
        notes.append(
            f"Of {len(hits):,} pictures, {name} was trained on {fate} (by fingerprint, which misses other crops)."
        )
    samples = [sample for sample, hit in zip(data.samples, hits, strict=True) if keep or not hit.any()]
    if not samples:
        raise DataError(f"{' or '.join(seen)} was trained on every picture of {data.name}; --keep-seen scores them")
    return replace(data, samples=samples)


def _others(train: DataSet, data: DataSet, test: DataSet, target: str, seed: int) -> Iterator[tuple[Sample, bytes]]:
    """Yields the pictures of `train` with an exact age that share no file, fingerprint or person with the test set."""
    people = {sample.person for sample in data.samples if sample.person}
    paths = {data.picture_key(sample) for sample in data.samples}
    scored = Fingerprints(filter(None, map_in_order(_fingerprint, map(test.source, test.samples))))
    for sample in stratified_order(train.samples, seed):
        if sample.label(target) is not None and sample.person not in people:
            mark = None if train.picture_key(sample) in paths else _fingerprint(train.source(sample))
            if mark and mark not in scored:
                yield sample, mark


def _spread_out(candidates: Sequence[Sample], count: int, seed: int) -> list[Sample]:
    """Returns examples of evenly spread ages, shuffled because a model leans towards the last that it saw."""
    if len(candidates) < count:
        raise DataError(f"{count} examples are needed, but only {len(candidates)} other people's pictures have an age")
    by_age = sorted(candidates, key=lambda sample: sample.any_age)
    chosen = [by_age[int((n + 0.5) / count * len(by_age))] for n in range(count)]
    random.Random(seed).shuffle(chosen)
    return chosen
