"""All that one picture or video gave, and the one age check of it."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from enum import StrEnum
from itertools import islice
from typing import TYPE_CHECKING, NamedTuple

from howold.ages import FALSE_ACCEPT_RATE, Decision, Ruling
from howold.ages.evidence import check_limit
from howold.pipeline.face import Box, Face
from howold.records import Record, Records

if TYPE_CHECKING:
    from howold.pipeline.rows import Layout


class Skip(StrEnum):
    SMALL = "small"
    SUSPECTED = "suspected"
    OTHER = "other"  # not the main face of a `cropped` picture, or outside the given `boxes`


_MOST_REASONS = 3
_SKIPPED_WORDS = {
    Skip.SMALL: "too small to judge",
    Skip.SUSPECTED: "suspected, but too unclear to judge",
    Skip.OTHER: "not judged, besides the main face or the given boxes",
}


class Skipped(NamedTuple):
    """A face that was not judged."""

    box: Box
    cause: Skip
    time: float | None = None
    """In a video, the second at which it was in that box."""


@dataclass(frozen=True, repr=False)
class Check(Records):
    """One decision for a whole picture or video. It is true only when that decision is `over`."""

    decision: Decision
    """`over` if there is a face, every face is over and nothing was left unseen; `under` if any face is under."""
    reason: str
    faces: "Result"
    rulings: tuple[Ruling, ...]
    """The decision and reason of each of `faces`."""
    over: float
    """The age limit."""
    false_accept_rate: float

    def to_records(self) -> list[Record]:
        """Returns its one row, as `howold check` writes it."""
        from howold.pipeline.rows import CheckLayout

        keys = self.faces.layout.keys if self.faces.layout else self.faces.key is not None
        return list(CheckLayout(self.over, self.false_accept_rate, keys).each_row(self.faces))

    def __bool__(self) -> bool:
        return self.decision == Decision.OVER

    def __repr__(self) -> str:
        return f"Check({self.decision.value!r}, reason={self.reason!r})"


class Result(list[Face], Records):
    """The faces of one picture, largest first, or each `Person` of a video, in order of appearance.

    It also says what was left unjudged, which `check` takes into account.
    """

    def __init__(
        self,
        faces: Iterable[Face] = (),
        *,
        file: str | None = None,
        key: str | int | None = None,
        skipped: Iterable[Skipped] = (),
        unread: str | None = None,
        thorough: bool = False,
        error: str | None = None,
        duration: float | None = None,
    ) -> None:
        super().__init__(faces)
        self.file = file
        """The picture's path, or `ARCHIVE::MEMBER`, if it has one."""
        self.key = key
        """Its key in an archive, a data frame or a `(key, picture)` pair."""
        self.layout: Layout | None = None
        """The columns of its records, if a job chose them."""
        self.skipped = list(skipped)
        """The faces that were not judged: where each is, and why."""
        self.unread = unread
        """What else the file holds that was not read, such as "further frames"."""
        self.thorough = thorough
        """Whether it was searched for small and doubtful faces too, as an age check needs."""
        self.error = error
        """Why the picture could not be read. Only a stream sets this; `estimate` raises instead.

        For a video that could be read only in part, both set it, beside the people of that part.
        """
        self.duration = duration
        """The seconds of video that were read; None for a picture."""

    def to_records(self) -> list[Record]:
        """Returns the rows of `howold estimate`: one for each face, or one for an input with none."""
        from howold.pipeline.rows import RowLayout

        default = RowLayout(video=self.duration is not None, keys=self.key is not None)
        return (self.layout if isinstance(self.layout, RowLayout) else default).rows(self)

    @property
    def skipped_faces(self) -> int:
        """How many faces were found or suspected, but not judged."""
        return len(self.skipped)

    @property
    def small_faces(self) -> int:
        """How many of those are too small to judge."""
        return sum(face.cause == Skip.SMALL for face in self.skipped)

    @property
    def other_faces(self) -> int:
        """How many of those are not the main face of a `cropped` picture, or lie outside the given `boxes`."""
        return sum(face.cause == Skip.OTHER for face in self.skipped)

    @property
    def first_frame_only(self) -> bool:
        """Whether anything is `unread`."""
        return self.unread is not None

    def unseen(self) -> list[str]:
        """Returns what was left unjudged, in words."""
        counts = Counter(face.cause for face in self.skipped)
        words = [f"{count} face{'s' * (count > 1)} {_SKIPPED_WORDS[cause]}" for cause, count in counts.items()]
        return words + [f"only the first frame or picture was read, not {self.unread}"] * self.first_frame_only

    def check(self, over: float, false_accept_rate: float = FALSE_ACCEPT_RATE) -> Check:
        """Decides whether everyone in it is `over` years old or older. Only a `thorough` result can pass."""
        check_limit(over, false_accept_rate)
        rulings = tuple(face.ruling(over, false_accept_rate) for face in self)
        doubts = [self.error] if self.error else [] if self or self.skipped else ["no face was found"]
        doubts += [*self._undetermined(rulings), *self.unseen()]
        if under := sum(ruling.decision == Decision.UNDER for ruling in rulings):
            return Check(
                Decision.UNDER, f"{self._subject(under)} under {over:g}", self, rulings, over, false_accept_rate
            )
        if doubts or not self.thorough:
            reason = "; ".join(doubts) or "a quick scan can miss small faces; estimate with thorough=True"
            return Check(Decision.UNDETERMINED, reason, self, rulings, over, false_accept_rate)
        return Check(
            Decision.OVER, f"{self._subject(len(self))} {over:g} or over", self, rulings, over, false_accept_rate
        )

    def _undetermined(self, rulings: Iterable[Ruling]) -> list[str]:
        """Each reason once, with the numbers of its faces if not all share it."""
        numbers = defaultdict(list)
        for number, (decision, reason) in enumerate(rulings, start=1):
            if decision == Decision.UNDETERMINED:
                numbers[reason].append(str(number))
        sentences = [
            reason if len(some) == len(self) else f"face {', '.join(some)} of {len(self)}: {reason}"
            for reason, some in islice(numbers.items(), _MOST_REASONS)
        ]
        more = sum(map(len, islice(numbers.values(), _MOST_REASONS, None)))
        return sentences + [f"{more} more undetermined"] * bool(more)

    def _subject(self, count: int) -> str:
        if count == len(self):
            return {1: "the face is", 2: "both faces are"}.get(count, f"all {count} faces are")
        return f"{count} of {len(self)} faces {'is' if count == 1 else 'are'}"

    def __repr__(self) -> str:
        details = "".join(f", {name}={value!r}" for name, value in vars(self).items() if value and name != "layout")
        return f"Result({super().__repr__()}{details})"
