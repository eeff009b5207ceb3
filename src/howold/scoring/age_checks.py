"""Each model as an age check, as NIST's FATE evaluation reports it: the minors who pass, and the adults who do not."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from howold.ages import Decision, HeldOut, Point
from howold.ages.evidence import NEAR_YEARS, people_needed
from howold.datasets import DataSet
from howold.errors import DataError
from howold.scoring.binomial import trials_needed
from howold.scoring.bootstrap import People
from howold.scoring.groups import Groups
from howold.scoring.metrics import Array
from howold.scoring.pairing import has_label, kind_given, label_ends
from howold.scoring.pass_rates import Cohort, Mask, PassRates, Rate, span_name
from howold.scoring.run import Decisions, Predictions, Run

OWN, AT_LIMIT, FITTED = RULES = ("own_decision", "threshold_at_limit", "fitted_threshold")
_MET, _TOO_FEW = "met", "too few people to tell"
_CURVE_YEARS = np.arange(-NEAR_YEARS, 30.5, 0.5)  # from the limit
_NEVER_ASKED = ("missing", "error", "failed")  # no row, an unreadable picture, or a call that failed


@dataclass(frozen=True)
class Rule:
    """One way of deciding who passes, and its error rates."""

    threshold: float | None
    """The least estimated age that passes; None for the model's own decision."""
    verdict: str
    """What the interval of the false accepts says about the chosen rate."""
    caveat: str | None
    """Why the verdict is not the one that the interval suggests, if it is not."""
    overall: PassRates
    groups: dict[str, dict[str, PassRates]]
    """By column, then group."""


class TradeOff(NamedTuple):
    threshold: float
    false_accepts: Rate
    held_back: Rate


@dataclass(frozen=True)
class ModelCheck:
    rules: dict[str, Rule]
    """The results under each of the `RULES` that applies to the model."""
    missing: dict[str, str]
    """Why each other rule does not apply."""
    called_under: Rate | None
    """The people up to five years over the limit whom the model's own decision calls under it."""
    curve: list[TradeOff]
    own_rate: float | None
    """The false-accept rate that its own decisions were made for, if that is known."""


@dataclass(frozen=True)
class AgeCheck:
    limit: int
    false_accept_rate: float
    models: dict[str, ModelCheck]
    notes: list[str]
    spans: list[tuple[float, float]]
    """The first and last year of each true age to chart, with or without pictures."""

    @property
    def ages_under(self) -> str:
        return _ages_under(self.limit)

    def as_json(self, name: str) -> dict[str, Any]:
        model = self.models[name]
        rules = {
            key: {"threshold": rule.threshold, "verdict": rule.verdict, "caveat": rule.caveat, **asdict(rule.overall)}
            | {"groups": asdict(rule)["groups"]}
            for key, rule in model.rules.items()
        }
        if model.called_under:
            rules[OWN] |= {"called_under": asdict(model.called_under), "made_for": model.own_rate}
        return {
            "false_accept_rate": self.false_accept_rate,
            **{key: rules.get(key) for key in RULES},
            "missing": model.missing,
            "trade_off": [
                {"threshold": threshold, "false_accepts": asdict(accepts), "held_back": asdict(held)}
                for threshold, accepts, held in model.curve
            ],
        }


def check_real_ages(dataset: DataSet) -> None:
    if not any(has_label(sample, "real") for sample in dataset.samples):
        raise DataError(f"--over needs real ages, and {dataset.name} has only apparent ones")


def age_check(run: Run, limit: int, rate: float, people: People, groups: dict[str, Groups]) -> AgeCheck:
    check_real_ages(run.dataset)
    youngest, oldest = np.floor(label_ends(run.dataset, "real"))
    cohort = Cohort(limit, youngest, oldest, people, asked=np.ones(len(people), bool))
    models = {
        name: _Scorer(replace(cohort, asked=_asked(predictions, limit)), rate, groups).model(name, predictions)
        for name, predictions in run.models.items()
    }
    notes = [*_label_notes(cohort, rate), *_model_notes(run, models, limit, rate)]
    return AgeCheck(limit, rate, models, notes, cohort.spans())


def _asked(predictions: Predictions, limit: int) -> Mask:
    """Without an age, a picture that was checked only at other limits says nothing about this one."""
    asked = ~np.isin(predictions.statuses, _NEVER_ASKED)
    decided = {age: np.array(own.values) != "" for age, own in predictions.decisions.items()}
    if predictions.answered or limit not in decided:
        return asked
    return asked & (decided[limit] | ~np.any(list(decided.values()), axis=0))


@dataclass(frozen=True)
class _Scorer:
    cohort: Cohort
    rate: float
    groups: dict[str, Groups]

    def model(self, name: str, predictions: Predictions) -> ModelCheck:
        cohort, limit = self.cohort, self.cohort.limit
        rules, missing, called_under, own_rate = {}, {}, None, None
        if (own := predictions.decisions.get(limit)) and any(own.values) and not own.lack:
            values, own_rate = _checked(own, name, limit), own.rate
            rules[OWN] = self._rule(values == Decision.OVER, values != "")
            called_under = cohort.rate(cohort.just_over, values == Decision.UNDER, values != "")
        else:
            missing[OWN] = own.lack if own and own.lack else f"no decision for a limit of {limit} was recorded"

        ages = getattr(predictions, kind_given(predictions, "real"))[:, 0]
        if not (answered := ~np.isnan(ages)).any():
            missing |= dict.fromkeys((AT_LIMIT, FITTED), "it gave no age")
            return ModelCheck(rules, missing, called_under, [], own_rate)
        rules[AT_LIMIT] = self._rule(ages >= limit, answered, limit)
        threshold, people = self._fit(ages, cohort.just_under & answered)
        if people >= (needed := people_needed(self.rate)):
            rules[FITTED] = self._rule(ages >= threshold, answered, threshold, "fitted to it")
        else:
            missing[FITTED] = (
                f"too few people: a false-accept rate of {percent(self.rate)} needs {needed:,} with an answer, "
                f"spread over ages {_ages_under(limit)}, and {self._shortfall(answered, people)}"
            )
        thresholds = [threshold for threshold in (limit + _CURVE_YEARS).tolist() if threshold >= 0]
        curve = [TradeOff(threshold, *cohort.errors(ages >= threshold, answered)) for threshold in thresholds]
        return ModelCheck(rules, missing, called_under, curve, own_rate)

    def _fit(self, ages: Array, members: Mask) -> tuple[float, int]:
        """Returns the threshold that a model's evidence would set from these faces, and how many people it rests on."""
        # A band counts as its youngest age, so that it cannot stand in for the hardest year.
        faces = zip(self.cohort.people[members], self.cohort.youngest[members], map(Point, ages[members]), strict=True)
        margin, people = HeldOut.of("", faces).threshold(Decision.OVER, self.cohort.limit, self.rate)
        return round(self.cohort.limit + margin + 0.1, 1), people  # the first tenth of a year beyond the margin

    def _rule(self, passed: Mask, answered: Mask, threshold: float | None = None, verdict: str = "") -> Rule:
        overall = self.cohort.pass_rates(passed, answered)
        groups = {
            column: {label: self.cohort.only(members).pass_rates(passed, answered) for label, members in parts.items()}
            for column, parts in self.groups.items()
        }
        # Declining to answer keeps any rate, and so do the youngest of the five years, so neither can show it met.
        people = self._fit(np.zeros(len(passed)), self.cohort.just_under & answered)[1]
        verdict, caveat = verdict or _verdict(overall.false_accepts, self.rate), None
        if verdict == _MET and people < (needed := trials_needed(self.rate)):
            verdict, caveat = _TOO_FEW, f"it takes {needed:,} with an answer, and {self._shortfall(answered, people)}"
        return Rule(threshold, verdict, caveat, overall, groups)

    def _shortfall(self, answered: Mask, counted: int) -> str:
        """Returns why the people just under the limit count as only `counted`."""
        people = len(np.unique(self.cohort.people[self.cohort.just_under & answered]))
        if counted == people:
            return f"there {'is' if people == 1 else 'are'} {people:,}"
        return f"the {people:,} here count as {counted:,}, because too few are in the years nearest the limit"


def percent(rate: float) -> str:
    return f"{100 * rate:g}%"


def _ages_under(limit: int) -> str:
    return span_name(limit - NEAR_YEARS, limit - 1)


def _checked(own: Decisions, name: str, limit: int) -> np.ndarray:
    if odd := set(own.values) - {"", *Decision}:
        raise DataError(f"{name} has the decision {min(odd)!r} for a limit of {limit}; use {', '.join(Decision)}")
    return np.array(own.values)


def _verdict(false_accepts: Rate, rate: float) -> str:
    if false_accepts.low is not None and false_accepts.low > 100 * rate:
        return "missed"
    if false_accepts.high is not None and false_accepts.high <= 100 * rate:
        return _MET
    return _TOO_FEW


def _label_notes(cohort: Cohort, rate: float) -> Iterator[str]:
    if straddling := int(cohort.straddling.sum()):
        yield f"Pictures whose age band spans {cohort.limit}, left out of that check: {straddling:,}."
    if (people := len(np.unique(cohort.people[cohort.just_under]))) < (needed := trials_needed(rate)):
        yield (
            f"People known to be aged {_ages_under(cohort.limit)}: {people:,}. That is too few to show a false-accept "
            f"rate of {percent(rate)} with a 95% interval, which takes {needed:,} even if none passes."
        )


def _left_out_note(name: str, rates: PassRates, limit: int) -> Iterator[str]:
    if (under := rates.false_accepts.left_out) + (over := rates.held_back.left_out):
        yield (
            f"Pictures left out of the rates of {name}, because they have no row for this check or never reached the "
            f"model: {under:,} aged {_ages_under(limit)} and {over:,} aged {limit}+. "
            "The rates hold for those too only if they are like the rest."
        )


def _model_notes(run: Run, models: dict[str, ModelCheck], limit: int, rate: float) -> Iterator[str]:
    for name, predictions in run.models.items():
        if predictions.about.baseline:
            continue
        if rule := next(iter(models[name].rules.values()), None):
            yield from _left_out_note(name, rule.overall, limit)
        if not (own := predictions.decisions.get(limit)):
            if predictions.about.view:
                yield f"For the own decision of {name} at {limit}, repeat the bench command with --over {limit}."
            elif predictions.decisions:
                yield f"{name} has decisions for {', '.join(map(str, predictions.decisions))}, but none for {limit}."
        elif own.lack:
            yield f"By its own decision, {name} passes nobody at {limit}: {own.lack}."
        elif own.rate is None:
            yield f"The table of {name} does not say for which false-accept rate its decisions at {limit} were made."
        elif percent(own.rate) != percent(rate):
            command = "bench command" if predictions.about.view else "check"
            yield (
                f"{name} made its own decisions at {limit} for a false-accept rate of {percent(own.rate)}; "
                f"for {percent(rate)}, repeat the {command} with that rate."
            )
    for why in dict.fromkeys(
        model.missing[FITTED] for model in models.values() if model.curve and FITTED in model.missing
    ):
        names = [name for name, model in models.items() if model.missing.get(FITTED) == why]
        yield f"No threshold is fitted at {limit} for {', '.join(names)}. There are {why}."
