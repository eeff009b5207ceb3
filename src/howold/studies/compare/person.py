"""One person, before and after."""

from collections.abc import Sequence
from dataclasses import replace
from statistics import fmean

from howold.ages import LEVEL
from howold.ages.distribution import check_level
from howold.errors import DataError
from howold.pipeline import Face
from howold.studies.compare.change import Change, Uncertainty
from howold.studies.compare.measure import Measure
from howold.studies.compare.noise import Noise

_ADULT = 18
_MOST_AVERAGED = 0.5  # of the noise's variance, however many photos one sitting has: they share light, lens and day


def compare_faces(
    before: Sequence[Face],
    after: Sequence[Face],
    level: float = LEVEL,
    *,
    noise: float | None = None,
    separate_occasions: bool = False,
) -> Change:
    """Returns the change in one person's apparent age, from one face or more on each side.

    Args:
        before: The person's faces before the change.
        after: The person's faces after it.
        level: The confidence level of the interval.
        noise: The standard deviation in years between photos of an unchanged person, in place of the default.
        separate_occasions: Each photo is from another day, so their noise averages out in full.

    Returns:
        The change in years, with its interval and verdict.

    Raises:
        DataError: if a side has no age.
    """
    measure = Measure.common_to([*before, *after])
    sides, notes = [measure.ages(before), measure.ages(after)], measure.notes
    for name, faces, ages in zip(("before", "after"), (before, after), sides, strict=True):
        if not ages:
            why = f"the model's answer was {faces[0].status}" if faces else "it has no face"
            raise DataError(f"the {name} side has no age: {why}")
        if len(ages) < len(faces):
            notes.append(f"Faces with no age, left out of the {name} side: {len(faces) - len(ages)}.")
    change = compare_ages(sides[0], sides[1], level, noise=noise, separate_occasions=separate_occasions)
    return replace(change, notes=(*notes, *change.notes))


def compare_ages(
    before: Sequence[float],
    after: Sequence[float],
    level: float = LEVEL,
    *,
    noise: float | None = None,
    separate_occasions: bool = False,
) -> Change:
    check_level(level)
    start, end = fmean(before), fmean(after)
    expected = Noise.at((start + end) / 2, noise)
    seen = scatter([before, after])
    pooled = expected.pooled_with(seen)
    shrinkage = 1 / len(before) + 1 / len(after)
    if separate_occasions:
        uncertainty = Uncertainty(pooled.variance * shrinkage, pooled.freedom)
    else:
        # Noise that repeat photos fail to show is noise that they share, so a burst counts as one photo.
        whole = max(pooled.variance, expected.years**2)
        averaged = min(seen.variance, _MOST_AVERAGED * whole)
        uncertainty = Uncertainty(2 * (whole - averaged) + averaged * shrinkage, expected.freedom)

    source = (
        "the default, measured with the bundled model on adults" if noise is None else f"the stated {noise:g} years"
    )
    notes = [f"The noise between photos is {source}."]
    if seen.freedom:
        taken = "separate occasions" if separate_occasions else "one sitting a side, which averages out only in part"
        notes.append(f"The repeat photos, which vary by {seen.variance**0.5:.1f} years, count too, as {taken}.")
    if noise is None:
        notes[0] += " Another model's may be larger, which would make this interval too narrow."
    if noise is None and min(start, end) < _ADULT:
        notes.append("This face reads as under 18, where that noise was not measured.")
    return Change.of(end - start, uncertainty, level, before=start, after=end, notes=tuple(notes))


def scatter(samples: Sequence[Sequence[float]]) -> Uncertainty:
    """Returns the pooled within-sample variance. It is 0, with no degrees of freedom, if no sample has two values."""
    means = map(fmean, samples)
    squares = sum((value - mean) ** 2 for sample, mean in zip(samples, means, strict=True) for value in sample)
    freedom = sum(len(sample) - 1 for sample in samples)
    return Uncertainty(squares / max(freedom, 1), freedom)
