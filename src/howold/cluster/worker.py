"""What each actor does with a part."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property, partial
from itertools import chain
from typing import Any

from howold.cluster.parts import Part
from howold.cluster.results import PartFolder
from howold.cluster.storage import Location, ObjectLocation
from howold.errors import HowoldError
from howold.media.inputs import Input
from howold.parallel import map_in_order
from howold.pipeline import Estimator, Result

_DOWNLOADS_AT_ONCE = 4


class Worker:
    def __init__(self, inputs: Sequence[Location], results: PartFolder, options: dict[str, Any]) -> None:
        self._inputs, self._results, self._options = inputs, results, options

    def __call__(self, batch: dict[str, Any]) -> dict[str, list[Any]]:
        """Takes one part. What a user can put right comes back as a `problem`, which Ray would bury in tracebacks."""
        part = Part(*(batch[field][0] for field in Part._fields))
        try:
            if not (kept := self._results.has(part.name)):
                self._write(part)
            return _batch(kept=kept, problem="", **self._results.counts(part.name))
        except (HowoldError, OSError) as error:
            return _batch(kept=False, problem=str(error), inputs=0, failures=0, passed=0)

    @cached_property
    def _estimator(self) -> Estimator:
        return Estimator(**self._options)

    def _write(self, part: Part) -> None:
        location, entries, results = self._inputs[part.location], part.entries(), self._results
        # A node without the shared disk would otherwise report every picture as missing, and that part as finished.
        if not results.is_claimed() or not (location.exists() or all(entry.problem for entry in entries)):
            raise HowoldError(f"a node cannot see {location.path} or {results.location.path}; every node needs both")
        items = chain.from_iterable(map(location.inputs, entries))
        # Ray tries a part again for as long as its worker dies, so from the third try on we look for the cause.
        if results.mark(part.name) and results.mark(f"{part.name}-again"):
            judged = self._judge_one_by_one(location, part, items)
        else:
            threads = _DOWNLOADS_AT_ONCE if isinstance(location, ObjectLocation) else 1
            threads = self._estimator.model.concurrency or threads
            judged = map_in_order(partial(self._judge, location), items, threads, bytes_held=Input.bytes_held)
        results.write(part.name, chain.from_iterable(map(results.layout.each_row, judged)))
        results.unmark(part.name)

    def _judge_one_by_one(self, location: Location, part: Part, items: Iterator[Input]) -> Iterator[Result]:
        """Marks each input while it is in hand, so that the one that kills the worker is known at the next try."""
        if self._results.mark(loading := f"{part.name}-model"):
            self._results.unmark(loading)
            raise HowoldError("it dies while it loads the model, perhaps for lack of memory")
        self._estimator  # noqa: B018 (loaded now, so that no file gets the blame)
        self._results.unmark(loading)
        for number, item in enumerate(items):
            if self._results.mark(in_hand := f"{part.name}-{number}"):
                error = "the worker died on this file, perhaps for lack of memory"
                yield Result(file=item.file, key=item.key, error=error)
            else:
                yield self._judge(location, item)
                self._results.unmark(in_hand)

    def _judge(self, location: Location, item: Input) -> Result:
        if item.error or item.source is not None:
            return self._estimator.attempt(item)
        try:
            with location.on_disk(str(item.file)) as path:
                return self._estimator.attempt(replace(item, source=path))
        except OSError as error:
            return Result(file=item.file, error=error.strerror or str(error))


def _batch(**values: Any) -> dict[str, list[Any]]:
    return {name: [value] for name, value in values.items()}
