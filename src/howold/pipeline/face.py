"""The records that users get back."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from howold.ages import FALSE_ACCEPT_RATE, LEVEL, Answer, Decision, Ruling, Status
from howold.records import Record, Records

_MOST_DOUBT_IN_STRETCH = 0.05  # the youngest of many stretches is young by chance too, so it gets some room


class Box(NamedTuple):
    """In whole pixels of the upright picture, from its top left corner."""

    x: int
    y: int
    width: int
    height: int

    @classmethod
    def around(cls, *edges: float) -> "Box":
        left, top, right, bottom = map(round, edges)
        return cls(left, top, right - left, bottom - top)


@dataclass(frozen=True, repr=False)
class Face(Records):
    """The bundled model gives every value. What another model does not give, or fails to, is None."""

    box: Box
    score: float | None
    """The detector's confidence, 0 to 1; None if it gives none, or if the face was given or assumed."""
    answer: Answer
    level: float = LEVEL
    quality_issue: str | None = None
    """What keeps it from an age check, such as "too much of the face is covered". Its age is a guess from the rest."""

    @property
    def status(self) -> Status:
        """`ok`, or the way in which the model failed."""
        return self.answer.status

    @property
    def age(self) -> float | None:
        """How old the person is, in years."""
        return self.answer.real.age

    @property
    def interval(self) -> tuple[float, float] | None:
        """The ages between which the real age lies, with probability `level`."""
        return self.interval_at(self.level)

    @property
    def distribution(self) -> NDArray[np.float64] | None:
        """The probability of each real age from 0 to 100."""
        return self.answer.real.probabilities

    @property
    def apparent_age(self) -> float | None:
        """How old the person looks: the mean of a crowd's guesses."""
        return self.answer.apparent.age

    @property
    def apparent_interval(self) -> tuple[float, float] | None:
        return self.apparent_interval_at(self.level)

    @property
    def apparent_distribution(self) -> NDArray[np.float64] | None:
        return self.answer.apparent.probabilities

    def interval_at(self, level: float) -> tuple[float, float] | None:
        return self.answer.real.interval(level)

    def apparent_interval_at(self, level: float) -> tuple[float, float] | None:
        return self.answer.apparent.interval(level)

    def probability_over(self, age: float) -> float | None:
        """Returns the probability that the person is `age` or older."""
        return self.answer.real.probability_over(age)

    def decide(self, age: float, false_accept_rate: float = FALSE_ACCEPT_RATE) -> Decision:
        """Decides whether this one face is over or under `age`. To pass a whole picture, use `howold.check`.

        Of people in the five years on the other side of `age`, at most `false_accept_rate` get that decision.
        """
        return self.ruling(age, false_accept_rate).decision

    def ruling(self, age: float, false_accept_rate: float = FALSE_ACCEPT_RATE) -> Ruling:
        """Returns the decision, with its reason."""
        ruling = self.answer.ruling(age, false_accept_rate)
        return Ruling(Decision.UNDETERMINED, self.quality_issue) if self.quality_issue else ruling

    def to_records(self) -> list[Record]:
        """Returns one record, with those columns of `howold estimate` that are about the face itself."""
        from howold.pipeline.result import Result

        (row,) = Result([self], duration=0 if isinstance(self, Person) else None).to_records()
        return [{name: row[name] for name in row if name not in ("file", "face", "skipped_faces", "first_frame_only")}]

    def __repr__(self) -> str:
        parts = [
            self.status != Status.OK and f"status={self.status.value!r}",
            self.age is not None and f"age={self.age:.1f}",
            self.interval and "interval=({:.1f}, {:.1f})".format(*self.interval),
            self.apparent_age is not None and f"apparent_age={self.apparent_age:.1f}",
        ]
        ages = ", ".join(part for part in parts if part)
        return f"{type(self).__name__}({ages}, {self._whereabouts()})"

    def _whereabouts(self) -> str:
        return f"box={tuple(self.box)}, score={self.score and round(self.score, 2)}"


class Sighting(NamedTuple):
    time: float
    box: Box
    score: float


@dataclass(frozen=True, repr=False, kw_only=True)
class Person(Face):
    """A face followed through one shot of a video. Box and score are its best frame's; times are in seconds."""

    path: NDArray[np.float64] = field(compare=False)
    """The sightings, packed: rows of time, left, top, right, bottom and score."""
    stretches: tuple[Answer, ...] = field(default=(), compare=False)
    """What the youngest-looking stretches of frames read as on their own, so that the rest cannot outweigh them."""

    @property
    def first_seen(self) -> float:
        return float(self.path[0, 0])

    @property
    def last_seen(self) -> float:
        return float(self.path[-1, 0])

    @property
    def sightings(self) -> list[Sighting]:
        """One for each sampled frame that showed the face."""
        return [Sighting(time, Box.around(*edges), score) for time, *edges, score in self.path.tolist()]

    def ruling(self, age: float, false_accept_rate: float = FALSE_ACCEPT_RATE) -> Ruling:
        ruling = super().ruling(age, false_accept_rate)
        doubt = max((1 - (one.real.probability_over(age) or 0) for one in self.stretches), default=0)
        if ruling.decision == Decision.OVER and doubt > max(false_accept_rate, _MOST_DOUBT_IN_STRETCH):
            return Ruling(Decision.UNDETERMINED, f"some frames could be of someone under {age:g}")
        return ruling

    def box_at(self, time: float) -> Box:
        """Returns the box at that second, interpolated between sightings."""
        after = int(self.path[:, 0].searchsorted(time))
        times, *edges, _ = self.path[max(after - 1, 0) : after + 1].T
        return Box.around(*(float(np.interp(time, times, edge)) for edge in edges))

    def _whereabouts(self) -> str:
        return f"first_seen={self.first_seen:.2f}, last_seen={self.last_seen:.2f}"
