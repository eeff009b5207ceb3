"""A comparison as a chart: what was measured on the left, and what follows from it on the right."""

from collections.abc import Mapping
from io import BytesIO
from statistics import fmean
from textwrap import fill

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from howold.report.charts import STYLE
from howold.studies.compare.change import Difference
from howold.studies.compare.comparison import Comparison
from howold.studies.compare.gap import Gaps
from howold.studies.compare.summary import claims

_INK = "0.15"


def chart(found: Comparison, format_: str) -> bytes:
    """Returns the bytes of a PNG, SVG or PDF chart of a comparison that has changes or gaps."""
    with matplotlib.rc_context(STYLE):
        panels = bool(found.changes) + bool(found.gaps)
        verdicts = [fill(claim.verdict(found.level), 135) for claim in claims(found)]
        bars = 2 * max(len(found.groups), len(found.categories))
        figure = Figure(figsize=(10, 0.2 * len(verdicts) + panels * max(3.4, 1 + 0.5 * bars)))
        axes = list(figure.subplots(panels, 2, squeeze=False))
        figure.suptitle("\n".join(verdicts) + "\n", x=0.01, ha="left", fontsize=10, linespacing=1.5)
        if found.changes:
            _changes(found, *axes[0])
        if found.gaps:
            _gaps(found, found.gaps, *axes[-1])
        figure.savefig(file := BytesIO(), format=format_, dpi=150)
    return file.getvalue()


def _changes(found: Comparison, left: Axes, right: Axes) -> None:
    colours = {name: f"C{number}" for number, name in enumerate(found.groups)}
    for name, readings in found.groups.items():
        change = found.changes[name]
        if found.is_one_person:
            for place, ages in enumerate((readings[0].before, readings[0].after)):
                left.scatter([place] * len(ages), ages, color=colours[name], alpha=0.35, linewidths=0)
            middle, reach = (change.before + change.after) / 2, change.smallest_detectable
            left.update_datalim([(0, middle - reach), (0, middle + reach)])  # or mere noise would fill the chart
        else:
            before, after = zip(*(reading.pair for reading in readings), strict=True)
            left.plot([0, 1], [before, after], color=colours[name], alpha=0.25, linewidth=0.8)
        left.plot([0, 1], [change.before, change.after], color=colours[name], linewidth=2.5, marker="o", zorder=3)
    left.set(xlim=(-0.2, 1.2), xticks=[0, 1], xticklabels=["Before", "After"], ylabel=found.measure.capitalize())
    left.set_title(f"Each {'photo' if found.is_one_person else 'person'}, and the mean", loc="left")
    named = {name if len(colours) > 1 else "": (change, colours[name]) for name, change in found.changes.items()}
    _intervals(right, named, found.against_control, found.design.control)
    right.set_title(f"Change, with {found.level * 100:g}% interval", loc="left")


def _gaps(found: Comparison, gaps: Gaps, left: Axes, right: Axes) -> None:
    colours = {name: f"C{number}" for number, name in enumerate(found.categories)}
    for name, readings in found.categories.items():
        points = [(age, fmean(r.before) - age) for r in readings if (age := r.subject.true_age) is not None]
        ages, differences = zip(*points, strict=True)
        left.scatter(ages, differences, s=14, color=colours[name], alpha=0.6, linewidths=0)
    left.axhline(0, color="0.6", linewidth=0.8)
    left.set(xlabel="True age", ylabel=f"{found.measure.capitalize()} minus true age")
    left.set_title("Each person", loc="left")
    named = {name: (gap, colours[name]) for name, gap in gaps.adjusted.items()}
    _intervals(right, named, gaps.against_reference, gaps.reference)
    right.set_title(f"At true age {gaps.at_age:.0f}, with {found.level * 100:g}% interval", loc="left")


def _intervals(
    axes: Axes, own: Mapping[str, tuple[Difference, str]], against: Mapping[str, Difference], reference: str | None
) -> None:
    bars = [(_label(name), *bar) for name, bar in own.items()]
    bars += [(f"{_label(name)}\nagainst {_label(str(reference))}", d, _INK) for name, d in against.items()]
    for place, (_, difference, colour) in enumerate(bars):
        reach = difference.smallest_detectable
        axes.barh(place, 2 * reach, 0.6, -reach, color="0.92")
        axes.plot([difference.low, difference.high], [place, place], color=colour, linewidth=2.5)
        axes.plot(difference.change, place, "o", color=colour, markersize=8)
        axes.annotate(
            f"{difference.change:+.1f}", (difference.change, place), (0, 8), textcoords="offset points", ha="center"
        )
    axes.axvline(0, color="0.5", linewidth=0.8)
    widest = 1.1 * max(max(-difference.low, difference.high) for _, difference, _ in bars) or 1
    axes.set_yticks(range(len(bars)), [label for label, _, _ in bars])
    axes.set(xlim=(-widest, widest), ylim=(len(bars), -0.8), xlabel="← younger          years          older →")
    axes.tick_params(left=False)
    axes.spines["left"].set_visible(False)
    axes.legend([Line2D([], [], color="0.92", linewidth=8)], ["too small to detect"], loc="lower right", borderpad=0)


def _label(name: str) -> str:
    return fill(name, 24, max_lines=2, placeholder="…")
