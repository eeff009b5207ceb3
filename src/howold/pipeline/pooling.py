"""One answer from several frames of one person."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from howold.ages import ABSENT, Answer, Distribution, Estimate, Point, Status


def pooled(answers: Sequence[Answer], weights: Sequence[float]) -> Answer:
    """Frames of one person share their error, so their distributions are averaged, not multiplied.

    More frames never make the result surer than the frames are, and frames that disagree make it less sure.
    """
    failures = [answer for answer in answers if answer.status != Status.OK]
    if len(failures) == len(answers):
        return failures[0]
    return replace(
        next(answer for answer in answers if answer.status == Status.OK),
        real=_mixture([answer.real for answer in answers], weights),
        apparent=_mixture([answer.apparent for answer in answers], weights),
        uncorrected=_mixture([answer.uncorrected for answer in answers], weights),
        message=f"the model gave no age for {len(failures)} of {len(answers)} frames" if failures else None,
    )


def _mixture(estimates: Sequence[Estimate], weights: Sequence[float]) -> Estimate:
    given = [(e, e.age, weight) for e, weight in zip(estimates, weights, strict=True) if e.age is not None]
    if not given:
        return ABSENT
    present, ages, weights = zip(*given, strict=True)
    if all(isinstance(estimate, Distribution) for estimate in present):
        return Distribution(np.average([estimate.probabilities for estimate in present], axis=0, weights=weights))
    return Point(float(np.average(ages, weights=weights)))
