"""A benchmark from start to end: choose the pictures, ask each model, adjust, and keep the run."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import asdict, replace
from functools import cache
from pathlib import Path

from howold.ages.calibration import FEWEST_ANSWERS
from howold.ages.evidence import check_limit
from howold.datasets import DataSet
from howold.errors import DataError, ModelError, StoppedError
from howold.models import DEFAULT, Model
from howold.models.backend_model import BackendModel
from howold.models.calls.batches import Batches
from howold.models.calls.ledger import Ledger
from howold.models.onnx_model import bundled_model
from howold.models.registry import open_model
from howold.parallel import map_in_order
from howold.scoring.age_checks import check_real_ages
from howold.scoring.folder import check_folder, save_run
from howold.scoring.groups import check_groupings
from howold.scoring.pairing import choose_target
from howold.scoring.run import STORE_FILE, Run
from howold.studies.bench.adjusting import Adjuster, Answered
from howold.studies.bench.contestant import Bill, Contestant
from howold.studies.bench.entries import Entry, Outcome, predictions_csv
from howold.studies.bench.plan import Plan
from howold.studies.bench.selection import Selection, select
from howold.studies.bench.showing import QUALITIES, qualities

Tell = Callable[[str], object]
Watch = Callable[[Iterator[Outcome], int], Iterable[Outcome]]
"""Passes that many outcomes on, as a progress bar does."""


class Bench:
    """Making one checks all that can be checked before any money is spent. With `dry`, it writes nothing."""

    def __init__(
        self, data: DataSet, plan: Plan, folder: Path, train: DataSet | None = None, *, dry: bool = False
    ) -> None:
        self._plan, self._folder, self._target = plan, folder, choose_target(data, plan.target)
        self.stopped: StoppedError | None = None
        """Why the asking ended early, if it did."""
        check_folder(folder, data, "bench")
        check_groupings(data, [*plan.by, *plan.calibrate_by])
        check_groupings(train or data, plan.calibrate_by)
        for limit in plan.over:
            check_limit(limit, plan.false_accept_rate)
            check_real_ages(data)

        if not dry:
            folder.mkdir(parents=True, exist_ok=True)
        self._ledger = Ledger(
            None if dry and not (folder / STORE_FILE).exists() else folder / STORE_FILE, plan.settings.max_cost
        )
        models = self._open_models(check=not dry)
        self._selection = self._select(data, train, models)
        self._contestants = [Contestant(name, m, plan, self._selection, self._target) for name, m in models.items()]

    def bills(self) -> list[Bill]:
        return [contestant.bill(batched=self._plan.batch) for contestant in self._contestants]

    def run(self, tell: Tell = lambda text: None, watch: Watch = lambda outcomes, count: outcomes) -> Run:
        """Writes the run to its folder. After a stop, what the store holds is scored, if there is anything."""
        entries: list[Entry] = []
        firsts: dict[Contestant, Answered] = {}
        batches = {
            c: Batches(c.asked.caller, tell) for c in self._contestants if c.asked and Batches.serves(c.asked.backend)
        }
        if self._plan.batch:
            for contestant, queue in batches.items():  # all at once, since each may take a day
                queue.submit(contestant.questions())
        for contestant in self._contestants:
            tell(f"Asking {contestant.name} {len(contestant.jobs):,} times.")
            outcomes = self._ask(contestant, batches.get(contestant), watch, tell)
            scored = len(outcomes) - len(self._selection.fit.samples)
            entries += (own := contestant.entries(outcomes[:scored]))
            firsts[contestant] = Answered(own[0], outcomes[scored:])
            if self.stopped and not any(o.status == "ok" for entry in entries for o in entry.outcomes):
                raise self.stopped

        adjuster = Adjuster(self._selection, self._target)
        entries += self._adjusted(adjuster, firsts)
        stop = [f"The run is not finished; it was stopped by {self.stopped}."] if self.stopped else []
        run = Run(
            self._selection.test,
            {entry.name: entry.predictions() for entry in entries},
            [*stop, *self._selection.notes, *adjuster.notes],
            self._target,
            [*self._plan.by, *(QUALITIES if self._plan.quality else ())],
            asdict(self._plan),
            list(self._plan.over),
            self._plan.false_accept_rate,
        )
        save_run(run, predictions_csv(entries, run.dataset), self._folder, "bench")
        return run

    def close(self) -> None:
        self._ledger.store.close()

    def _open_models(self, *, check: bool) -> dict[str, Model]:
        models = {name: open_model(name, self._plan.settings_for(name), self._ledger) for name in self._plan.models}
        paid = [m for model in models.values() for m in model.walk() if isinstance(m, BackendModel) and m.is_paid]
        for model in paid:
            if len(paid) > 1 and model.backend.price:  # one model's price must not hide what the others cost
                model.caller.price = model.backend.price
            if self._plan.batch and not Batches.serves(model.backend):
                raise ModelError(f"{model.name} has no batch API")
        endpoints = [endpoint for model in paid if (endpoint := getattr(model.backend, "endpoint", None))]
        keyed = sorted(
            {e.url for e in endpoints if e.key_variable and e.key_variable == self._plan.settings.api_key_env}
        )
        if len(keyed) > 1 or (keyed and len({e.url for e in endpoints}) > 1 and not self._plan.settings.base_url):
            raise ModelError("with several servers, say by --base-url which one --api-key-env is for")
        for opened in models.values() if check else ():
            opened.check()
        return models

    def _select(self, data: DataSet, train: DataSet | None, models: dict[str, Model]) -> Selection:
        networks = dict(models)
        if self._plan.fuse:
            networks.setdefault(DEFAULT, bundled_model())
        seen = {name: marks for name, network in networks.items() if (marks := network.training_pictures())}
        selection = select(data, train, self._plan, self._target, seen)
        if self._plan.fits and len(selection.fit.samples) < FEWEST_ANSWERS:
            raise DataError(
                f"fitting needs {FEWEST_ANSWERS} pictures with an exact age, of people who are not scored and that no "
                f"model was trained on, but there are {len(selection.fit.samples)}; give more with --train"
            )
        if not self._plan.quality:
            return selection
        test = selection.test
        measured = zip(test.samples, map_in_order(qualities, map(test.source, test.samples)), strict=True)
        samples = [replace(s, groups=s.groups | dict.fromkeys(QUALITIES, "") | found) for s, found in measured]
        return replace(selection, test=replace(test, samples=samples))

    def _ask(self, contestant: Contestant, batches: Batches | None, watch: Watch, tell: Tell) -> list[Outcome]:
        count, on_stop = len(contestant.jobs), cache(lambda: tell("Stopping, once the calls under way are stored."))
        try:
            if self.stopped is None:
                if batches:
                    batches.collect()  # even without --batch: those of an earlier start are paid for
                if not (batches and self._plan.batch):
                    return list(watch(contestant.outcomes(on_stop=on_stop), count))
                batches.finish(contestant.questions)
                return list(contestant.outcomes(excuse=batches.fault))
        except StoppedError as error:
            self.stopped = StoppedError(f"{contestant.name}: {error}")
        finally:
            if contestant.asked:
                contestant.asked.backend.release()
        return list(contestant.outcomes(excuse=lambda question: "the run was stopped"))

    def _adjusted(self, adjuster: Adjuster, firsts: dict[Contestant, Answered]) -> Iterator[Entry]:
        for model in firsts.values():
            for column in (*[None] * self._plan.calibrate, *self._plan.calibrate_by):
                yield from adjuster.calibrated(model, column)
        if self._plan.fuse and len(firsts) > 1:
            yield from adjuster.fused(list(firsts.values()))
        if self._plan.fuse and (asked := [model for contestant, model in firsts.items() if contestant.asked]):
            yield from adjuster.with_features(asked, bundled_model())
