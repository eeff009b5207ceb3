"""A comparison as text: the verdict first, then the figures."""

from collections.abc import Iterator
from dataclasses import dataclass

from howold.report.tables import TextTable
from howold.studies.compare.change import Difference, Verdict
from howold.studies.compare.comparison import Comparison
from howold.studies.compare.design import EVERYONE


@dataclass(frozen=True)
class Claim:
    label: str
    difference: Difference
    noun: str

    def verdict(self, level: float) -> str:
        difference = self.difference
        if difference.verdict == Verdict.NO_CHANGE:
            text = f"no detectable {self.noun}, {difference.change:+.1f} years"
        else:
            text = f"looks {abs(difference.change):.1f} years {difference.verdict}"
        text = f"{self.label}: {text}" if self.label else text.capitalize()
        return f"{text} ({level * 100:g}% interval {_interval(difference)})."


def lines(found: Comparison) -> Iterator[str]:
    for claim in claims(found):
        yield claim.verdict(found.level)
        yield f"  The smallest detectable {claim.noun} is {claim.difference.smallest_detectable:.1f} years."
    for table in _tables(found):
        yield from ("", table.title, *table.plain())


def claims(found: Comparison) -> Iterator[Claim]:
    """Yields the findings to state. With a control group, only a difference from it counts as an effect."""
    for name, effect in found.against_control.items():
        yield Claim(f"{name} against {found.design.control}", effect, "change")
    if not found.against_control:
        for name, change in found.changes.items():
            yield Claim("" if name == EVERYONE else name, change, "change")
    if gaps := found.gaps:
        for name, gap in gaps.against_reference.items():
            yield Claim(f"{name} against {gaps.reference}, at the same true age", gap, "difference")


def _interval(difference: Difference) -> str:
    return f"{difference.low:+.1f} to {difference.high:+.1f}"


def _tables(found: Comparison) -> Iterator[TextTable]:
    interval = f"{found.level * 100:g}% interval"
    if found.changes:
        header = ["group", "people", "before", "after", "change", interval, "smallest detectable", "verdict"]
        rows = [
            [
                *(name, str(len(found.groups[name])), f"{c.before:.1f}", f"{c.after:.1f}", f"{c.change:+.1f}"),
                *(_interval(c), f"{c.smallest_detectable:.1f}", c.verdict),
            ]
            for name, c in found.changes.items()
        ]
        first = 2 * found.is_one_person
        yield TextTable.of_text(f"Change in {found.measure}, in years", header[first:], [row[first:] for row in rows])
    if gaps := found.gaps:
        rows = [
            [name, str(len(found.categories[name])), f"{gaps.unadjusted[name]:+.1f}", f"{g.change:+.1f}", _interval(g)]
            for name, g in gaps.adjusted.items()
        ]
        header = [str(found.design.by), "people", "unadjusted", f"at age {gaps.at_age:.0f}", interval]
        yield TextTable.of_text(f"Estimated {found.measure} minus true age, in years", header, rows)
