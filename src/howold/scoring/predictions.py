"""Reading tables of predictions, and pairing their rows with labelled pictures."""

import math
import os
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from howold.ages import AGE_COUNT, Decision
from howold.ages.evidence import FALSE_ACCEPT_RATE, NO_EVIDENCE
from howold.ages.shares import read_share
from howold.datasets import DataLike, DataSet, TableLike, read_dataset
from howold.datasets.dates import with_ages_from_dates
from howold.datasets.file_names import check_against_names
from howold.datasets.frames import is_frame
from howold.datasets.label_tables import PERSON_HEADINGS, TRUE_AGE_HEADINGS, labels_of
from howold.datasets.table import FILE_HEADINGS, KEY_HEADINGS, Columns, Row, Table, given, label_key, number, read_table
from howold.errors import DataError
from howold.pipeline import Check, Result
from howold.pipeline.csv_lines import escape_cell
from howold.pipeline.rows import AGE_COLUMNS
from howold.records import Records
from howold.scoring.matching import RowMatcher
from howold.scoring.run import RUN_FILE, Decisions, Predictions, Run, load_run
from howold.scoring.scores import Scores

PredictionsLike = TableLike | Records | Sequence[TableLike | Records] | Mapping[str, TableLike | Records]
"""One table of predictions, several, or several by model name."""

_PREDICTED = ("predicted_age", "prediction", "predicted", "pred_age", "age_pred", "age_predicted", "estimated_age")
_DECISION_COLUMNS = {f"decision_{limit}": limit for limit in range(1, AGE_COUNT)}
_COLUMNS: Columns = {
    "file": (*FILE_HEADINGS, *KEY_HEADINGS),
    "age": (*_PREDICTED, "age"),
    "apparent_age": ("predicted_apparent_age", "apparent_age"),
    "true_age": TRUE_AGE_HEADINGS,
    "person": PERSON_HEADINGS,
    **{column: (column,) for column in ("decision", "false_accept_rate", *_DECISION_COLUMNS)},
}
_COULD_BE_AN_ESTIMATE = re.compile(r"pred|estim|guess|output|(^|_)age($|_)")
_LABELS = {"true_age": "age", "true_apparent_age": "apparent_age"}
_OF_THE_ANSWER = {
    *AGE_COLUMNS,
    *_DECISION_COLUMNS,
    "model",
    "status",
    "message",
    "face",
    "key",
    "false_accept_rate",
    "youngest_age",
}
_ANSWERED = ("ok", "answered", "success")
# A regressor may stray a little outside real ages, but -1 and 999 are how failures get written as numbers.
_LOWEST, _HIGHEST = -0.99, 150


def read_predictions(predictions: PredictionsLike, truth: DataLike | None = None, layout: str | None = None) -> Run:
    """Reads tables of predictions, and matches their rows to labelled pictures.

    Args:
        predictions: A table (a file, a data frame or a list of dicts) or a run's folder, a list of these, or a dict
            of them by model name. Otherwise a model is named by the `model` column, or else by its file.
        truth: The labelled data. By default the labels come from the run's folder, or else from the first table.
        layout: How to read `truth`. "table" trusts labels that contradict the file names.

    Returns:
        The labels and each model's predictions, ready for scoring.

    Raises:
        DataError: A table cannot be read, holds impossible values, or names none of the labelled pictures.
    """
    inputs = _named_inputs(predictions)
    folders = [source for source in inputs.values() if isinstance(source, Path) and _is_run(source)]
    if len(folders) + (truth is not None) > 1:
        raise DataError(
            f"{folders[-1]} is a run, with labels of its own; to score it on others, name its predictions.csv"
        )
    labels = None if truth is None else read_dataset(truth, layout)
    tables = {name: _read(source) for name, source in inputs.items() if not any(source is f for f in folders)}
    run = load_run(folders[0]) if folders else Run(labels or _own_labels(next(iter(tables.values()))), {}, [])
    if not (folders or labels or layout == "table"):
        check_against_names(run.dataset)
    for name, table in tables.items():
        if isinstance(predictions, Mapping) and len({row.get("model") for row in table.rows.values()}) == 1:
            table = replace(table, rows={line: row | {"model": name} for line, row in table.rows.items()})
        _add(run, table, name)
    rates = {own.rate for model in run.models.values() for own in model.decisions.values() if own.rate}
    return replace(run, false_accept_rate=rates.pop()) if len(rates) == 1 and not run.over else run


def _is_run(path: Path) -> bool:
    """A folder is a run, unless it holds the parts of a Parquet table."""
    return path.is_dir() and ((path / RUN_FILE).exists() or not any(path.glob("*.parquet")))


def _named_inputs(predictions: Any) -> dict[str, TableLike]:
    """Returns each input under the name that its model takes if it has no `model` column."""
    if isinstance(predictions, Mapping):
        names, sources = list(map(str, predictions)), list(predictions.values())
    else:
        predictions = _as_source(predictions)
        is_several = isinstance(predictions, Iterable) and not (isinstance(predictions, str) or is_frame(predictions))
        names, sources = [], list(predictions) if is_several else [predictions]
    if not sources:
        raise DataError("there are no predictions to score")
    sources = list(map(_as_source, sources))
    if not names:
        stems = [source.stem if isinstance(source, Path) else "model" for source in sources]
        for place, (stem, source) in enumerate(zip(stems, sources, strict=True), start=1):
            longer = str(source) if isinstance(source, Path) else f"model {place}"
            if longer in names:
                raise DataError(f"{longer} is given twice")
            names.append(stem if stems.count(stem) == 1 else longer)
    return dict(zip(names, sources, strict=True))


def _as_source(source: Any) -> Any:
    """Returns a path as a `Path`, and what `estimate` or `check` returned as its rows."""
    if isinstance(source, Scores):
        raise DataError("a report holds scores, not predictions; run bench with out=, and score that folder")
    if isinstance(source, Records):
        return source.to_records()
    if isinstance(source, list) and source and all(isinstance(one, Result | Check) for one in source):
        return [record for one in source for record in one.to_records()]
    return Path(source) if isinstance(source, str | os.PathLike) else source


def _read(source: TableLike) -> Table:
    """Refuses a table whose `age` could as well be a label, since scoring the labels would give a perfect score."""
    table = read_table(source, _COLUMNS, headless={2: ("file", "age")})
    path = table.path
    for row in table.rows.values():
        if key := row.get("key"):
            row["key"] = key[1:] if escape_cell(key[1:]) == key else key  # as it was before howold escaped it
            row.setdefault("file", row["key"])  # a picture that was given in memory has no file
    if {"decision", "limit"} <= set(table.columns):
        table = _with_a_column_for_each_limit(table)
    if not {"age", "apparent_age", *_DECISION_COLUMNS} & set(table.columns):
        raise DataError(
            f"{path} has no column named age or prediction, nor a decision with its limit; "
            f"it has {', '.join(table.columns)}"
        )
    if set(AGE_COLUMNS) <= set(table.headings.values()):  # as howold writes them
        return table
    if table.headings.get("age") == "age":
        if {"decision", "youngest_age"} <= set(table.columns):
            raise DataError(f"howold check writes no age column; if the one in {path} holds labels, name it true_age")
        for column in set(table.columns) - {*AGE_COLUMNS, *_LABELS}:
            if _COULD_BE_AN_ESTIMATE.search(column):
                raise DataError(f"in {path}, either age or {column} could be the estimate; name that one prediction")
    elif "age" in table.columns and table.headings.get("apparent_age") == "apparent_age":
        return _with_columns(table, {name: name for name in table.columns} | {"apparent_age": "true_apparent_age"})
    return table


def _with_a_column_for_each_limit(table: Table) -> Table:
    """Turns `decision` and `limit`, as `howold check` writes them, into `decision_18`, as `howold estimate` does."""

    def moved(row: Row) -> Row:
        if not given(row, "decision"):
            return row
        if (limit := number(row, "limit", 1, AGE_COUNT - 1)) is None or limit % 1:
            raise ValueError("a decision needs its limit, in whole years")
        return row | {f"decision_{limit:g}": row["decision"]}

    rows = dict(zip(table.rows, table.each(moved), strict=True))
    added = [column for column in _DECISION_COLUMNS if any(column in row for row in rows.values())]
    return replace(table, columns=list(dict.fromkeys([*table.columns, *added])), rows=rows)


def _with_columns(table: Table, names: dict[str, str]) -> Table:
    rows = {line: {names[column]: row[column] for column in row if column in names} for line, row in table.rows.items()}
    return Table(table.path, list(names.values()), rows, pictures=table.pictures)


def _own_labels(table: Table) -> DataSet:
    table = with_ages_from_dates(table, "true_age")
    if _LABELS.keys().isdisjoint(table.columns):
        raise DataError(f"{table.path} has no true_age column, so name the labels with --truth")
    # A picture has a row for each model. What differs between them describes the answer, unless it is a label.
    pictures: dict[str | None, Row] = defaultdict(dict)
    varying = set()
    for row in table.rows.values():
        picture = pictures[row.get("file")]
        varying |= {
            column for column in row if picture.setdefault(column, row[column]).casefold() != row[column].casefold()
        }
    labels = {*_LABELS, "apparent_std", "person"}
    rows = {
        line: pictures[row.get("file")] | {column: row[column] for column in labels & row.keys()}
        for line, row in table.rows.items()
    }
    kept = [column for column in table.columns if column not in _OF_THE_ANSWER | (varying - labels)]
    return labels_of(_with_columns(replace(table, rows=rows), {column: _LABELS.get(column, column) for column in kept}))


def _add(run: Run, table: Table, default_name: str) -> None:
    matcher, count = RowMatcher(run.dataset, list(table.rows.values())), len(run.dataset.samples)
    values: dict[str, NDArray[np.float64]] = defaultdict(lambda: np.full((count, len(AGE_COLUMNS)), np.nan))
    statuses: dict[str, dict[int, str]] = defaultdict(dict)
    answered: dict[str, dict[int, Row]] = defaultdict(dict)
    unlabelled, further_faces = [], []

    def read(row: Row) -> None:
        if "file" not in row:
            raise ValueError("the file is missing")
        if number(row, "face", 1, math.inf) not in (None, 1):
            return further_faces.append(row["file"])
        model, index = row.get("model", default_name), matcher.find(row)
        answers, seen = values[model], statuses[model]  # a model that matches nothing is still listed
        if index is None:
            return unlabelled.append(row["file"])
        if index in seen:
            raise ValueError(f"{model} has a second prediction for {run.dataset.samples[index].name}")
        seen[index] = label_key(row.get("status", "ok"))
        if seen[index] in _ANSWERED:
            answers[index] = [
                number(row, c, -_HIGHEST if c.endswith("low") else _LOWEST, _HIGHEST) for c in AGE_COLUMNS
            ]
            if any(answers[index, low] > answers[index, low + 1] for low in (1, 4)):
                raise ValueError("an interval's low end is above its high end")
            answered[model][index] = row
            seen[index] = "empty"  # shown only where the wanted age is missing
        return None

    table.each(read)
    if not any(statuses.values()):
        example = run.dataset.samples[0].name
        raise DataError(f"no file in {table.path} is one of {run.dataset.name}, whose names are like {example}")
    for model, answers in values.items():
        if model in run.models:
            raise DataError(f"the model {model} is in more than one table")
        reasons = [statuses[model].get(index, "missing") for index in range(count)]
        rows = [answered[model].get(index, {}) for index in range(count)]
        limits = [_DECISION_COLUMNS[column] for column in table.columns if column in _DECISION_COLUMNS]
        decisions = {limit: own for limit in limits if any((own := _decisions(model, rows, limit)).values)}
        run.models[model] = Predictions(answers[:, :3], answers[:, 3:], reasons, decisions=decisions)
    if "decision" in table.columns and "limit" not in table.columns:
        run.notes.append(f"The decisions in {table.path.name} are not scored, because it has no limit column.")
    if matcher.ignored_folders:
        run.notes.append(
            f"The paths in {table.path.name} and in the labels begin differently, so their endings were matched."
        )
    if unlabelled:
        run.notes.append(
            f"Rows of {table.path.name} with no label, not scored: {len(unlabelled)}, such as {unlabelled[0]}."
        )
    if further_faces:
        run.notes.append(
            f"Pictures in {table.path.name} with several faces: {len(set(further_faces))}. The largest is scored."
        )


def _decisions(model: str, rows: Sequence[Row], limit: int) -> Decisions:
    values = [label_key(given(row, f"decision_{limit}") or "") for row in rows]
    rates = {_rate(model, row) for row, value in zip(rows, values, strict=True) if value}
    if len(rates) > 1:
        raise DataError(
            f"the decisions of {model} at {limit} differ in false_accept_rate; give each rate its own table"
        )
    rate = rates.pop() if rates else None
    if Decision.OVER in values:
        return Decisions(values, rate)
    # In howold's own rows, a model without evidence says so. The opening words come from the code that writes them.
    opening = str(NO_EVIDENCE.why_undecidable(Decision.OVER, limit, rate or FALSE_ACCEPT_RATE)).partition(":")[0]
    lack = re.compile(f"{re.escape(opening)}[^;]*")
    found = (lack.search(row.get("reason") or row.get("message", "")) for row in rows)
    return Decisions(values, rate, next((match[0] for match in found if match), None))


def _rate(model: str, row: Row) -> float | None:
    if (text := given(row, "false_accept_rate")) is None:
        return None
    with suppress(ValueError):
        if 0 < (rate := read_share(text.replace(",", "."))) < 0.5:
            return rate
    raise DataError(f"{model} has the false_accept_rate {text!r}; write a share under a half, such as 0.01 or 1%")
