"""Do faces given an 80% chance of being over an age turn out over it 80% of the time?"""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from benchmarks.tables import table

AGES = (13, 16, 18, 21)
_BIN_EDGES = [0.02, 0.1, 0.3, 0.5, 0.7, 0.9, 0.98]


def plot_reliability(truths: Sequence[float], rows: Sequence[dict], path: Path) -> str:
    """Saves the plot, and gives the age mix that it holds for."""
    ages = np.array(truths)
    figure = Figure(figsize=(10, 4.2), layout="constrained")
    curves, mix = figure.subplots(1, 2)
    curves.plot([0, 1], [0, 1], color="0.6", linestyle="--", linewidth=1)
    for age, marker in zip(AGES, "osD^", strict=True):
        probabilities = np.array([row[f"over_{age}"] for row in rows])
        bins = np.digitize(probabilities, _BIN_EDGES)
        points = [(probabilities[bins == b].mean(), (ages[bins == b] >= age).mean()) for b in np.unique(bins)]
        curves.plot(*zip(*points, strict=True), marker=marker, markersize=5, label=f"{age} or older")
    curves.set(xlabel="Stated chance", ylabel="Share who really are", title="Reliability on the three test sets")
    curves.legend(frameon=False)
    mix.hist(np.minimum(ages, 100), bins=range(0, 103, 2), color="0.45")
    mix.set(xlabel="True age", ylabel="Faces", title=f"Their age mix ({len(ages):,} faces)")
    for axes in (curves, mix):
        axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(path, dpi=100)
    shares = [f"{(ages < age).mean():.1%}" for age in AGES]
    return table(f"Age mix of {path.name}", [f"Under {age}" for age in AGES], [shares])
