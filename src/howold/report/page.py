"""Writing a folder of results: the figures, the tables, the charts and the page that holds them all."""

import json
from base64 import b64encode
from datetime import UTC, datetime
from io import BytesIO
from pathlib import Path

import matplotlib
from jinja2 import Environment, PackageLoader, StrictUndefined

from howold import __version__
from howold.report import check_tables, contents, tables
from howold.report.charts import STYLE, Chart, charts
from howold.report.check_charts import check_charts
from howold.report.published import quoted_table
from howold.report.samples import sample_faces
from howold.scoring import Scores
from howold.scoring.bootstrap import DRAWS
from howold.scoring.folder import save_report
from howold.scoring.metrics import METRICS


def write_report(scores: Scores, folder: Path, chart_format: str | None = None, faces: int = 0) -> None:
    """With `chart_format`, each chart is also saved on its own. `faces` of the pictures go into the page."""
    files: dict[str, str | bytes] = {}

    def drawn(chart: Chart) -> tuple[str, str]:
        url = _data_url(chart)
        if chart_format:
            chart.figure.savefig(file := BytesIO(), format=chart_format, dpi=200)
            files[f"{chart.name}.{chart_format}"] = file.getvalue()
        return chart.caption, url

    with matplotlib.rc_context(STYLE):
        pictures = [drawn(chart) for chart in charts(scores)]
        checks = [
            {
                "check": check,
                "pictures": [drawn(chart) for chart in check_charts(scores, check)],
                "tables": check_tables.check_tables(scores, check)
                + [check_tables.by_age(scores, check, column) for column in check_tables.columns(check)],
            }
            for check in scores.age_checks
        ]
    templates = Environment(loader=PackageLoader("howold.report", ""), autoescape=True, undefined=StrictUndefined)
    page = templates.get_template("page.html").render(
        scores=scores,
        ranking=METRICS[scores.ranked_by].title,
        boards=[] if scores.has_only_decisions else tables.leaderboards(scores.of_ages),
        checks=checks,
        comparisons=tables.comparisons(scores),
        effects=tables.effects(scores),
        costs=tables.costs(scores),
        prompts=_prompts(scores),
        faces=list(sample_faces(scores.of_ages, faces)),
        quoted=quoted_table(scores.dataset.name),
        pictures=pictures,
        groups=[tables.by_group(scores.of_ages, column) for column in _columns(scores.of_ages)],
        date=datetime.now(UTC).date(),
        draws=DRAWS,
        version=__version__,
    )
    files |= {
        "metrics.json": json.dumps(scores.as_json(), indent=2, ensure_ascii=False) + "\n",
        "tables.md": "\n".join(table.markdown() for table in contents.for_print(scores)),
        "tables.tex": "\n".join(table.latex() for table in contents.for_print(scores)),
        "report.html": page,
    }
    save_report(files, folder, scores.dataset, answered=any(map(scores.is_scored, scores.models)))


def _columns(scores: Scores) -> list[str]:
    return next((list(model.groups) for model in scores.models.values()), [])


def _prompts(scores: Scores) -> dict[str, str]:
    """Returns each prompt, with the first model that was given it."""
    models = sorted(scores.models.items(), key=lambda item: -len(item[0]))
    return {model.predictions.about.prompt: name for name, model in models if model.predictions.about.prompt}


def _data_url(chart: Chart) -> str:
    chart.figure.savefig(file := BytesIO(), format="svg", dpi=150, metadata={"Date": None})
    return "data:image/svg+xml;base64," + b64encode(file.getvalue()).decode()
