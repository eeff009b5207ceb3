"""From data sets to a fitted, calibrated system: what training one model and comparing many have in common."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from torch import Tensor, nn

from howold.ages import Distribution, Estimate, Evidence, HeldOut, Point
from howold.ages.calibration import FEWEST_ANSWERS, Calibration
from howold.datasets import DataSet
from howold.errors import DataError
from howold.models.hardware import best_device
from howold.models.onnx_model import bundled_model
from howold.parallel import map_in_order
from howold.scoring.pairing import choose_target
from howold.training.bank import Bank
from howold.training.catalogue import METHODS
from howold.training.data.cache import Cache
from howold.training.data.faces import Face, attribute, find_faces, labels_of
from howold.training.data.splits import Rows, apart_from, groups_of, hold_out
from howold.training.lesson import Lesson, Student
from howold.training.parts.backbones import OWN, PAPERS, load_backbone
from howold.training.plan import Plan
from howold.training.progress import Reporter
from howold.training.recipes import RECIPES

_HELD_OUT_SHARE, _MOST_HELD_OUT = 0.2, 2000
_MOST_CLASSES = 10


@dataclass(frozen=True)
class Sets:
    train: DataSet
    val: DataSet | None = None
    test: DataSet | None = None
    auxiliary: DataSet | None = None
    pretraining: Sequence[DataSet] = field(default_factory=tuple)


@dataclass(frozen=True)
class System:
    lesson: Lesson
    predictor: nn.Module

    def estimates(self, rows: Tensor) -> list[Estimate]:
        """Before calibration."""
        return [
            estimate
            for guess in self.lesson.guesses(self.predictor, rows)
            for estimate in (
                map(Point, guess.age.tolist()) if guess.chances is None else map(Distribution, guess.chances.tolist())
            )
        ]

    def correction(self) -> Calibration:
        """Only of the intervals: the ages stay the method's own."""
        labels = self.lesson.labels.rows(self.lesson.val)
        # A band's middle would make the intervals too narrow; its years are about equally likely.
        jitter = torch.rand(len(labels.age), generator=torch.Generator().manual_seed(0)) - 0.5
        ages = labels.age + jitter * (labels.band[:, 1] - labels.band[:, 0] + 1).clamp(max=21).nan_to_num(0)
        return Calibration.fit(self.estimates(self.lesson.val), ages.tolist(), keep_ages=True)

    def val_error(self) -> float:
        return self.lesson.val_error(self.predictor)


class Course:
    """Making one lists every picture that cannot be used, and refuses a recipe that lacks what it needs."""

    def __init__(self, sets: Sets, methods: Sequence[str], plan: Plan, cache: Path, reporter: Reporter) -> None:
        self.sets, self.plan, self.reporter = sets, plan, reporter
        self.target = choose_target(sets.train, plan.target)
        _check_needs(methods, [sets.train, *filter(None, [sets.auxiliary])])
        self.cache, self._banks = Cache(cache), dict[str, Bank]()
        self._device = best_device(plan.device)
        self.faces: list[Face] = []
        self.notes: list[str] = []
        self.checkpoints: list[Path] = []
        self.test, self._val, self.train = (self._add(part, self.target) for part in (sets.test, sets.val, sets.train))
        self._stages = [self._add(stage, None) for stage in sets.pretraining]
        self._auxiliary = self._add(sets.auxiliary, None)

        self.labels = labels_of(self.faces, self.target)
        self.labels.age[self._auxiliary] = torch.nan
        for rows in self._stages:  # either kind of age will do to start from
            self.labels.age[rows] = torch.tensor([float(self.faces[row].sample.any_age) for row in rows])
        if len(self.train) < 2 * FEWEST_ANSWERS:
            raise DataError(
                f"training needs {2 * FEWEST_ANSWERS} usable pictures, and {sets.train.name} has {len(self.train)}"
            )
        self.groups = groups_of(self.faces)
        marks = bundled_model().training_pictures() if plan.backbone == OWN else None
        self.seen = np.array([bool(marks and face.fingerprint in marks) for face in self.faces])
        """Which faces the backbone was trained on. They would flatter it, so others are held out if there are any."""
        if self.seen.any():
            reporter.tell(f"The bundled backbone was trained on {self.seen.sum():,} of these pictures.")

    def split(self, rows: Rows) -> tuple[Rows, Rows]:
        """Those to learn from, and those to choose and calibrate by: some of `rows`, if no such set was given."""
        train, val = rows, self._val
        if not len(val):
            count = max(min(round(_HELD_OUT_SHARE * len(rows)), _MOST_HELD_OUT), FEWEST_ANSWERS)
            fresh = rows[~np.isin(self.groups[rows], self.groups[self.seen])]
            _, val = hold_out(fresh if len(fresh) >= FEWEST_ANSWERS else rows, self.groups, count, self.plan.seed)
            train = np.setdiff1d(rows, val)
        if min(len(train), len(val)) < FEWEST_ANSWERS:
            raise DataError(
                f"{len(train)} pictures are left to learn from and {len(val)}, of other people, to choose by; "
                f"each needs {FEWEST_ANSWERS}"
            )
        return train, val

    def fit(self, method: str, rows: Rows) -> System:
        (train, val), name = self.split(rows), METHODS[method].backbone or self.plan.backbone
        plan = (
            replace(self.plan, epochs=self.plan.own_epochs or self.plan.epochs)
            if METHODS[method].backbone
            else self.plan
        )
        torch.manual_seed(self.plan.seed)
        bank = self.bank(name)
        frozen = name.startswith("hf:") if self.plan.frozen is None else self.plan.frozen
        may_tune = name != "none" and (name in PAPERS or not frozen)
        student = Student(bank, plan, self.target, method, may_tune, self.checkpoints, bank.backbone.weights or "")
        train_rows, val_rows, auxiliary, *stages = map(torch.tensor, (train, val, self._auxiliary, *self._stages))
        lesson = Lesson(student, student.seen, self.labels, self.groups, train_rows, val_rows, auxiliary, stages)
        torch.manual_seed(self.plan.seed)
        predictor = RECIPES[method](lesson).eval()
        if name in PAPERS and name != "none" and student.bank is bank:
            raise DataError(f"{method} never trains its backbone, so it needs a pre-trained one, which {name} is not")
        return System(lesson, predictor)

    def bundled_estimates(self, rows: Sequence[int]) -> list[Estimate]:
        model = bundled_model()

        def estimate(row: int) -> Estimate:
            pixels = self.faces[row].crop(model.view, self.cache)
            return getattr(model.answer(Image.fromarray(pixels)), self.target)

        return list(map_in_order(estimate, rows))

    def evidence(self, rows: Iterable[int], estimates: Iterable[Estimate]) -> Evidence:
        """For age checks: from the held-out `rows` that have an exact real age and that no part learnt from."""
        faces = (
            (self.groups[row], age, estimate)
            for row, estimate in zip(rows, estimates, strict=True)
            if (age := self.faces[row].sample.label("real")) is not None and estimate.age is not None
            if self.target == "real" and not self.seen[row]
        )
        evidence = Evidence().with_set(HeldOut.of((self.sets.val or self.sets.train).name, faces))
        self.reporter.tell(evidence.summary())
        return evidence

    def clear_checkpoints(self) -> None:
        for path in self.checkpoints:
            path.unlink(missing_ok=True)

    def bank(self, name: str) -> Bank:
        if name not in self._banks:
            own_network = name in PAPERS and name != self.plan.backbone
            side = 96 if name == "none" else (own_network and self.plan.own_side) or self.plan.side
            backbone = load_backbone(name, side).to(self._device)
            self._banks[name] = Bank(self.faces, backbone, self.cache, self.reporter)
        return self._banks[name]

    def _add(self, dataset: DataSet | None, target: str | None) -> Rows:
        """Leaves out the people and pictures of the sets before it."""
        found = find_faces(dataset, target, self.cache, self.reporter) if dataset else []
        kept = apart_from(found, self.faces)
        if dataset and len(kept) < len(found):
            shared = len(found) - len(kept)
            self.notes.append(f"Left out of {dataset.name}, as a person or picture of another set: {shared:,}.")
            self.reporter.tell(self.notes[-1])
        if dataset and not kept:
            raise DataError(f"no picture of {dataset.name} can be used")
        self.faces += kept
        return np.arange(len(self.faces) - len(kept), len(self.faces))


def _check_needs(methods: Sequence[str], datasets: Sequence[DataSet]) -> None:
    for method in methods:
        for need in METHODS[method].needs:
            cells = [value for dataset in datasets for s in dataset.samples if (value := attribute(s, need))]
            if len(cells) < 2 * FEWEST_ANSWERS or not 2 <= len(set(cells)) <= _MOST_CLASSES:
                raise DataError(
                    f"{method} needs a {need} label, of 2 to {_MOST_CLASSES} kinds, for {2 * FEWEST_ANSWERS} pictures "
                    "or more; add that column, or give UTKFace or FairFace with --auxiliary"
                )
