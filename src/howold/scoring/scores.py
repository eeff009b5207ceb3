"""Scoring a run: every model's figures, by group too, and which differences between models are real."""

import json
import math
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from itertools import combinations, compress
from typing import Any

import numpy as np

from howold.ages.evidence import check_limit
from howold.datasets import DataSet
from howold.datasets.table import heading
from howold.errors import DataError
from howold.records import Record, Records
from howold.scoring.age_checks import AgeCheck, age_check
from howold.scoring.bootstrap import Figure, People, count_people, holm, number_people, p_value, resampled_means
from howold.scoring.groups import Groups, groupings
from howold.scoring.metrics import METRICS, Array, Metric, Pairs, terms, within
from howold.scoring.pairing import choose_target, has_label, kind_given, pair
from howold.scoring.run import Predictions, Run

CUMULATIVE_YEARS = range(21)
SIGNIFICANCE = 0.05
GROUP_METRICS = ("mae", "mbe", "exact", "interval_coverage")


@dataclass(frozen=True)
class ModelScore:
    predictions: Predictions
    pairs: Pairs
    answered: int
    failures: dict[str, int]
    figures: dict[str, Figure]
    on_common: Figure
    """The ranking metric, on the pictures that every model answered."""
    groups: dict[str, dict[str, dict[str, Figure]]]
    """By column, then group, then metric."""
    cumulative: list[float]


@dataclass(frozen=True)
class Comparison:
    first: str
    second: str
    difference: Figure
    """The first model's ranking metric minus the second's, on the pictures that both answered."""
    p_adjusted: float

    @property
    def is_real(self) -> bool:
        return self.p_adjusted < SIGNIFICANCE


@dataclass(frozen=True, repr=False)
class Scores(Records):
    """Every model's metrics with 95% intervals, and which differences between the models are significant."""

    dataset: DataSet
    target: str
    ranked_by: str
    """The metric that orders the models: "mae" or, for labels that are age bands, "exact"."""
    asked: int
    """The number of labelled pictures."""
    models: dict[str, ModelScore]
    """Best first, each followed by its variants."""
    comparisons: list[Comparison]
    notes: list[str]
    by: list[str]
    """The groupings that the user asked for."""
    age_checks: list[AgeCheck]

    @cached_property
    def metrics(self) -> dict[str, Any]:
        """The contents of metrics.json: each model's figures by its name, as in `metrics["default"]["mae"]`."""
        return json.loads(json.dumps(self.as_json()))

    def to_records(self) -> list[Record]:
        """Returns the leaderboard: one row for each model, best first, with its metrics."""
        return [
            {
                "model": name,
                "baseline": model.predictions.about.baseline,
                "n": model.answered,
                "asked": self.asked,
                self.ranked_by: (main := model.figures[self.ranked_by]).value,
                f"{self.ranked_by}_low": main.low,
                f"{self.ranked_by}_high": main.high,
                **{key: figure.value for key, figure in model.figures.items()},
            }
            for name, model in self.models.items()
        ]

    def _caption(self) -> str:
        return "\n".join([f"{self.dataset.name}, {self.target} ages, best first.", *self.notes])

    def __repr__(self) -> str:
        values = {name: model.figures[self.ranked_by].value for name, model in self.ranked.items()}
        rounded = {name: value and round(value, 2) for name, value in values.items()}
        return f"{type(self).__name__}({self.dataset.name!r}, {self.asked:,} pictures, {self.ranked_by}={rounded})"

    def is_scored(self, name: str) -> bool:
        """Whether that model gave an age, or a decision at one of the limits."""
        return bool(self.models[name].answered) or any(check.models[name].rules for check in self.age_checks)

    @property
    def has_only_decisions(self) -> bool:
        return not self.of_ages.models

    @property
    def of_ages(self) -> "Scores":
        """These scores without the models that gave only decisions, which have no place in a ranking by age."""
        return replace(self, models={n: m for n, m in self.models.items() if not m.predictions.has_only_decisions})

    @property
    def rules(self) -> set[str]:
        """The rules under which any model is scored as an age check."""
        return {key for check in self.age_checks for model in check.models.values() for key in model.rules}

    @property
    def ranked(self) -> dict[str, ModelScore]:
        """The models that are ranked: those that are no variant of another."""
        return {name: model for name, model in self.models.items() if not model.predictions.about.baseline}

    @property
    def effects(self) -> list[Comparison]:
        """Each variant against its baseline."""
        return [c for c in self.comparisons if self.models[c.first].predictions.about.baseline]

    def as_json(self) -> dict[str, Any]:
        """Returns each model's figures by its name."""
        return {name: self._model_json(name, model) for name, model in self.models.items()}

    def _model_json(self, name: str, model: ModelScore) -> dict[str, Any]:
        about = model.predictions.about
        against = {
            c.second: asdict(c.difference) | {"p_adjusted": c.p_adjusted, "real": c.is_real}
            for c in self.comparisons
            if c.first == name
        }
        return {
            "target": self.target,
            "n": model.answered,
            "asked": self.asked,
            "coverage": model.answered / self.asked,
            "failures": model.failures,
            **{key: figure.value for key, figure in model.figures.items()},
            "intervals": {key: [f.low, f.high] for key, f in model.figures.items() if f.low is not None},
            "counts": {key: figure.n for key, figure in model.figures.items()},
            f"{self.ranked_by}_on_common": asdict(model.on_common),
            "cumulative_score": model.cumulative,
            "groups": {
                column: {label: {key: asdict(f) for key, f in row.items() if f.n} for label, row in groups.items()}
                for column, groups in model.groups.items()
            },
            "ahead_of": {} if about.baseline else against,
            "against_baseline": against.get(about.baseline or ""),
            "baseline": about.baseline,
            "view": about.view,
            "prompt": about.prompt,
            "versions": about.versions,
            "median_seconds": about.seconds,
            "cost_per_1000": about.cost,
            "age_checks": {str(check.limit): check.as_json(name) for check in self.age_checks},
        }


def score(
    run: Run,
    target: str | None = None,
    by: Sequence[str] = (),
    over: Sequence[int] = (),
    false_accept_rate: float | None = None,
) -> Scores:
    """`target` is the kind of label to score against: by default real ages, if the data set has any.

    Each model is also scored as an age check at the limits `over`. Those and the rate are by default the run's.
    """
    dataset, limits, rate = run.dataset, _limits(run, over), false_accept_rate or run.false_accept_rate
    if false_accept_rate and not limits:
        raise DataError("--false-accept-rate needs --over")
    for limit in limits:
        check_limit(limit, rate)
    target, by = choose_target(dataset, target or run.target), list(dict.fromkeys([*run.by, *by]))
    asked = np.array([has_label(sample, target) for sample in dataset.samples])
    pairs = {name: pair(dataset, predictions, target) for name, predictions in run.models.items()}
    truth = next(iter(pairs.values())).truth
    ranked_by = "exact" if np.isnan(truth[asked]).any() else "mae"  # bands have no MAE
    parts = {name: terms(model_pairs) for name, model_pairs in pairs.items()}
    ranking = {name: part[METRICS[ranked_by].term] for name, part in parts.items()}
    ranking = {name: values for name, values in ranking.items() if not np.isnan(values).all()}
    baselines = {name: predictions.about.baseline for name, predictions in run.models.items()}
    common = asked & ~np.isnan([values for name, values in ranking.items() if not baselines[name]]).any(axis=0)
    people = number_people(sample.person or index for index, sample in enumerate(dataset.samples))
    groups = groupings(dataset, truth, by)

    models = {}
    for name, part in parts.items():
        overall = _figures(part, METRICS, {"all": asked, "common": common}, people)
        by_group = {column: _figures(part, GROUP_METRICS, members, people) for column, members in groups.items()}
        on_common = overall["common"][ranked_by]
        answered = overall["all"][ranked_by].n
        unanswered = asked & np.isnan(pairs[name].age)
        if not run.models[name].answered:  # a table of decisions owes no age
            for own in run.models[name].decisions.values():
                unanswered &= np.array(own.values) == ""
        failures = dict(Counter(compress(run.models[name].statuses, unanswered)))
        models[name] = ModelScore(
            run.models[name],
            pairs[name],
            answered,
            failures,
            overall["all"],
            on_common,
            by_group,
            _cumulative(part["error"]),
        )
    best_first = sorted(models, key=lambda name: _rank(models[name], ranked_by))
    # A variant meets only its baseline, so that a study of many does not dull the test between models.
    matchups = [*combinations((name for name in best_first if not baselines[name]), 2)]
    matchups += [(name, baseline) for name, baseline in baselines.items() if baseline]
    comparisons = _compare(matchups, ranking, METRICS[ranked_by], people)
    notes = [*dataset.notes, *run.notes, *_warnings(models, ranked_by), *_caveats(run, target, int((~asked).sum()))]
    not_by_age = {column: members for column, members in groups.items() if column != "age"}
    return Scores(
        dataset,
        target,
        ranked_by,
        int(asked.sum()),
        {name: models[name] for name in _under_baselines(best_first, baselines)},
        comparisons,
        notes,
        [heading(column) for column in by],
        [age_check(run, limit, rate, people, not_by_age) for limit in limits],
    )


def _limits(run: Run, asked: Sequence[int]) -> list[int]:
    """A table of decisions with no age can be scored only as an age check, so its limits need no asking."""
    implied = [limit for model in run.models.values() if not model.answered for limit in model.decisions]
    limits = sorted(set(asked or run.over or implied))
    for name, model in run.models.items():
        if model.has_only_decisions and model.decisions.keys().isdisjoint(limits):
            raise DataError(
                f"{name} has no ages, and decisions only for {', '.join(map(str, model.decisions))}, "
                f"so it cannot be scored at {', '.join(map(str, limits))}; add --over {min(model.decisions)}"
            )
    return limits


def _under_baselines(best_first: list[str], baselines: dict[str, str | None]) -> Iterator[str]:
    def family(name: str) -> Iterator[str]:
        yield name
        for variant in (variant for variant, baseline in baselines.items() if baseline == name):
            yield from family(variant)

    return (member for name in best_first if not baselines[name] for member in family(name))


def _figures(
    part: dict[str, Array], keys: Collection[str], groups: Groups, people: People
) -> dict[str, dict[str, Figure]]:
    needed = part if any(METRICS[key].formula for key in keys) else {METRICS[key].term for key in keys}
    subsets = {
        (label, term): np.where(members, part[term], np.nan) for label, members in groups.items() for term in needed
    }
    means = resampled_means(subsets, people)

    def figure(label: str, metric: Metric) -> Figure:
        with np.errstate(all="ignore"):
            draws = metric.of({term: means[label, term] for term in needed})
        return Figure.of(draws, subsets[label, metric.term], people, is_percent=metric.is_share)

    return {label: {key: figure(label, METRICS[key]) for key in keys} for label in groups}


def _compare(
    matchups: list[tuple[str, str]], ranking: dict[str, Array], metric: Metric, people: People
) -> list[Comparison]:
    differences = {(a, b): metric.scale * (ranking[a] - ranking[b]) for a, b in matchups if {a, b} <= ranking.keys()}
    differences = {matchup: values for matchup, values in differences.items() if not np.isnan(values).all()}
    if not differences:
        return []
    draws = resampled_means(differences, people)
    p_values = [p_value(draws[matchup], count_people(values, people)) for matchup, values in differences.items()]
    return [
        Comparison(*matchup, Figure.of(draws[matchup], differences[matchup], people), p)
        for matchup, p in zip(differences, holm(p_values), strict=True)
    ]


def _cumulative(errors: Array) -> list[float]:
    if np.isnan(errors).all():
        return []
    return [100 * float(np.nanmean(within(errors, years))) for years in CUMULATIVE_YEARS]


def _rank(model: ModelScore, ranked_by: str) -> float:
    """Ranks on the pictures that all models answered, so that skipping the hard ones gains nothing."""
    value = model.on_common.value if model.on_common.n else model.figures[ranked_by].value
    return math.inf if value is None else value if ranked_by == "mae" else -value


def _warnings(models: dict[str, ModelScore], ranked_by: str) -> Iterator[str]:
    alike = defaultdict(list)
    for name, model in models.items():
        if model.failures and not model.predictions.about.baseline:
            alike[", ".join(f"{count:,} {why}" for why, count in model.failures.items())].append(name)
    for failures, names in alike.items():
        yield f"Not answered by {'any model' if len(names) == len(models) > 1 else ', '.join(names)}: {failures}."
    for name, model in models.items():
        if model.figures["mae"].value == 0:
            yield f"Every answer of {name} equals its label; check that its column holds predictions."
    ranked = [model for model in models.values() if not model.predictions.about.baseline]
    common = max(model.on_common.n for model in ranked)
    if 2 * common < max(model.answered for model in ranked):
        basis = "those" if common else f"each model's own {METRICS[ranked_by].title}"
        yield f"Pictures that every model answered: {common:,}. The ranking rests on {basis}; trust the pairs more."


def _caveats(run: Run, target: str, unlabelled: int) -> Iterator[str]:
    if unlabelled:
        yield f"Pictures with no {target} age, not scored: {unlabelled}."
    originals = {name: predictions for name, predictions in run.models.items() if not predictions.about.baseline}
    for name, predictions in originals.items():
        if (given := kind_given(predictions, target)) != target:
            column = "age" if given == "real" else "apparent_age"
            yield f"{name} gives no {target} age as such, so its {column} stands in."
    if not any(sample.person for sample in run.dataset.samples):
        yield "The labels do not say who is who, so intervals draw pictures, and are too narrow if people recur."
    if unknown := [name for name, predictions in originals.items() if not predictions.about.exposure_known]:
        names = ", ".join(unknown)
        yield f"Whether these pictures were in the training data, pre-training included, is unknown for {names}."
