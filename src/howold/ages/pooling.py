"""One answer from several: from frames or views of one face, or from several models."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from howold.ages.answer import Answer, Status
from howold.ages.distribution import Distribution
from howold.ages.estimate import ABSENT, Estimate, Point

_MIN_PROBABILITY = 1e-9  # so that models which rule out each other's ages still have a geometric mean


def pooled(answers: Sequence[Answer], weights: Sequence[float]) -> Answer:
    """Returns the weighted mean of one model's answers for several frames or views of a face.

    Frames share their error, so distributions are averaged, not multiplied: more frames never narrow the interval.
    """
    failures = [answer for answer in answers if answer.status != Status.OK]
    if len(failures) == len(answers):
        return failures[0]
    return replace(
        next(answer for answer in answers if answer.status == Status.OK),
        real=_mean([answer.real for answer in answers], weights),
        apparent=_mean([answer.apparent for answer in answers], weights),
        uncorrected=_mean([answer.uncorrected for answer in answers], weights),
        message=f"the model gave no age for {len(failures)} of {len(answers)} frames" if failures else None,
    )


def geometric_mean(answers: Sequence[Answer], weights: Sequence[float]) -> Answer:
    """Combines different models. Each kind of age comes from those that give it."""
    real, apparent = [answer.real for answer in answers], [answer.apparent for answer in answers]
    return Answer(_mean(real, weights, geometric=True), _mean(apparent, weights, geometric=True))


def _mean(estimates: Sequence[Estimate], weights: Sequence[float], *, geometric: bool = False) -> Estimate:
    given = [(e, e.age, weight) for e, weight in zip(estimates, weights, strict=True) if e.age is not None]
    if not given:
        return ABSENT
    present, ages, weights = zip(*given, strict=True)
    if not all(isinstance(estimate, Distribution) for estimate in present):
        return Point(float(np.average(ages, weights=weights)))
    rows = np.array([estimate.probabilities for estimate in present])
    if geometric:
        return Distribution(np.exp(np.average(np.log(rows + _MIN_PROBABILITY), axis=0, weights=weights)))
    return Distribution(np.average(rows, axis=0, weights=weights))
