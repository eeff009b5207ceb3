"""Scores as rows of text, and those as plain, Markdown or LaTeX tables."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from howold.scoring import Scores
from howold.scoring.bootstrap import Figure
from howold.scoring.metrics import METRICS, PAPER_METRICS
from howold.scoring.scores import GROUP_METRICS, Comparison

_LATEX = {
    **{char: f"\\{char}" for char in "&%$#_{}"},
    **{"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "|": r"\textbar{}"},
    **{
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "[": "{[}",
        "*": "{*}",
        "]": "{]}",
        "±": r"$\pm$",
        "²": "$^2$",
        "ε": r"$\epsilon$",
    },
}


@dataclass(frozen=True)
class Cell:
    text: str
    detail: str = ""
    """An interval or a count, shown smaller where the medium allows."""

    def __str__(self) -> str:
        return f"{self.text} ({self.detail})" if self.detail else self.text


@dataclass(frozen=True)
class TextTable:
    title: str
    header: list[str]
    rows: list[list[Cell]]

    @classmethod
    def of_text(cls, title: str, header: list[str], rows: Iterable[Iterable[str]]) -> "TextTable":
        return cls(title, header, [[Cell(text) for text in row] for row in rows])

    def lines(self) -> list[list[str]]:
        return [self.header, *([" ".join(str(cell).split()) for cell in row] for row in self.rows)]

    def transposed(self) -> "TextTable":
        """Returns the table with a column for each model, which suits a terminal."""
        names, *columns = zip(*self.rows, strict=True)
        rows = [[Cell(title), *cells] for title, cells in zip(self.header[1:], columns, strict=True)]
        return TextTable(self.title, ["", *map(str, names)], rows)

    def plain(self) -> list[str]:
        widths = [max(map(len, column)) for column in zip(*self.lines(), strict=True)]
        return ["  ".join(map(str.ljust, line, widths)).rstrip() for line in self.lines()]

    def markdown(self) -> str:
        header, *rows = ([re.sub(r"([\\`*_\[\]<>|&$~])", r"\\\1", text) for text in line] for line in self.lines())
        return "".join(f"| {' | '.join(line)} |\n" for line in (header, ["---"] * len(header), *rows))

    def latex(self) -> str:
        """Returns a tabular environment, which needs the booktabs package."""
        header, *rows = (
            " & ".join(text.translate(str.maketrans(_LATEX)) for text in line) + r" \\" for line in self.lines()
        )
        columns = "l" + "r" * (len(self.header) - 1)
        return "\n".join(
            [
                rf"\begin{{tabular}}{{{columns}}}",
                r"\toprule",
                header,
                r"\midrule",
                *rows,
                r"\bottomrule",
                r"\end{tabular}",
                "",
            ]
        )


def figure_cell(figure: Figure, key: str) -> Cell:
    digits = METRICS[key].decimals
    if figure.value is None:
        return Cell("-")
    return Cell(
        f"{figure.value:.{digits}f}",
        "" if figure.low is None else f"{figure.low:.{digits}f} to {figure.high:.{digits}f}",
    )


def ranking(scores: Scores) -> TextTable:
    key, common = scores.ranked_by, max(model.on_common.n for model in scores.ranked.values())
    header = ["Model", "Answered", METRICS[key].title, f"On the {common:,} that all answered"]
    rows = [
        [
            Cell(name),
            Cell(f"{model.answered:,} of {scores.asked:,}"),
            figure_cell(model.figures[key], key),
            figure_cell(model.on_common, key),
        ]
        for name, model in scores.ranked.items()
    ]
    width = 4 if any(model.answered > common for model in scores.ranked.values()) else 3
    return TextTable("Ranking", header[:width], [row[:width] for row in rows])


def metrics(scores: Scores, keys: Sequence[str] = tuple(METRICS), title: str = "Metrics") -> TextTable:
    """Leaves out the metrics that no model has."""
    keys = [key for key in keys if any(model.figures[key].value is not None for model in scores.models.values())]

    def cell(figure: Figure, key: str, answered: int) -> Cell:
        shown = figure_cell(figure, key)
        return shown if figure.n in (0, answered) else Cell(shown.text, f"{shown.detail}; n={figure.n:,}".lstrip("; "))

    rows = [
        [Cell(name), Cell(f"{m.answered:,}"), *(cell(m.figures[key], key, m.answered) for key in keys)]
        for name, m in scores.models.items()
    ]
    return TextTable(title, ["Model", "Answers", *(METRICS[key].title for key in keys)], rows)


def leaderboards(scores: Scores) -> list[TextTable]:
    """Returns the leaderboard in parts, each narrow enough for a page."""
    further = [key for key in METRICS if key not in PAPER_METRICS]
    parts = [metrics(scores, PAPER_METRICS, "The eight metrics"), metrics(scores, further, "Further metrics")]
    return [ranking(scores), *(table for table in parts if len(table.header) > 2)]


def _verdict(comparison: Comparison, key: str) -> list[Cell]:
    return [
        figure_cell(comparison.difference, key),
        Cell(f"{comparison.difference.n:,}"),
        Cell("<0.001" if comparison.p_adjusted < 0.001 else f"{comparison.p_adjusted:.3f}"),
        Cell("real" if comparison.is_real else "could be chance"),
    ]


def _verdict_header(key: str) -> list[str]:
    return [f"Difference in {METRICS[key].title}", "Pictures", "Adjusted p", "Verdict"]


def comparisons(scores: Scores) -> TextTable:
    key = scores.ranked_by
    rows = [[Cell(c.first), Cell(c.second), *_verdict(c, key)] for c in scores.comparisons if c.first in scores.ranked]
    return TextTable("Which differences are real", ["Model", "Against", *_verdict_header(key)], rows)


def effects(scores: Scores) -> TextTable:
    """Compares each variant with its baseline. A repeat's row shows how far answers move for no reason."""
    key, rows = scores.ranked_by, []
    for comparison in scores.effects:
        variant, baseline = scores.models[comparison.first], scores.models[comparison.second]
        moved = Cell(f"{np.nanmean(abs(variant.pairs.age - baseline.pairs.age)):.2f}")
        rows.append([Cell(comparison.first), figure_cell(variant.figures[key], key), moved, *_verdict(comparison, key)])
    return TextTable(
        "What each change does", ["Variant", METRICS[key].title, "Years moved", *_verdict_header(key)], rows
    )


def dollars(amount: float | None) -> str:
    return "unknown" if amount is None else f"${amount:,.{4 if 0 < amount < 0.1 else 2}f}"


def costs(scores: Scores) -> TextTable:
    """Returns the time and cost of the models that howold ran itself."""
    rows = [
        [
            Cell(name, "; ".join(about.versions)),
            Cell(about.view or "-"),
            Cell("-" if about.seconds is None else f"{about.seconds:.3g}"),
            Cell(dollars(about.cost)),
        ]
        for name, model in scores.models.items()
        if (about := model.predictions.about).view or about.seconds
    ]
    return TextTable("Time and cost", ["Model", "Shown", "Median seconds", "Cost of 1,000 faces"], rows)


def by_group(scores: Scores, column: str) -> TextTable:
    rows = [
        (label, name, model.groups[column][label])
        for label in group_labels(scores, column)
        for name, model in scores.models.items()
    ]
    keys = [key for key in GROUP_METRICS if any(figures[key].n for _, _, figures in rows)]
    return TextTable(
        f"By {column}",
        [column.replace("_", " ").capitalize(), "Model", "Answers", *(METRICS[key].title for key in keys)],
        [
            [
                Cell(label),
                Cell(name),
                Cell(f"{figures[scores.ranked_by].n:,}"),
                *(figure_cell(figures[key], key) for key in keys),
            ]
            for label, name, figures in rows
        ],
    )


def group_labels(scores: Scores, column: str) -> list[str]:
    return list(next(iter(scores.models.values())).groups[column])
