"""What each actor does with a part."""

from collections.abc import Iterator, Sequence
from functools import cached_property, partial
from itertools import chain
from typing import Any

from howold.cluster.parts import Part
from howold.cluster.places import Entry, ObjectPlace, Place
from howold.cluster.results import Results
from howold.errors import HowoldError
from howold.parallel import map_in_order
from howold.pipeline import Estimator, Result

_DOWNLOADS_AT_ONCE = 4


class Worker:
    def __init__(self, inputs: Sequence[Place], results: Results, options: dict[str, Any]) -> None:
        self._inputs, self._results, self._options = inputs, results, options

    def __call__(self, batch: dict[str, Any]) -> dict[str, list[Any]]:
        """Takes one part. What a user can put right comes back as a `problem`, which Ray would bury in tracebacks."""
        part = Part(*(batch[field][0] for field in Part._fields))
        try:
            if not (kept := self._results.has(part.name)):
                self._write(part)
            return {"kept": [kept], "failures": [self._results.failures(part.name)], "problem": [""]}
        except (HowoldError, OSError) as error:
            return {"kept": [False], "failures": [0], "problem": [str(error)]}

    @cached_property
    def _estimator(self) -> Estimator:
        return Estimator(**self._options)

    def _write(self, part: Part) -> None:
        place, entries, results = self._inputs[part.place], part.entries(), self._results
        # A node without the shared disk would otherwise report every picture as missing, and that part as finished.
        if not results.is_claimed() or not (place.exists() or all(entry.problem for entry in entries)):
            raise HowoldError(f"a node cannot see {place.path} or {results.place.path}; every node needs both")
        # Ray tries a part again for as long as its worker dies, so from the third try on we look for the cause.
        if results.mark(part.name) and results.mark(f"{part.name}-again"):
            judged = self._judge_warily(place, part)
        else:
            threads = _DOWNLOADS_AT_ONCE if isinstance(place, ObjectPlace) else 1
            judged = map_in_order(partial(self._judge, place), entries, self._estimator.model.concurrency or threads)
        results.write(part.name, chain.from_iterable(map(results.layout.each_row, judged)))
        results.unmark(part.name)

    def _judge_warily(self, place: Place, part: Part) -> Iterator[Result]:
        if self._results.mark(loading := f"{part.name}-model"):
            self._results.unmark(loading)
            raise HowoldError("it dies while it loads the model, perhaps for lack of memory")
        self._estimator  # noqa: B018 (loaded now, so that no file gets the blame)
        self._results.unmark(loading)
        for number, entry in enumerate(part.entries()):
            if self._results.mark(in_hand := f"{part.name}-{number}"):
                yield Result(file=entry.file, error="the worker died on this file, perhaps for lack of memory")
            else:
                yield self._judge(place, entry)
                self._results.unmark(in_hand)

    def _judge(self, place: Place, entry: Entry) -> Result:
        if entry.problem:
            return Result(file=entry.file, error=entry.problem)
        try:
            with place.on_disk(entry.file) as path:
                result = self._estimator.attempt(path)
        except OSError as error:
            return Result(file=entry.file, error=error.strerror or str(error))
        result.file = entry.file
        return result
