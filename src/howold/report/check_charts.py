"""The charts of an age check."""

from collections.abc import Iterator, Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.typing import ColorType

from howold.report.charts import WIDTH, Chart, Models, coloured_models, error_bars, model_legend, side_by_side
from howold.report.check_tables import columns, rule_title
from howold.scoring import Scores
from howold.scoring.age_checks import AT_LIMIT, FITTED, OWN, RULES, AgeCheck, ModelCheck, percent
from howold.scoring.pass_rates import Rate, span_name

_MARKERS = {OWN: "*", AT_LIMIT: "o", FITTED: "D"}
_NOBODY = Rate(None, None, None, 0, 0, 0, 0, 0, 0)  # breaks the line

Checked = list[tuple[ModelCheck, ColorType]]
"""Each with its colour."""


def check_charts(scores: Scores, check: AgeCheck) -> Iterator[Chart]:
    """The charts must be drawn and saved under `matplotlib.rc_context(STYLE)`."""
    coloured = {name: entry for name, entry in coloured_models(scores).items() if check.models[name].rules}
    models: Models = list(coloured.values())
    checked: Checked = [(check.models[name], colour) for name, (_, _, colour) in coloured.items()]
    keys = [key for key in RULES if any(key in model.rules for model, _ in checked)]

    def chart(name: str, caption: str, figure: Figure) -> Chart:
        model_legend(figure, models)
        return Chart(f"over-{check.limit}-{name}", caption, figure)

    if not checked:
        return
    caption = f"The share who pass at each true age, with exact 95% intervals. Ages under {check.limit} are shaded."
    yield chart("ages", caption, _by_age(check, checked, keys))
    if any(point.false_accepts.people and point.held_back.people for model, _ in checked for point in model.curve):
        caption = (
            "The trade-off as the threshold on the estimated age moves; lower left is better. The dashed line is the "
            f"chosen rate, {percent(check.false_accept_rate)}. The scale is linear up to it, then logarithmic."
        )
        yield chart("trade-off", caption, _trade_off(check, checked, keys))
    for column in columns(check):
        caption = f"By {column}, with exact 95% intervals. Groups can differ in age, which moves these rates too."
        yield chart(f"by-{column}", caption, _by_group(check, checked, keys, column))


def _by_age(check: AgeCheck, checked: Checked, keys: Sequence[str]) -> Figure:
    figure = Figure(figsize=(WIDTH, 0.4 + 1.9 * len(keys)))
    ages = [span_name(*span) for span in check.spans]
    under = sum(last < check.limit for _, last in check.spans)
    for axes, key in zip(figure.subplots(len(keys), squeeze=False)[:, 0], keys, strict=True):
        for number, (model, colour) in enumerate(checked):
            if rule := model.rules.get(key):
                value, errors = error_bars([rule.overall.by_age.get(age, _NOBODY) for age in ages])
                places = side_by_side(len(ages), number, len(checked))
                axes.errorbar(places, value, errors, color=colour, fmt="o-", markersize=3, linewidth=1)
        axes.axvspan(-0.5, under - 0.5, color="0.94", zorder=0)
        axes.set_xticks(range(len(ages)), ages)
        axes.set(ylabel="Passed, %", xlim=(-0.5, len(ages) - 0.5), ylim=(-4, 104))
        axes.set_title(rule_title(key, check.limit), fontsize="medium", loc="left")
    axes.set_xlabel("True age")
    return figure


def _trade_off(check: AgeCheck, checked: Checked, keys: Sequence[str]) -> Figure:
    figure = Figure(figsize=(WIDTH, 3.8))
    axes, rate = figure.subplots(), 100 * check.false_accept_rate
    for model, colour in checked:
        curve = np.array([(point.false_accepts.value, point.held_back.value) for point in model.curve], float)
        axes.plot(*curve.reshape(-1, 2).T, color=colour)
        for key, rule in model.rules.items():
            (x, across), (y, up) = error_bars([rule.overall.false_accepts]), error_bars([rule.overall.held_back])
            size = 11 if key == OWN else 5
            axes.errorbar(x, y, up, across, color=colour, fmt=_MARKERS[key], markersize=size, elinewidth=0.7)
    axes.axvline(rate, color="0.4", linestyle="--", linewidth=0.8)
    axes.set_xscale("symlog", linthresh=rate, linscale=0.5)
    axes.set_xticks([0, rate, *(tick for tick in (0.1, 0.3, 1, 3, 10, 30, 100) if tick > 1.5 * rate)])
    axes.minorticks_off()
    axes.xaxis.set_major_formatter("{x:g}")
    axes.set(xlabel=f"Ages {check.ages_under} passed, %", ylabel=f"Ages {check.limit}+ held back, %")
    axes.set(xlim=(-0.05 * rate, 105), ylim=(-2, 102))
    axes.grid(color="0.92")
    _marker_legend(axes, keys, check.limit)
    return figure


def _marker_legend(axes: Axes, keys: Sequence[str], limit: int) -> None:
    markers = [Line2D([], [], color="0.3", marker=_MARKERS[key], linestyle="") for key in keys]
    axes.legend(markers, [rule_title(key, limit) for key in keys], loc="upper right")


def _by_group(check: AgeCheck, checked: Checked, keys: Sequence[str], column: str) -> Figure:
    labels = list(next(iter(checked[0][0].rules.values())).groups[column])
    figure = Figure(figsize=(WIDTH, 0.5 + len(keys) * (0.7 + 0.15 * len(labels) * max(2, len(checked)) ** 0.5)))
    titles = {"false_accepts": f"ages {check.ages_under} passed, %", "held_back": f"ages {check.limit}+ held back, %"}
    for row, key in zip(figure.subplots(len(keys), 2, squeeze=False, sharey=True), keys, strict=True):
        for axes, (error, title) in zip(row, titles.items(), strict=True):
            for number, (model, colour) in enumerate(checked):
                if labels and (rule := model.rules.get(key)):
                    value, errors = error_bars([getattr(rates, error) for rates in rule.groups[column].values()])
                    places = side_by_side(len(labels), number, len(checked))
                    axes.errorbar(value, places, xerr=errors, color=colour, fmt="o", markersize=4)
            right = max(axes.get_xlim()[1], 1)
            axes.set_xlim(-0.02 * right, right)
            axes.set_yticks(range(len(labels)), labels)
            axes.set_ylim(max(len(labels), 1) - 0.5, -0.5)
            axes.set_title(f"{rule_title(key, check.limit)}: {title}", fontsize="medium", loc="left")
    return figure
