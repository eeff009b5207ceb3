"""Many people, before and after. Each person counts once, however many photos they have."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from statistics import fmean

from howold.studies.compare.change import Change, Difference, Uncertainty, shared_level
from howold.studies.compare.noise import Noise
from howold.studies.compare.person import scatter

STUDY_LEVEL = 0.95
FEWEST_PEOPLE = 2

Pairs = Sequence[tuple[float, float]]
"""Each person's age before and after."""


def group_changes(groups: Mapping[str, Pairs], level: float, noise: float | None = None) -> dict[str, Change]:
    """Returns each group's mean change, by a paired t interval."""
    each_level, changes = shared_level(level, len(groups)), {}
    for name, pairs in groups.items():
        before, after = map(fmean, zip(*pairs, strict=True))
        changes[name] = Change.of(*_mean_change(pairs, noise), each_level, before=before, after=after)
    return changes


def against_control(
    groups: Mapping[str, Pairs], control: str, level: float, noise: float | None = None
) -> dict[str, Difference]:
    """Returns how much more each other group changed than the control, by Welch's interval."""
    means = {name: _mean_change(pairs, noise) for name, pairs in groups.items()}
    drift, doubt = means.pop(control)
    return {
        name: Difference.of(change - drift, Uncertainty.total([own, doubt]), shared_level(level, len(means)))
        for name, (change, own) in means.items()
    }


def _mean_change(pairs: Pairs, noise: float | None) -> tuple[float, Uncertainty]:
    changes = [after - before for before, after in pairs]
    seen = scatter([changes])
    photo = Noise.at(fmean(map(fmean, pairs)), noise)
    # A few people can agree by luck, or through a model's round numbers; that must not pass for precision.
    floor = replace(photo, years=photo.years * 2**0.5).pooled_with(seen).variance
    return fmean(changes), Uncertainty(max(seen.variance, floor) / len(changes), seen.freedom)
