"""A line of the leaderboard: one model, asked in one way, and its outcome for each picture."""

import csv
import io
import statistics
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from howold.ages import LEVEL, Answer, Decision
from howold.datasets import DataSet, Sample
from howold.models.backend_model import Exchange
from howold.pipeline.csv_lines import escape_cell
from howold.pipeline.rows import AGE_COLUMNS, ages_of, rounded
from howold.scoring.run import About, Decisions, Predictions

_LONGEST_REPLY = 2000  # the store has the rest
_LABEL_COLUMNS = ("true_age", "true_apparent_age", "apparent_std", "person")
_CALL_COLUMNS = ("reply", "rule", "message", "seconds", "tokens_in", "tokens_out", "cost")


@dataclass(frozen=True, slots=True)
class Outcome:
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
    decisions: dict[int, Decision] | None = None
    """By age limit."""

    @classmethod
    def of(cls, answer: Answer, seconds: float | None = None) -> "Outcome":
        return cls(
            answer.status.value, [rounded(age, 3) for age in ages_of(answer, LEVEL)], answer.message, seconds=seconds
        )

    @classmethod
    def of_exchange(cls, exchange: Exchange) -> "Outcome":
        outcome = cls.of(exchange.answer, exchange.seconds)
        if not (reply := exchange.reply):
            return outcome
        tokens_in, tokens_out = reply.usage or (None, None)
        return replace(
            outcome,
            message=None,
            reply=reply.text[:_LONGEST_REPLY],
            rule=exchange.rule,
            tokens_in=tokens_in,
            tokens_out=tokens_out,
            cost=exchange.cost,
            version=reply.version,
        )

    def age(self, target: str) -> float | None:
        """Of that kind or, if the model gives only the other, that one."""
        real, apparent = self.ages[0], self.ages[3]
        return next(
            (age for age in ((real, apparent) if target == "real" else (apparent, real)) if age is not None), None
        )


@dataclass(frozen=True)
class Entry:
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


def predictions_csv(entries: Sequence[Entry], dataset: DataSet) -> str:
    """One row for each entry and picture, which `howold score` reads as it does anyone's."""
    limits = sorted({limit for entry in entries for limit in entry.decisions})
    ours = ["model", "file", "status", *AGE_COLUMNS, *(f"decision_{limit}" for limit in limits), *_LABEL_COLUMNS]
    groups = dataset.group_columns
    headings = [f"{column}_label" if column in (*ours, *_CALL_COLUMNS) else column for column in groups]

    def labels(sample: Sample) -> list[object]:
        age = "{}-{}".format(*sample.band) if sample.band else sample.age
        texts = [sample.person, *(sample.groups.get(column) for column in groups)]
        return [age, sample.apparent_age, sample.apparent_std, *map(escape_cell, texts)]

    writer = csv.writer(text := io.StringIO())
    writer.writerow([*ours, *headings, *_CALL_COLUMNS])
    for entry in entries:
        lacks = "; ".join(own.lack for own in entry.decisions.values() if own.lack)
        for sample, o in zip(dataset.samples, entry.outcomes, strict=True):
            call = [escape_cell(o.reply), o.rule, escape_cell(o.message or lacks), rounded(o.seconds, 4)]
            decisions = [(o.decisions or {}).get(limit) for limit in limits]
            row = [
                entry.name,
                escape_cell(sample.name, is_path=True),
                o.status,
                *o.ages,
                *decisions,
                *labels(sample),
                *call,
            ]
            writer.writerow([*row, o.tokens_in, o.tokens_out, rounded(o.cost, 9)])
    return text.getvalue()
