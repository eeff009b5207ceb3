"""The report's charts. A model keeps one colour in all of them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from textwrap import fill
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from matplotlib.ticker import LogLocator
from matplotlib.typing import ColorType

from howold.report.tables import group_labels
from howold.scoring import Scores, bootstrap
from howold.scoring.metrics import METRICS, PAPER_METRICS
from howold.scoring.pass_rates import Rate
from howold.scoring.scores import CUMULATIVE_YEARS, ModelScore

STYLE: dict[Any, Any] = {
    "axes.spines.top": False,
    "axes.spines.right": False,
    "figure.constrained_layout.use": True,
    "font.size": 9,
    "legend.frameon": False,
    "text.parse_math": False,  # a dollar sign in a model's name is just that
}
WIDTH = 10
_MOST_WITH_VARIANTS, _MOST_CHARTED = 6, 10  # there are ten colours
_HIGHER_IS_BETTER = ("r2", "ccc", "within_5")

Coloured = tuple[str, ModelScore, ColorType]
Models = list[Coloured]


@dataclass(frozen=True)
class Chart:
    name: str
    caption: str
    figure: Figure


def coloured_models(scores: Scores) -> dict[str, Coloured]:
    """Returns the models to chart, each with its name wrapped for a legend, its scores and a colour."""
    charted = scores.models if len(scores.models) <= _MOST_WITH_VARIANTS else scores.ranked
    names = [name for name in charted if scores.is_scored(name)][:_MOST_CHARTED]
    return {name: (fill(name, 28), charted[name], colormaps["tab10"](n)) for n, name in enumerate(names)}


def charts(scores: Scores) -> Iterator[Chart]:
    """The charts must be drawn and saved under `matplotlib.rc_context(STYLE)`."""
    models = [(name, model, colour) for name, model, colour in coloured_models(scores).values() if model.answered]
    if not models:
        return
    if scores.ranked_by == "mae":
        yield Chart("bars", "The eight metrics of VLAgeBench, with 95% intervals.", _bars(models))
        if len(models) > 1:
            yield Chart("radar", "Each metric as a share of the best model's; the rim is best.", _radar(models))
        yield Chart("scatter", "Predicted against true age; darker cells hold more faces.", _scatter(models))
        yield Chart("cumulative", "The share of answers within so many years of the label.", _cumulative(models))
    if scores.effects:
        yield Chart("effects", "Each variant less its baseline, with 95% intervals.", _effects(scores))
    abouts = [model.predictions.about for _, model, _ in models]
    if sum(about.seconds is not None or bool(about.cost) for about in abouts) > 1:
        yield Chart(
            "cost", "Accuracy against cost and time. Models that run locally cost no fee.", _cost(scores, models)
        )
    for number, column in enumerate(models[0][1].groups):
        caveat = " Groups can differ in age, which moves errors too." if number else ""
        yield Chart(f"by-{column}", f"By {column}, with 95% intervals.{caveat}", _by_group(scores, models, column))


def error_bars(figures: Sequence[bootstrap.Figure | Rate]) -> tuple[np.ndarray, np.ndarray]:
    """Returns the values, and the distances down and up to their intervals' ends."""
    value, low, high = np.array([(f.value, f.low, f.high) for f in figures], dtype=float).T
    return value, np.array([value - low, high - value]).clip(min=0)


def side_by_side(count: int, number: int, models: int) -> np.ndarray:
    """Returns where one model's marks go along an axis of `count` labels, so that intervals do not overlap."""
    return np.arange(count) + 0.5 * (number - (models - 1) / 2) / models


def _bars(models: Models) -> Figure:
    figure = Figure(figsize=(WIDTH, 1.6 + 0.6 * len(models)))
    names, scores, colours = zip(*models, strict=True)
    for axes, key in zip(figure.subplots(2, 4, sharey=True).flat, PAPER_METRICS, strict=True):
        value, errors = error_bars([score.figures[key] for score in scores])
        axes.barh(range(len(names)), value, xerr=errors, color=colours, ecolor="0.2", tick_label=names)
        axes.set(title=METRICS[key].title, ylim=(len(names) - 0.4, -0.6))
    return figure


def _radar(models: Models) -> Figure:
    figure = Figure(figsize=(WIDTH, 4))
    axes = figure.add_subplot(projection="polar")
    values = np.array([[model.figures[key].value for key in PAPER_METRICS] for _, model, _ in models], dtype=float)
    higher = np.isin(PAPER_METRICS, _HIGHER_IS_BETTER)
    merit = np.nan_to_num(np.where(higher, values.clip(min=0), 1 / (abs(values) + 1e-9)))
    angles = np.linspace(0, 2 * np.pi, len(PAPER_METRICS) + 1)
    for (_, _, colour), shares in zip(models, merit / merit.max(axis=0).clip(min=1e-12), strict=True):
        axes.plot(angles, [*shares, shares[0]], color=colour)
        axes.fill(angles, [*shares, shares[0]], color=colour, alpha=0.08)
    axes.set_xticks(angles[:-1], [METRICS[key].title for key in PAPER_METRICS])
    axes.set(ylim=(0, 1.02), yticklabels=[])
    axes.tick_params(pad=16)
    model_legend(figure, models)
    return figure


def _scatter(models: Models) -> Figure:
    columns = 4 if len(models) in (4, 7, 8) else min(len(models), 3)
    rows = -(-len(models) // columns)
    figure = Figure(figsize=(WIDTH, (2.7 if columns == 4 else 3.4) * rows))
    top = 5 + max(np.nanmax([model.pairs.truth, model.pairs.age]) for _, model, _ in models)
    for number, (name, model, _) in enumerate(models, start=1):
        axes = figure.add_subplot(rows, columns, number, aspect="equal")
        known = ~np.isnan(model.pairs.truth + model.pairs.age)
        edges = np.arange(-1.5, top + 2, 2)
        counts = np.histogram2d(model.pairs.age[known], model.pairs.truth[known], [edges, edges])[0]
        shade = np.ma.log(counts)
        axes.pcolormesh(edges, edges, shade, cmap="Blues", vmin=-1.5, vmax=max(shade.max(), 1), rasterized=True)
        axes.axline((0, 0), slope=1, color="0.3", linewidth=0.8)
        axes.set(xlabel="Label", ylabel="Prediction")
        axes.set_title(name, fontsize="medium")
    return figure


def _cumulative(models: Models) -> Figure:
    figure = Figure(figsize=(WIDTH, 3.2))
    axes = figure.subplots()
    for _, model, colour in models:
        axes.plot(CUMULATIVE_YEARS, model.cumulative, color=colour, marker=".")
    axes.set(xlabel="Error in years, at most", ylabel="Answers %", ylim=(0, 101), xticks=CUMULATIVE_YEARS[::5])
    axes.grid(color="0.92")
    model_legend(figure, models)
    return figure


def _effects(scores: Scores) -> Figure:
    figure = Figure(figsize=(WIDTH, 0.9 + 0.3 * len(scores.effects)))
    axes, places = figure.subplots(), range(len(scores.effects))
    value, errors = error_bars([effect.difference for effect in scores.effects])
    axes.errorbar(value, places, xerr=errors, color="0.15", fmt="o", markersize=4)
    axes.axvline(0, color="0.6", linewidth=0.8)
    axes.set_yticks(places, [fill(effect.first, 80) for effect in scores.effects])
    axes.set(xlabel=f"Difference in {METRICS[scores.ranked_by].title}", ylim=(len(places) - 0.4, -0.6))
    return figure


def _cost(scores: Scores, models: Models) -> Figure:
    figure = Figure(figsize=(WIDTH, 3.2))
    by_cost, by_time = figure.subplots(1, 2, sharey=True)
    for _, model, colour in models:
        value, errors = error_bars([model.figures[scores.ranked_by]])
        for axes, amount in ((by_cost, model.predictions.about.cost), (by_time, model.predictions.about.seconds)):
            if amount is not None:
                axes.errorbar(amount, value, errors, color=colour, fmt="o")
    dearest = max(model.predictions.about.cost or 0 for _, model, _ in models) or 1
    by_cost.set(xlabel="US dollars for 1,000 faces", xlim=(-0.05 * dearest, 1.1 * dearest))
    by_cost.set_ylabel(METRICS[scores.ranked_by].title)
    by_time.set(xlabel="Median seconds for a face", xscale="log")
    by_time.xaxis.set(major_locator=LogLocator(subs=(1, 3)), major_formatter="{x:g}", minor_formatter="")
    model_legend(figure, models)
    return figure


def _by_group(scores: Scores, models: Models, column: str) -> Figure:
    labels, keys = group_labels(scores, column), ["mae", "mbe"] if scores.ranked_by == "mae" else ["exact"]
    figure = Figure(figsize=(WIDTH, 3.2))
    for axes, key in zip(figure.subplots(1, len(keys), squeeze=False)[0], keys, strict=True):
        for number, (_, model, colour) in enumerate(models):
            value, errors = error_bars([model.groups[column][label][key] for label in labels])
            places = side_by_side(len(labels), number, len(models))
            axes.errorbar(places, value, errors, color=colour, fmt="o", markersize=4)
        axes.set_xticks(range(len(labels)), labels, rotation=35, ha="right", rotation_mode="anchor")
        axes.set(ylabel=METRICS[key].title, xlim=(-0.5, len(labels) - 0.5))
        axes.axhline(0, color="0.6", linewidth=0.8)
    model_legend(figure, models)
    return figure


def model_legend(figure: Figure, models: Models) -> None:
    swatches = [Patch(color=colour) for _, _, colour in models]
    figure.legend(swatches, [name for name, _, _ in models], loc="outside right upper")
