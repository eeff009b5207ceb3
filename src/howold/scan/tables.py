"""The tables that `estimate` and `check` print for people, beside their other formats."""

from howold.ages.shares import round_down
from howold.pipeline.rows import CheckLayout, Layout, Row, RowLayout, has_failed
from howold.progress import printable
from howold.scan.formats import Columns, Csv, Format, Json, JsonLines, Parquet, Table

_FULLEST = RowLayout(over=(18,), distributions=True, video=True, per_frame=True, keys=True)


def formats_of(layout: Layout, level: float) -> dict[str, Format]:
    """Returns each format of a job's rows, by name."""
    is_check = isinstance(layout, CheckLayout)
    fullest, fewest = (CheckLayout(18, keys=True), CheckLayout(18)) if is_check else (_FULLEST, RowLayout())
    columns = Columns(layout.columns, fullest.columns, fewest.columns, has_failed)
    table = _CheckTable() if isinstance(layout, CheckLayout) else _EstimateTable(layout, level)
    texts = {"table": table, "csv": Csv(columns), "json": Json(columns), "jsonl": JsonLines(columns)}
    return {**texts, "parquet": Parquet(columns, layout)}


class _CheckTable(Table):
    _HEADINGS, _LINE = ("decision", "status", "file"), "{:<12}  {:<10}  {}\n"
    opening = _LINE.format(*_HEADINGS)

    def __init__(self) -> None:
        super().__init__(Columns(self._HEADINGS, self._HEADINGS, self._HEADINGS, has_failed))

    def line(self, row: Row) -> str:
        return self._LINE.format(row["decision"], row["status"], printable(f"{row['file'] or '-'}  ({row['reason']})"))


class _EstimateTable(Table):
    """Columns of fixed width with the file last, so that no row has to wait for the longest name."""

    def __init__(self, layout: RowLayout, level: float) -> None:
        headings, possible, fixed = (_headings(each, level) for each in (layout, _FULLEST, RowLayout()))
        super().__init__(
            Columns(headings, possible, fixed, lambda row: row.get("face") == "-" and "no face" not in row.values())
        )
        self._over, self._video = layout.over, layout.video
        face, age, range_, looks, *checks, score, box, file = headings
        self.opening = self._join(face, age, range_, looks, checks, score, box, file)

    def line(self, row: Row) -> str:
        file = printable((row["file"] or "-") + (f"  ({row['message']})" if row["message"] else ""))
        seen = [_when(row)] if self._video else []
        if row["status"] != "ok":
            checks = [row[f"decision_{age}"] for age in self._over] + seen
            return self._join("-", "-", row["status"].replace("_", " "), "-", checks, "-", "-", file)
        return self._join(
            str(row["face"]),
            _years(row["age"]),
            _years(row["age_low"], row["age_high"]),
            _years(row["apparent_age"]),
            [f"{row[f'decision_{age}']} {_percent(row[f'over_{age}'])}" for age in self._over] + seen,
            "-" if row["score"] is None else f"{row['score']:.2f}",
            "{width}x{height} at {x},{y}".format(**row),
            file,
        )

    @staticmethod
    def _join(face: str, age: str, range_: str, looks: str, checks: list[str], score: str, box: str, file: str) -> str:
        checked = "".join(f"{check:<18}  " for check in checks)
        return f"{face:>4}  {age:>3}  {range_:>11}  {looks:>5}  {checked}{score:>5}  {box:<20}  {file}\n"


def _headings(layout: RowLayout, level: float) -> list[str]:
    checks = [f"over {age}" for age in layout.over] + ["seen"] * layout.video
    return ["face", "age", f"{level * 100:g}% range", "looks", *checks, "score", "box", "file"]


def _years(*ages: float | None) -> str:
    return "-".join(f"{age:.0f}" for age in ages if age is not None) or "-"


def _when(row: Row) -> str:
    times = [row["time"]] if "time" in row else [row["first_seen"], row["last_seen"]]
    return "-".join("{:.0f}:{:04.1f}".format(*divmod(round(time, 1), 60)) for time in times if time is not None) or "-"


def _percent(probability: float | None) -> str:
    """Never rounds to certainty, nor up to a pass mark."""
    if probability is None:
        return ""
    return ">99.9%" if probability > 0.999 else "<0.1%" if probability < 0.001 else f"{round_down(probability, 3):.1%}"
