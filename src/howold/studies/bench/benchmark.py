"""A benchmark from start to end: choose the pictures, run each model, and fit the calibrated and fused rows."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from dataclasses import asdict, replace
from functools import partial

from howold.datasets import DataSet
from howold.errors import DataError, ModelError, StoppedError
from howold.faces import FaceFinder
from howold.models import Model
from howold.models.calls.batches import Batches
from howold.models.calls.jobs import backend_models
from howold.pipeline.screening import screening_model
from howold.progress import warn
from howold.scoring.run import Run
from howold.studies.bench.config import BenchConfig
from howold.studies.bench.fitting import FUSION, Fitter
from howold.studies.bench.quality import QUALITIES, with_qualities
from howold.studies.bench.results import ModelResults
from howold.studies.bench.runner import ModelRunner
from howold.studies.bench.selection import select
from howold.studies.calibrate import FEWEST_PICTURES


class Benchmark:
    """Creating one checks everything that can be checked before money is spent."""

    def __init__(
        self,
        models: Mapping[str, Model],
        data: DataSet,
        train: DataSet | None,
        config: BenchConfig,
        detector: Callable[[Model], FaceFinder],
    ) -> None:
        self._config, self._detector = config, detector
        self.stopped: StoppedError | None = None
        """Why the run ended early, if it did."""
        self._network = screening_model(*models.values()) if config.fuse else None
        networks = {str(self._network): self._network} | dict(models) if self._network else models
        seen = {name: marks for name, network in networks.items() if (marks := network.training_pictures())}
        selection = select(data, train, config, seen)
        if config.fits and len(selection.fit.samples) < FEWEST_PICTURES:
            raise DataError(
                f"fitting needs {FEWEST_PICTURES} pictures with an exact age, of people who are not scored and that no "
                f"model was trained on, but there are {len(selection.fit.samples)}; give more with --train"
            )
        if config.quality:
            selection = replace(selection, test=with_qualities(selection.test, detector(next(iter(models.values())))))
        self._selection = selection
        self.runners = [
            ModelRunner(name, model, config, selection, partial(detector, model)) for name, model in models.items()
        ]
        names = Counter(v.name(runner.name, runner.first) for runner in self.runners for v in runner.variants)
        if clashes := [name for name, count in names.items() if count > 1 or (config.fuse and name == FUSION)]:
            raise ModelError(f"two rows would be named {clashes[0]}; give that model another name")

    def run(self) -> tuple[Run, list[ModelResults]]:
        """Asks every model. After a stop, what the store holds is kept, unless that is nothing."""
        config, notes = self._config, []
        results: list[ModelResults] = []
        for runner in self.runners if config.batch else ():  # all at once, since each may take a day
            runner.submit_batches()
        for runner in self.runners:
            self._run(runner)
            results += map(runner.results, runner.variants)
            if self.stopped and not _any_answer(results):
                raise self.stopped
            if error := runner.errors.first:
                notes.append(
                    f"{runner.name} raised an error for {runner.errors.count:,} pictures, which count as failed. "
                    f"The first was {type(error).__name__}: {error}"
                )
                warn(notes[-1])
        if not _any_answer(results) and (error := next(filter(None, (r.errors.first for r in self.runners)), None)):
            raise error
        if self.stopped:
            notes.insert(0, f"The run is not finished; it was stopped by {self.stopped}.")
            warn(notes[0])

        fitter = Fitter(self._selection)
        results += self._fitted(fitter)
        run = Run(
            self._selection.test,
            {row.name: row.predictions() for row in results},
            [*notes, *self._selection.notes, *fitter.notes],
            self._selection.target,
            [*config.by, *(QUALITIES if config.quality else ())],
            {"models": [runner.name for runner in self.runners]} | asdict(config),
            list(config.over),
            config.false_accept_rate,
        )
        return run, results

    def _run(self, runner: ModelRunner) -> None:
        if self.stopped:
            runner.run_from_store()
            return
        runner.run()
        if runner.errors.stop:
            self.stopped = StoppedError(f"{runner.name}: {runner.errors.stop}")

    def _fitted(self, fitter: Fitter) -> Iterator[ModelResults]:
        config = self._config
        for runner in self.runners:
            for column in (*[None] * config.calibrate, *config.calibrate_by):
                yield from fitter.calibrated(runner, column)
        if config.fuse and len(self.runners) > 1:
            yield from fitter.fused(self.runners)
        if self._network and (with_backends := [runner for runner in self.runners if runner.backends]):
            yield from fitter.with_features(with_backends, self._network, partial(self._detector, self._network))


def check_backends(models: Mapping[str, Model], config: BenchConfig) -> None:
    """Raises if a paid model lacks a batch API that is needed, or if a key could go to the wrong server."""
    paid, settings = [member for member in backend_models(models.values()) if member.is_paid], config.settings
    for member in paid:
        if config.batch and not Batches.serves(member.backend):
            raise ModelError(f"{member.name} has no batch API")
    opened_here = [member for member in paid if member.settings.api_key_env in (None, settings.api_key_env)]
    endpoints = [endpoint for member in opened_here if (endpoint := getattr(member.backend, "endpoint", None))]
    keyed = {e.url for e in endpoints if e.key_variable and e.key_variable == settings.api_key_env}
    if len(keyed) > 1 or (keyed and len({e.url for e in endpoints}) > 1 and not settings.base_url):
        raise ModelError("with several servers, say by --base-url which one --api-key-env is for")


def _any_answer(results: list[ModelResults]) -> bool:
    return any(outcome.status == "ok" for row in results for outcome in row.outcomes)
