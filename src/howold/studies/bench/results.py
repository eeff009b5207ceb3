"""A row of the leaderboard: one variant of a model, and its outcome for each picture."""

import statistics
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from howold.ages import LEVEL, Answer, Status
from howold.datasets import DataSet, Sample
from howold.datasets.predict import Prediction
from howold.pipeline.csv_lines import csv_line, escape_cell
from howold.pipeline.rows import AGE_COLUMNS, ages_of, rounded
from howold.scoring.run import About, Decisions, Predictions

_LONGEST_REPLY = 2000  # the store has the rest
_LABEL_COLUMNS = ("true_age", "true_apparent_age", "apparent_std", "person")
_CALL_COLUMNS = ("reply", "rule", "message", "seconds", "tokens_in", "tokens_out", "cost")


@dataclass(frozen=True, slots=True)
class Outcome:
    """One model's result for one picture, as predictions.csv holds it."""

    status: str
    ages: Sequence[float | None] = (None,) * len(AGE_COLUMNS)
    message: str | None = None
    reply: str | None = None
    rule: str | None = None
    seconds: float | None = None
    tokens_in: float | None = None
    tokens_out: float | None = None
    cost: float | None = None
    version: str | None = None

    @classmethod
    def of(cls, answer: Answer, seconds: float | None = None) -> "Outcome":
        return cls(
            answer.status.value, [rounded(age, 3) for age in ages_of(answer, LEVEL)], answer.message, seconds=seconds
        )

    @classmethod
    def of_prediction(cls, prediction: Prediction) -> "Outcome":
        """The tokens and costs of a composition's calls are added up."""
        if prediction.answer is None:
            return cls(prediction.status, message=None if prediction.status == "no_face" else prediction.reason)
        calls = prediction.calls
        seconds = total(call.seconds for call in calls) if calls else prediction.seconds
        outcome = cls.of(prediction.answer, seconds)
        if not (replies := [call.reply for call in calls if call.reply]):
            return outcome
        return replace(
            outcome,
            message=outcome.message if prediction.status == Status.FAILED else None,
            reply=" | ".join(reply.text for reply in replies)[:_LONGEST_REPLY],
            rule=" | ".join(dict.fromkeys(call.rule for call in calls if call.rule)),
            tokens_in=total(reply.usage and reply.usage.tokens_in for reply in replies),
            tokens_out=total(reply.usage and reply.usage.tokens_out for reply in replies),
            cost=sum(costs) if (costs := [call.cost for call in calls if call.cost is not None]) else None,
            version=" | ".join(dict.fromkeys(reply.version for reply in replies if reply.version)),
        )


def total(amounts: Iterable[float | None]) -> float | None:
    """Returns their sum, or None if any is unknown."""
    known = list(amounts)
    return None if None in known else sum(filter(None, known))


@dataclass(frozen=True)
class ModelResults:
    name: str
    about: About
    outcomes: list[Outcome]
    decisions: dict[int, Decisions] = field(default_factory=dict)

    def predictions(self) -> Predictions:
        ages = np.array([outcome.ages for outcome in self.outcomes], float)
        seconds = [outcome.seconds for outcome in self.outcomes if outcome.seconds is not None]
        costs = [outcome.cost for outcome in self.outcomes if outcome.cost is not None]
        about = replace(
            self.about,
            versions=sorted({outcome.version for outcome in self.outcomes if outcome.version}),
            seconds=statistics.median(seconds) if seconds else self.about.seconds,
            cost=1000 * statistics.fmean(costs) if costs else self.about.cost,
        )
        replies = [outcome.reply or "" for outcome in self.outcomes]
        statuses = [outcome.status for outcome in self.outcomes]
        return Predictions(ages[:, :3], ages[:, 3:], statuses, replies if any(replies) else None, about, self.decisions)


def predictions_csv(results: Sequence[ModelResults], dataset: DataSet) -> str:
    """Returns one row for each model and picture, which `howold score` reads as it does anyone's."""
    limits = sorted({limit for model in results for limit in model.decisions})
    ours = ["model", "file", "status", *AGE_COLUMNS, *(f"decision_{limit}" for limit in limits), *_LABEL_COLUMNS]
    groups = dataset.group_columns
    headings = [f"{column}_label" if column in (*ours, *_CALL_COLUMNS) else column for column in groups]

    def labels(sample: Sample) -> list[object]:
        age = "{}-{}".format(*sample.band) if sample.band else sample.age
        texts = [sample.person, *(sample.groups.get(column) for column in groups)]
        return [age, sample.apparent_age, sample.apparent_std, *texts]

    lines = [csv_line([*ours, *map(escape_cell, headings), *_CALL_COLUMNS])]
    for model in results:
        lacks = "; ".join(own.lack for own in model.decisions.values() if own.lack)
        for index, (sample, o) in enumerate(zip(dataset.samples, model.outcomes, strict=True)):
            names = [escape_cell(name, is_path=True) for name in (model.name, sample.name)]
            decisions = [own.values[index] if (own := model.decisions.get(limit)) else None for limit in limits]
            call = [o.reply, o.rule, o.message or lacks, rounded(o.seconds, 4), o.tokens_in, o.tokens_out]
            row = [*names, o.status, *o.ages, *decisions, *labels(sample), *call, rounded(o.cost, 9)]
            lines.append(csv_line(map(escape_cell, row)))
    return "".join(lines)
