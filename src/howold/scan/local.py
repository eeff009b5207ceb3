"""A scan on this machine: every input in order, on all cores."""

import os
import re
from collections.abc import Callable, Generator, Iterator, Mapping
from contextlib import ExitStack, closing
from dataclasses import asdict
from functools import partial
from itertools import chain, islice
from pathlib import Path
from threading import Event
from typing import TYPE_CHECKING, Any, TypeVar, cast

from howold.errors import DataError, PictureError
from howold.files import is_stream
from howold.media.file_lists import FileList
from howold.media.folders import holds_video, is_folder, path_of
from howold.media.inputs import Input, Inputs, is_collection, list_inputs, read_inputs
from howold.media.members import Member
from howold.media.skips import SkipReport
from howold.pipeline import Estimator, Result
from howold.pipeline.rows import CheckLayout, Layout, Row, has_failed
from howold.progress import note, track
from howold.scan.drawings import Drawings
from howold.scan.output import open_output, read_output
from howold.scan.results import Summary
from howold.scan.tables import formats_of

if TYPE_CHECKING:
    from howold.scan.journal import Journal

Outcome = TypeVar("Outcome")


class LocalScan:
    """Call either `collect` or `write`, once. `options` are those of `Estimator`."""

    def __init__(
        self, sources: Inputs, layout: Layout, draw: Path | None, workers: int | None, options: dict[str, Any]
    ) -> None:
        self._sources, self._layout, self._workers, self._options = sources, layout, workers, options
        self._estimator = Estimator(**options)
        self._draw, self._drawings = draw, draw and Drawings(draw, self._named_paths())
        self._output: Path | None = None
        self._skipped, self._stop = SkipReport(), Event()
        self._inputs: Iterator[Input] = read_inputs(sources, self._on_skip, self._reason_to_skip)
        self._total: int | None = None

    def collect(self, locations: dict[str, Any]) -> Result | list[Result]:
        """Returns one `Result` for a single picture or video, and otherwise a list.

        `locations` has any `boxes` and `landmarks` that were given.
        """
        if not is_collection(self._sources) and not is_folder(cast(Any, self._sources)):
            (first,) = self._peek(1)
            if not isinstance(first.source, Member) or first.source is self._sources:
                return self._estimate_one(first, locations)
        if locations:
            raise DataError("boxes and landmarks belong to one picture, so they cannot go with several")
        self._survey()
        results = [result for result, _ in self._run(self._judge)]
        has_keys, has_video = any(r.key is not None for r in results), any(r.duration is not None for r in results)
        layout = self._layout.with_inputs(video=has_video, keys=has_keys)
        for result in results:
            result.layout = layout
        return results

    def write(self, output: Path | None, format: str) -> Summary:
        """Writes the rows as they come, to `output` or to standard output."""
        self._output = output
        self._survey()
        formats, is_file = formats_of(self._layout, self._estimator.level), output and not is_stream(output)
        summary = Summary(str(output or "-"), passed=0 if isinstance(self._layout, CheckLayout) else None)
        with ExitStack() as stack:
            journal = self._open_journal(output, stack) if output and is_file else None
            write = stack.enter_context(open_output(output, format, formats, journal))
            for rows, is_drawn in stack.enter_context(closing(self._run(partial(self._rows, journal)))):
                write(rows)
                summary.inputs += 1
                summary.failed += any(map(has_failed, rows))
                summary.not_drawn += not is_drawn
                if summary.passed is not None:
                    summary.passed += rows[0]["decision"] == "over"
        if journal and journal.reused:
            note(f"Resumed: {journal.reused:,} of {summary.inputs:,} inputs were finished by an earlier run.")
        if output and is_file and format != "table":
            summary.read_rows = partial(read_output, output.absolute(), formats[format])
        return summary

    def close(self) -> None:
        """Lets go of the inputs and the model at once, and so of any open archive and of the model's reply store."""
        del self._inputs, self._estimator

    def _estimate_one(self, item: Input, locations: dict[str, Any]) -> Result:
        if item.error:
            raise PictureError(item.error)
        result = self._estimator.estimate(item.source, **locations)
        result.file, result.key = item.file, item.key
        result.layout = self._layout.with_inputs(video=result.duration is not None, keys=item.key is not None)
        self._save_drawing(item, result)
        return result

    def _run(self, job: Callable[[Input, Callable[[], Result]], Outcome]) -> Generator[Outcome, None, None]:
        outcomes = self._estimator.map_inputs(job, self._inputs, self._workers, self._stop, alone=self._total == 1)
        with closing(outcomes), closing(track(outcomes, self._total)) as tracked:
            yield from tracked
        self._skipped.report()

    def _judge(self, item: Input, estimate: Callable[[], Result]) -> tuple[Result, bool]:
        result = estimate()
        return result, self._save_drawing(item, result)

    def _rows(self, journal: "Journal | None", item: Input, estimate: Callable[[], Result]) -> tuple[list[Row], bool]:
        digest = journal.digest(item) if journal else None
        if journal and (rows := journal.find(digest)):
            return rows, True
        result, is_drawn = self._judge(item, estimate)
        rows = list(self._layout.each_row(result))
        if journal and is_drawn and not self._stop.is_set():
            journal.add(digest, rows)
        return rows, is_drawn

    def _save_drawing(self, item: Input, result: Result) -> bool:
        if not self._drawings:
            return True
        shown = self._layout.check(result) if isinstance(self._layout, CheckLayout) else result
        return self._drawings.save(item, result, shown, self._stop)

    def _survey(self) -> None:
        """Finds the columns, since a header cannot wait, and the total. It opens no archive and drains no iterator."""
        if not self._can_list_again():
            first = self._peek(1)
            may_have_video = any(item.path or holds_video(item.source) for item in first)
            self._layout = self._layout.with_inputs(video=may_have_video, keys=True)
            return
        video = keys = is_unknown = False
        total = 0
        for total, item in enumerate(list_inputs(self._sources, exclude=self._reason_to_skip), start=1):
            if item.is_stream() and total == 1 and item.key is None:
                is_unknown, (item,) = True, self._peek(1)
            elif item.is_archive() or item.is_stream():
                keys = is_unknown = True
            keys = keys or item.key is not None
            video = video or holds_video(item.source)
        self._layout, self._total = self._layout.with_inputs(video=video, keys=keys), None if is_unknown else total

    def _peek(self, count: int) -> list[Input]:
        first = list(islice(self._inputs, count))
        self._inputs = chain(first, self._inputs)
        return first

    def _can_list_again(self) -> bool:
        """A data set of PyTorch or Hugging Face could be listed again, but would decode every picture to do so."""
        sources = self._sources
        is_plain = isinstance(sources, list | tuple | set | Mapping | FileList) or hasattr(sources, "iloc")
        return is_plain or not is_collection(sources)

    def _named_paths(self) -> Iterator[str]:
        named: Any = self._sources if isinstance(self._sources, list | tuple | set | FileList) else [self._sources]
        return filter(None, (path_of(source) for source in named if not isinstance(source, Member)))

    def _on_skip(self, path: str, reason: str) -> None:
        if not (self._output and f"._{self._output.name}.resume" in path):  # the journal is no file of the user's
            self._skipped.add(path, reason)

    def _reason_to_skip(self, path: str) -> str | None:
        if self._drawings and self._drawings.holds(path):
            return "in the --draw folder"
        if (output := self._output) and path.endswith(output.suffix):
            name = re.sub(r"\.partial(-\d+)?(?=\.[^.]*$)", "", os.path.realpath(path))
            return "this job's output" if name == os.path.realpath(output) else None
        return None

    def _open_journal(self, output: Path, stack: ExitStack) -> "Journal":
        from howold.models.calls.jobs import backend_models
        from howold.pipeline.identity import describe_options
        from howold.scan.journal import Journal

        job = describe_options(self._options) | asdict(self._layout) | {"draw": self._draw and str(self._draw)}
        # A backend's name can stay the same while its server or weights change.
        job["backends"] = [model.backend.identity for model in backend_models([self._estimator.model])]
        journal = Journal(output, job, self._named_paths())
        stack.push(lambda error, *_: journal.close(finished=error is None))
        return journal
