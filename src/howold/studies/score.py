"""`howold.score`, and the report that it and `howold.bench` return."""

import os
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from howold import scoring
from howold.ages.answer import check_target
from howold.ages.arguments import read_age_limit, several, whole_number
from howold.ages.evidence import check_rate
from howold.ages.shares import read_share
from howold.datasets import DataLike
from howold.errors import DataError, needs_extra
from howold.scoring.folder import check_folder
from howold.scoring.predictions import PredictionsLike
from howold.scoring.run import Run

CHART_FORMATS = ("png", "svg", "pdf")
MOST_SAMPLES = 200


@dataclass(frozen=True, repr=False)
class Report(scoring.Scores):
    """`Scores` that can be saved as a report. `metrics` has the figures, and `to_records()` the leaderboard."""

    stopped: str | None = None
    """Why a benchmark ended early, if it did."""

    @classmethod
    def of(cls, run: Run, *, stopped: str | None = None, **options: Any) -> "Report":
        """Scores a run, with the options of `scoring.score`."""
        return cls(**vars(scoring.score(run, **options)), stopped=stopped)

    def save(self, folder: str | os.PathLike[str], *, charts: str | None = None, samples: int = 0) -> None:
        """Writes report.html, metrics.json, tables.md and tables.tex.

        Args:
            folder: Where to write them. Only earlier results on the same data are replaced.
            charts: Also save each chart as "png", "svg" or "pdf".
            samples: The number of faces to put in the report.

        Raises:
            HowoldError: if the folder holds other results, or files of those names that howold did not write.
        """
        check_report(Path(folder), charts, samples)
        from howold.report.page import write_report

        write_report(self, Path(folder), charts, int(samples))


def score(
    predictions: PredictionsLike,
    truth: DataLike | None = None,
    *,
    out: str | os.PathLike[str] | None = None,
    layout: str | None = None,
    target: str | None = None,
    by: str | Iterable[str] = (),
    over: int | Iterable[int] = (),
    false_accept_rate: float | str | None = None,
    charts: str | None = None,
    samples: int = 0,
) -> Report:
    """Scores tables of predicted ages, or a stored run, with 95% intervals. No model is called.

    Args:
        predictions: A table (a file or a data frame) or a run's folder, or what `estimate` or `check` returned; a
            list of such; or a dict of them by name.
        truth: The labelled data. By default the labels come from the run, or else from the first table.
        out: A folder for the report. Without it, nothing is written.
        layout: The layout of `truth`, such as "utkface". By default it is detected.
        target: "real" or "apparent". By default real ages, if the labels have any.
        by: Columns of the labels by which to compare errors.
        over: Age limits at which to score each model as an age check. By default, those of the run.
        false_accept_rate: The share of people in the five years under a limit who may pass, as 0.01 or "1%".
        charts: With `out`, also save each chart as "png", "svg" or "pdf".
        samples: With `out`, the number of faces to put in the report.

    Returns:
        Each model's metrics, best first.

    Raises:
        DataError: if a table cannot be read or matched to the labels, an option is wrong, or `out` holds other results.
    """
    folder = None if out is None else Path(out)
    check_report(folder, charts, samples)
    check_target(target)
    limits, rate = read_age_checks(over, false_accept_rate)
    run = scoring.read_predictions(predictions, truth, layout)
    if folder:
        check_folder(folder, run.dataset)
    report = Report.of(run, target=target, by=several(by), over=limits, false_accept_rate=rate)
    if folder:
        report.save(folder, charts=charts, samples=samples)
    return report


def check_report(folder: Path | None, charts: str | None, samples: int) -> None:
    """Raises now for whatever would keep the report from being written after the work."""
    if charts not in (None, *CHART_FORMATS):
        raise DataError(f"charts must be one of {', '.join(CHART_FORMATS)}, not {charts!r}")
    if (whole_number("samples", samples, 0, MOST_SAMPLES) or charts) and not folder:
        raise DataError("--charts and --samples need --out")
    if folder:
        with needs_extra("bench"):
            import howold.report.page  # noqa: F401


def read_age_checks(over: Any, false_accept_rate: float | str | None) -> tuple[list[int], float | None]:
    """Returns the age limits in order, and the rate as a number."""
    rate = None if false_accept_rate is None else read_share(false_accept_rate)
    if rate is not None:
        check_rate(rate)
    return sorted(set(map(read_age_limit, several(over)))), rate
