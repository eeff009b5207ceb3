"""What is scored: labelled pictures and each model's answers. A run's folder keeps it, for scoring again."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from howold import __version__
from howold.ages import FALSE_ACCEPT_RATE
from howold.datasets import DataSet
from howold.errors import DataError

RUN_FILE, PREDICTIONS_FILE, STORE_FILE = "run.json", "predictions.csv", "replies.sqlite"
FORMAT_VERSION = 1


@dataclass(frozen=True)
class About:
    """How a model's answers came about, as far as that is known."""

    baseline: str | None = None
    """For a variant, such as another prompt: the model from which it differs in one thing."""
    view: str | None = None
    prompt: str | None = None
    versions: list[str] = field(default_factory=list)
    """What replied, as it names itself."""
    seconds: float | None = None
    """The median for one picture."""
    cost: float | None = None
    """US dollars for 1,000 pictures."""
    exposure_known: bool = False
    """Whether the pictures that it was trained on could be told apart."""


@dataclass(frozen=True)
class Decisions:
    """A model's own age checks at one limit."""

    values: list[str]
    """For each sample; empty where there is no answer."""
    rate: float | None = None
    """The false-accept rate that they were made for, if that is known."""
    lack: str | None = None
    """Why the model can pass nobody, if it cannot."""


@dataclass(frozen=True)
class Predictions:
    """One model's answers, in the order of the data set's samples. What it did not give is NaN."""

    real: NDArray[np.float64]
    """[samples, 3]: the age, and the ends of its interval."""
    apparent: NDArray[np.float64]
    statuses: list[str]
    """Why there is no answer, where there is none."""
    replies: list[str] | None = None
    about: About = field(default_factory=About)
    decisions: dict[int, Decisions] = field(default_factory=dict)
    """By age limit."""

    @property
    def answered(self) -> bool:
        """Whether it gave any age."""
        return not (np.isnan(self.real).all() and np.isnan(self.apparent).all())

    @property
    def has_only_decisions(self) -> bool:
        return not self.answered and any(any(own.values) for own in self.decisions.values())


@dataclass(frozen=True)
class Run:
    dataset: DataSet
    models: dict[str, Predictions]
    notes: list[str]
    target: str | None = None
    by: list[str] = field(default_factory=list)
    settings: dict[str, object] = field(default_factory=dict)
    over: list[int] = field(default_factory=list)
    """The age limits to report on."""
    false_accept_rate: float = FALSE_ACCEPT_RATE


def run_json(run: Run) -> str:
    def plain(value: object) -> object:
        if isinstance(value, np.ndarray):
            return np.where(np.isnan(value), None, value).tolist()  # type: ignore[call-overload]
        if isinstance(value, DataSet):
            return value.to_dict()
        return str(value.resolve()) if isinstance(value, Path) else asdict(value)  # type: ignore[call-overload]

    record = vars(run) | {"models": {name: vars(predictions) for name, predictions in run.models.items()}}
    return json.dumps({"format": FORMAT_VERSION, "howold": __version__} | record, default=plain)


def load_run(folder: Path) -> Run:
    if not (path := folder / RUN_FILE).is_file():
        raise DataError(f"{folder} has no {RUN_FILE}; if its run was stopped, repeat the bench command to finish it")
    try:
        record = json.loads(path.read_bytes())
        if (version := record["format"]) > FORMAT_VERSION:
            raise DataError(f"it has format {version} and this howold reads up to {FORMAT_VERSION}; upgrade howold")
        dataset = DataSet.from_dict(record["dataset"])
        models = {
            name: Predictions(
                np.array(model["real"], float),
                np.array(model["apparent"], float),
                model["statuses"],
                model["replies"],
                About(**model["about"]),
                {int(limit): Decisions(**own) for limit, own in model.get("decisions", {}).items()},
            )
            for name, model in record["models"].items()
        }
        checks = {key: record[key] for key in ("over", "false_accept_rate") if key in record}  # 0.1.0 had neither
        return Run(dataset, models, record["notes"], record["target"], record["by"], record["settings"], **checks)
    except (KeyError, TypeError, ValueError) as error:
        raise DataError(f"cannot read {path}: {error}") from error
