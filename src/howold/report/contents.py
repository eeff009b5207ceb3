"""Which tables go into print, and which to the terminal."""

from dataclasses import replace

from howold.report import tables
from howold.report.check_tables import check_tables
from howold.report.tables import TextTable
from howold.scoring import Scores


def for_print(scores: Scores) -> list[TextTable]:
    if scores.has_only_decisions:
        return _age_checks(scores)
    return tables.leaderboards(scores.of_ages) + _details(scores.of_ages) + _age_checks(scores)


def for_terminal(scores: Scores) -> list[TextTable]:
    if scores.has_only_decisions:
        return _age_checks(scores)
    ages = scores.of_ages
    side_by_side = tables.metrics(replace(ages, models=ages.ranked)).transposed()
    return [
        tables.ranking(ages),
        *[side_by_side] * (len(side_by_side.rows) > 0 and len(ages.ranked) <= 6),
        *_details(ages),
        *_age_checks(scores),
    ]


def _details(scores: Scores) -> list[TextTable]:
    details = [tables.comparisons(scores), tables.effects(scores), tables.costs(scores)]
    details += [tables.by_group(scores, column) for column in scores.by]
    return [table for table in details if table.rows]


def _age_checks(scores: Scores) -> list[TextTable]:
    return [table for check in scores.age_checks for table in check_tables(scores, check) if table.rows]
