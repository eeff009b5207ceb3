"""The tables of an age check. Their headers name the limit, because only the page prints titles."""

from collections.abc import Iterator

from howold.ages.evidence import NEAR_YEARS
from howold.report.tables import Cell, TextTable
from howold.scoring import Scores
from howold.scoring.age_checks import AT_LIMIT, FITTED, OWN, RULES, AgeCheck, ModelCheck, percent
from howold.scoring.pass_rates import PassRates, Rate, span_name

_TABLED_YEARS = (0, 1, 2, 3, 5, 7, 10, 15)  # thresholds beyond the limit


def check_tables(scores: Scores, check: AgeCheck) -> list[TextTable]:
    """Returns the summary, and then the detailed tables, which leave out the variants."""
    details = [called_under(scores, check), by_age(scores, check), trade_off(scores, check)]
    details += [by_group(scores, check, column) for column in columns(check)]
    return [summary(scores, check), *(table for table in details if table.rows)]


def columns(check: AgeCheck) -> list[str]:
    return next((list(rule.groups) for model in check.models.values() for rule in model.rules.values()), [])


def rule_title(key: str, limit: int) -> str:
    return {OWN: "Own decision", AT_LIMIT: f"Read as {limit}+", FITTED: "Fitted threshold"}[key]


def summary(scores: Scores, check: AgeCheck) -> TextTable:
    rows = []
    for name in scores.models:
        model = check.models[name]
        for key in RULES:
            if rule := model.rules.get(key):
                under, over = rule.overall.false_accepts.unanswered, rule.overall.held_back.unanswered
                unanswered = Cell(f"{under + over:,}", f"{under:,} under {check.limit}" if under + over else "")
                cells = [*_error_cells(rule.overall), Cell(rule.verdict, rule.caveat or ""), unanswered]
                rows.append([Cell(name), _rule_cell(key, model, check.limit), *cells])
            elif why := _absence(scores, name, key, check):
                rows.append([Cell(name), Cell(rule_title(key, check.limit)), *map(Cell, ("-", "-", why, "-"))])
    header = ["Model", "Rule", *_error_header(check), f"Rate of {percent(check.false_accept_rate)}", "No answer"]
    return TextTable(f"Age check at {check.limit}", header, rows)


def called_under(scores: Scores, check: AgeCheck) -> TextTable:
    rows = [[Cell(name), _rate_cell(rate)] for name in scores.models if (rate := check.models[name].called_under)]
    ages = span_name(check.limit, check.limit + NEAR_YEARS - 1)
    return TextTable("Wrongly called under", ["Model", f"Ages {ages} called under {check.limit}, %"], rows)


def by_age(scores: Scores, check: AgeCheck, column: str | None = None) -> TextTable:
    """Returns the pass rates by true age or, with `column`, by age within each of its groups."""
    models = dict(_ranked(scores, check))
    keys = [key for key in RULES if any(key in model.rules for model in models.values())]
    rows = []
    for name, model in models.items():
        parts = {key: rule.groups[column] if column else {"": rule.overall} for key, rule in model.rules.items()}
        for label, first in next(iter(parts.values())).items():
            for age in first.by_age:
                rates = {key: part[label].by_age[age] for key, part in parts.items()}
                cells = [_rate_cell(rates[key]) if key in rates else Cell("-") for key in keys]
                unanswered = Cell(f"{max(rate.unanswered for rate in rates.values()):,}")
                rows.append([Cell(name), Cell(f"{label}, {age}" if column else age), *cells, unanswered])
    passed = [f"{rule_title(key, check.limit)}: % passed{f' at {check.limit}' * (key != AT_LIMIT)}" for key in keys]
    ages = f"{_heading(column)}, true age" if column else "True age"
    return TextTable(f"Passed by {ages.lower()}", ["Model", ages, *passed, "No answer"], rows)


def trade_off(scores: Scores, check: AgeCheck) -> TextTable:
    rows = [
        [
            Cell(name),
            Cell(f"Read as {point.threshold:g}+"),
            _rate_cell(point.false_accepts),
            _rate_cell(point.held_back),
        ]
        for name, model in _ranked(scores, check)
        for point in model.curve
        if point.threshold - check.limit in _TABLED_YEARS
    ]
    return TextTable("The trade-off", ["Model", "Threshold", *_error_header(check)], rows)


def by_group(scores: Scores, check: AgeCheck, column: str) -> TextTable:
    rows = [
        [Cell(name), _rule_cell(key, model, check.limit), Cell(label), *_error_cells(rates)]
        for name, model in _ranked(scores, check)
        for key, rule in model.rules.items()
        for label, rates in rule.groups[column].items()
    ]
    return TextTable(f"By {column}", ["Model", "Rule", _heading(column), *_error_header(check)], rows)


def _ranked(scores: Scores, check: AgeCheck) -> Iterator[tuple[str, ModelCheck]]:
    return ((name, check.models[name]) for name in scores.ranked if check.models[name].rules)


def _absence(scores: Scores, name: str, key: str, check: AgeCheck) -> str | None:
    """Returns a short reason why a model lacks a rule. The notes say more."""
    if key == OWN:
        own = scores.models[name].predictions.decisions.get(check.limit)
        return "passes nobody: lacks evidence" if own and own.lack else None
    return "too few people to fit one" if check.models[name].curve else None


def _heading(column: str) -> str:
    return column.replace("_", " ").capitalize()


def _error_header(check: AgeCheck) -> list[str]:
    return [f"Ages {check.ages_under} passed, %", f"Ages {check.limit}+ held back, %"]


def _error_cells(rates: PassRates) -> list[Cell]:
    return [_rate_cell(rates.false_accepts), _rate_cell(rates.held_back)]


def _rule_cell(key: str, model: ModelCheck, limit: int) -> Cell:
    if key == FITTED:
        return Cell(f"Read as {model.rules[key].threshold:g}+", "fitted")
    return Cell(rule_title(key, limit), f"made for {percent(model.own_rate)}" if key == OWN and model.own_rate else "")


def _rate_cell(rate: Rate) -> Cell:
    left_out = f"; {rate.left_out:,} left out" if rate.left_out else ""
    if rate.value is None:
        return Cell("-", f"no people{left_out}")
    counts = f"{rate.count:,} of {rate.people:,}"
    if rate.pictures > rate.people:
        counts += f" people; {rate.picture_count:,} of {rate.pictures:,} pictures"
    return Cell(f"{rate.value:.1f}", f"{rate.low:.1f} to {rate.high:.1f}; {counts}{left_out}")
