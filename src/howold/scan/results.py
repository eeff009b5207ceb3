"""What `estimate` and `check` return for many inputs."""

from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

from howold.errors import HowoldError
from howold.pipeline import Check, Result
from howold.records import Record, Records


class Results(list[Result], Records):
    """A `Result` for each picture or video, in the order of the inputs. One that was not read has its `error`."""

    def to_records(self) -> list[Record]:
        """Returns the rows of `howold estimate`."""
        return [record for result in self for record in result.to_records()]

    def _caption(self) -> str:
        errors = sum(result.error is not None for result in self)
        return f"{len(self):,} inputs, {sum(map(len, self)):,} faces, {errors:,} errors"

    def __repr__(self) -> str:
        return f"Results({self._caption()})"


class Checks(list[Check], Records):
    """A `Check` for each picture or video, in order. It is true only if there is at least one, and all are `over`."""

    def __bool__(self) -> bool:
        return len(self) > 0 and all(self)

    def to_records(self) -> list[Record]:
        """Returns the rows of `howold check`."""
        return [record for check in self for record in check.to_records()]

    def _caption(self) -> str:
        counts = Counter(check.decision for check in self)
        return ", ".join([f"{len(self):,} inputs", *(f"{count:,} {decision}" for decision, count in counts.items())])

    def __repr__(self) -> str:
        return f"Checks({self._caption()})"


@dataclass
class Summary(Records):
    """The counts of a job whose rows went to `output` instead of staying in memory.

    From `check` it is true only if there was an input and all passed. From `estimate` it is true if nothing failed.

    Attributes:
        output: The file or folder that has the rows, or "-" for standard output.
        inputs: The number of pictures and videos.
        failed: How many of them could not be read or judged.
        passed: From `check`, how many are `over`.
        not_drawn: How many labelled copies could not be saved.
    """

    output: str
    inputs: int = 0
    failed: int = 0
    passed: int | None = None
    not_drawn: int = 0
    read_rows: Callable[[], Iterable[Record]] | None = field(default=None, repr=False, compare=False)

    def __bool__(self) -> bool:
        return not (self.failed or self.not_drawn) if self.passed is None else 0 < self.passed == self.inputs

    def to_records(self) -> list[Record]:
        """Returns the rows, read back from `output`.

        Raises:
            HowoldError: if they went to a stream, or were written as a table for people.
        """
        if self.read_rows is None:
            raise HowoldError(f"the rows cannot be read back from {self.output}; write a CSV, JSON or Parquet file")
        return list(self.read_rows())

    def _repr_html_(self) -> str:
        from html import escape

        return f"<p>{escape(repr(self))}</p>"  # the rows may not fit in memory
