from collections.abc import Sequence
from typing import Any

import click

from howold.cli.options import age_limit
from howold.cli.scanning import scan, scanning_options
from howold.cli.styles import Columns, Styles, Table
from howold.pipeline.rows import CheckLayout, Row, has_failed
from howold.progress import printable

_HEADINGS = ("decision", "status", "file")


@click.command(context_settings={"show_default": True})
@click.option("--over", type=age_limit, metavar="AGE", required=True, multiple=True, help="The age limit, such as 18.")
@scanning_options
def check(over: tuple[int, ...], false_accept_rate: float, **options: Any) -> None:
    """Decide whether everyone in each picture or video is over an age limit.

    The decision is over only if there is a face, every face is over, and nothing was left unseen. It is under if any
    face is under, and otherwise undetermined.

    The exit status is not the decision: 0 when every input was read, 1 when some were not, and 2 for a wrong call.
    """
    if len(set(over)) > 1:  # the last would otherwise win in silence, and it may be the lowest
        raise click.UsageError("a check has one limit; give --over once")
    scan(CheckLayout(over[0], false_accept_rate), _styles, thorough=True, **options)


def _styles(layout: CheckLayout) -> Styles:
    def columns(names: Sequence[str]) -> Columns:
        return Columns(names, names, names, has_failed)

    return Styles.of(columns(layout.columns), _Table(columns(_HEADINGS)))


class _Table(Table):
    _LINE = "{:<12}  {:<10}  {}\n"
    opening = _LINE.format(*_HEADINGS)

    def line(self, row: Row) -> str:
        return self._LINE.format(row["decision"], row["status"], printable(f"{row['file']}  ({row['reason']})"))
