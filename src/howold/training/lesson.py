"""What a recipe is given: faces to learn from, faces to choose by, and the two ways of fitting."""

from collections.abc import Callable, Iterable, Sequence
from copy import deepcopy
from dataclasses import asdict, dataclass, field, replace
from itertools import count
from pathlib import Path
from typing import Any, TypeVar

import torch
from torch import Tensor, nn

from howold.models.backend import digest
from howold.training import loop
from howold.training.bank import Bank
from howold.training.data.augment import augment
from howold.training.data.splits import Rows, folds
from howold.training.parts.heads import Head
from howold.training.parts.necks import Mlp, Neck, Standardised
from howold.training.parts.records import Labels, Seen
from howold.training.parts.solvers import Solver
from howold.training.plan import Plan

Made = TypeVar("Made", bound=Head)

MOST_SOLVED = 3000  # kernel methods grow with the square of this
_FEWEST_TO_LEARN, _FEWEST_TO_CHOOSE = 30, 10
_HEAD = loop.Schedule(epochs=20, batch_size=64, rate=2e-3)
# Neither stops early: the held-out error often falls only once the rate has.
_TUNING = loop.Schedule(epochs=6, batch_size=16, rate=1e-4)
_TUNING_BUNDLED = replace(_TUNING, rate=2e-5)  # its weights are small, with batch normalisation folded in
_FROM_SCRATCH = loop.Schedule(epochs=30, batch_size=32, rate=1e-3)
_NEW_HEAD_RATE = 1e-3
_FEWEST_STEPS = 16  # in an epoch of a head, or a small set would leave it half trained


@dataclass
class Student:
    """What one recipe's fits share. The first gradient fit tunes the backbone, unless features were read before."""

    bank: Bank
    plan: Plan
    target: str
    name: str
    may_tune: bool
    checkpoints: list[Path]
    history: str = ""
    """A digest of the starting weights and of every fit so far."""
    numbers: "count[int]" = field(default_factory=count)

    def seen(self, rows: Tensor) -> Seen:
        self.may_tune = False
        return self.bank.seen(rows)

    def tuned_bank(self) -> Bank:
        """A copy to change, since other recipes and folds start from the original."""
        backbone = deepcopy(self.bank.backbone).to(memory_format=torch.channels_last)
        backbone.weights, self.may_tune = None, False
        self.bank = Bank(self.bank.faces, backbone, self.bank.cache, self.bank.reporter)
        return self.bank


@dataclass(frozen=True)
class Lesson:
    student: Student
    seen: Callable[[Tensor], Seen]
    labels: Labels
    """Of every face in the bank; the other fields are rows of it."""
    people: Rows
    """The same number for the faces of one person."""
    train: Tensor
    val: Tensor
    auxiliary: Tensor
    """Faces that are there for their gender and race."""
    stages: Sequence[Tensor] = ()
    """Sets to learn from first."""

    def neck(self, depth: int = 1) -> Neck:
        """A small MLP on fixed features; a backbone that is being tuned needs none."""
        if self.student.may_tune:
            plain = Neck(self.student.bank.backbone.width)
            return plain if depth == 1 else Mlp(plain, depth)
        return Mlp(self.standardised(), depth)

    def standardised(self) -> Standardised:
        return Standardised(self.seen(self.sample()).features)

    def sample(self) -> Tensor:
        """As many of the training rows as a solver takes."""
        return self.train[torch.randperm(len(self.train), generator=torch.Generator().manual_seed(0))[:MOST_SOLVED]]

    def learn(self, head: Made, rate: float = 1) -> Made:
        """Trains it by gradients. `rate` multiplies its learning rate, for one that starts well."""
        student, tunes = self.student, self.student.may_tune
        schedule = (_TUNING if student.bank.backbone.weights else _FROM_SCRATCH) if tunes else _HEAD
        judges = [self.val]
        if schedule is _TUNING:
            judges = [self.val[part] for part in folds(self.people[self.val.numpy()], loop.MOST_SHARES, 0)]
            schedule = _TUNING_BUNDLED if student.bank.backbone.age_layer else _TUNING
            rate *= _NEW_HEAD_RATE / schedule.rate
        if (
            tunes or student.bank.backbone.weights or student.bank.backbone.name == "none"
        ):  # not a tuned one's later fits
            schedule = schedule.as_asked(student.plan)
        bank = student.tuned_bank() if tunes else student.bank
        head.to(bank.device)

        def look(rows: Tensor) -> Seen:
            if not tunes:
                return self.seen(rows)
            pixels = augment(bank.pixels(rows), warp=not head.reads_landmarks) if head.training else bank.pixels(rows)
            with loop.half_precision(bank.device):
                return bank.backbone(pixels)

        def share_of_error(rows: Tensor) -> float:
            parts = rows.split(16 if tunes else 512)
            return sum(
                len(r) * float(head.error(s := look(r), self.labels.rows(r).to(s.features))) for r in parts
            ) / len(self.val)

        for rows in (*self.stages, self.train):

            def loss(batch: Tensor, progress: float, rows: Tensor = rows) -> Tensor:
                return head.loss(seen := look(rows[batch]), self.labels.rows(rows[batch]).to(seen.features), progress)

            number = next(student.numbers)
            steps = None if tunes else max(len(rows) // schedule.batch_size, _FEWEST_STEPS)
            loop.fit(
                nn.ModuleList([head, bank.backbone] if tunes else [head]),
                loss,
                lambda: list(map(share_of_error, judges)),
                self._weights(rows),
                replace(schedule, steps=steps, seed=1000 * student.plan.seed + number),
                bank.reporter,
                student.name + (f", fit {number + 1}" if number else ""),
                rates={head: rate},
                checkpoint=self._checkpoint(rows, number) if tunes else None,
            )
        return head

    def solve(self, solver: Solver, values: Tensor | None = None) -> nn.Sequential:
        """The map from what is seen to `values` (a row for each face; by default its age) that is best on val."""
        neck, rows = self.standardised(), self.sample()
        values = self.labels.age[:, None] if values is None else values
        features, held_out = (neck(self.seen(part)).cpu() for part in (rows, self.val))
        with torch.no_grad():
            best = min(
                solver(features, values[rows]), key=lambda fit: float((fit(held_out) - values[self.val]).abs().mean())
            )
        return nn.Sequential(neck, best).to(self.student.bank.device)

    def guesses(self, predictor: nn.Module, rows: Tensor) -> Iterable[Any]:
        predictor.eval().to(self.student.bank.device)
        with torch.no_grad():
            return [predictor(self.seen(part)) for part in rows.split(512)]

    def ages(self, predictor: nn.Module, rows: Tensor) -> Tensor:
        return torch.cat([guess.age for guess in self.guesses(predictor, rows)]).cpu()

    def val_error(self, predictor: nn.Module) -> float:
        return float((self.ages(predictor, self.val) - self.labels.age[self.val]).abs().mean())

    def best(self, predictors: Iterable[nn.Module]) -> nn.Module:
        return min(predictors, key=self.val_error)

    def nearest(self, distance: Tensor) -> "Lesson":
        """The faces at distance 0 and, where those are too few, the nearest others."""

        def chosen(rows: Tensor, fewest: int) -> Tensor:
            away = distance[rows].nan_to_num(torch.inf)
            return rows[away.argsort(stable=True)[: max(int((away == 0).sum()), fewest)]]

        return replace(
            self, train=chosen(self.train, _FEWEST_TO_LEARN), val=chosen(self.val, _FEWEST_TO_CHOOSE), stages=()
        )

    def aged(self, first: float, last: float) -> "Lesson":
        return self.nearest((first - self.labels.age).clamp(min=0) + (self.labels.age - last).clamp(min=0))

    def knowing(self, attribute: str) -> "Lesson":
        """The faces that have that label, with a tenth of them to choose by."""
        rows = torch.cat([self.train, self.auxiliary])
        rows = rows[~getattr(self.labels, attribute)[rows].isnan()]
        held = torch.arange(len(rows)) % 10 == 0
        return replace(self, train=rows[~held], val=rows[held], stages=())

    def classes(self, attribute: str) -> int:
        return int(getattr(self.labels, attribute).nan_to_num(0).max()) + 1

    def through(self, embedder: nn.Module) -> "Lesson":
        """The same faces, with the features that `embedder` makes of the backbone's."""
        self.student.may_tune = False
        return replace(self, seen=self.student.bank.through(embedder.eval().to(self.student.bank.device)))

    def _weights(self, rows: Tensor) -> Tensor:
        """With `balance`, a face is drawn by the inverse root of how many share its five years."""
        if not self.student.plan.balance:
            return torch.ones(len(rows))
        bands = (self.labels.age[rows].nan_to_num(0).clamp(min=0) // 5).long()
        return bands.bincount()[bands] ** -0.5

    def _checkpoint(self, rows: Tensor, number: int) -> Path:
        student, used = self.student, torch.cat([rows, self.val])
        faces = [student.bank.faces[row].key for row in used.tolist()]
        student.history = digest(
            [
                student.history,
                student.name,
                asdict(student.plan),
                number,
                faces,
                [c[used].tolist() for c in self.labels[:5]],
            ]
        )
        student.checkpoints.append(student.bank.cache.folder / f"checkpoint-{student.history[:16]}.pt")
        return student.checkpoints[-1]
