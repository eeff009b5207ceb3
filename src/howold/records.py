"""What the results of all jobs share: plain records, and a table in a notebook."""

from abc import abstractmethod
from typing import Any

Record = dict[str, Any]
"""One row of a result. Its values are numbers, text, booleans, lists of those, or None."""

_MOST_ROWS_SHOWN = 50


class Records:
    """A result that can be read as a table."""

    @abstractmethod
    def to_records(self) -> list[Record]:
        """Returns one plain dict for each row, ready for `pandas.DataFrame` or `json.dumps`."""

    def _caption(self) -> str:
        """Returns what a notebook shows above the table."""
        return ""

    def _repr_html_(self) -> str:
        from html import escape

        def row(tag: str, values: list[Any]) -> str:
            return "<tr>" + "".join(f"<{tag}>{escape(_as_text(value))}</{tag}>" for value in values) + "</tr>"

        records = self.to_records()
        shown = records[:_MOST_ROWS_SHOWN]
        names = list(dict.fromkeys(name for record in shown for name, value in record.items() if value is not None))
        body = "".join(row("td", [record.get(name) for name in names]) for record in shown)
        above = "".join(f"<p>{escape(line)}</p>" for line in self._caption().splitlines())
        below = f"<p>The first {len(shown)} of {len(records):,} rows.</p>" * (len(records) > len(shown))
        return f"{above}<table><thead>{row('th', names)}</thead><tbody>{body}</tbody></table>{below}"


def _as_text(value: Any) -> str:
    return "" if value is None else str(round(value, 3) if isinstance(value, float) else value)
