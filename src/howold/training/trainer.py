"""The `Trainer` that a recipe is given: its training and validation faces, and the ways to fit a head to them."""

from collections.abc import Callable, Iterable, Sequence
from copy import deepcopy
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any, TypeVar

import torch
from accelerate import Accelerator  # type: ignore[import-untyped]
from torch import Tensor, nn

from howold.models.backend import digest
from howold.training import loop
from howold.training.accelerator import autocast
from howold.training.config import TrainConfig
from howold.training.curves import Curves
from howold.training.data.augment import augment
from howold.training.data.splits import Rows, folds
from howold.training.features import FeatureCache
from howold.training.parts.backbones import Backbone
from howold.training.parts.heads import Head
from howold.training.parts.necks import Mlp, Neck, Standardised
from howold.training.parts.records import BackboneOutput, Labels
from howold.training.parts.solvers import Solver

AnyHead = TypeVar("AnyHead", bound=Head)

_MAX_SOLVER_ROWS = 3000  # kernel methods grow with the square of this
_MIN_TRAIN_ROWS, _MIN_VAL_ROWS = 30, 10
_HEAD_ONLY = loop.Schedule(epochs=20, batch_size=64, learning_rate=2e-3)
# Fine-tuning never stops early, because the validation error often falls only once the learning rate has.
_FINE_TUNING = loop.Schedule(epochs=6, batch_size=16, learning_rate=1e-4)
# The bundled weights are small, with batch normalisation folded in.
_FINE_TUNING_BUNDLED = replace(_FINE_TUNING, learning_rate=2e-5)
_FROM_SCRATCH = loop.Schedule(epochs=30, batch_size=32, learning_rate=1e-3)
_NEW_HEAD_RATE = 1e-3
_MIN_HEAD_STEPS = 16  # in each epoch, or a small data set would leave the head half trained


@dataclass
class TrainState:
    """What the fits of one recipe share. The first gradient fit tunes the backbone, unless it is frozen by then."""

    features: FeatureCache
    config: TrainConfig
    accelerator: Accelerator
    target: str
    method: str
    may_tune: bool
    checkpoints: list[Path]
    run_digest: str = ""
    """Identifies the recipe, the initial weights and every fit so far, and names the checkpoints."""
    curves: Curves = field(default_factory=dict)

    @property
    def backbone(self) -> Backbone:
        return self.features.backbone

    def frozen_inputs(self, rows: Tensor) -> BackboneOutput:
        self.may_tune = False
        return self.features[rows]

    def start_tuning(self) -> None:
        """Switches to a copy of the backbone, because other recipes and folds start from the original."""
        backbone = deepcopy(self.backbone).to(memory_format=torch.channels_last)
        backbone.weights, self.may_tune = None, False
        self.features = FeatureCache(self.features.dataset, backbone)


@dataclass(frozen=True)
class Trainer:
    """Fits heads to labelled faces. Most recipes are `trainer.fit(SomeHead(trainer.neck(), ...))`."""

    state: TrainState
    inputs: Callable[[Tensor], BackboneOutput]
    """Returns the input of a head for some rows. Calling it freezes the backbone."""
    labels: Labels
    """The labels of every face. `train`, `val`, `auxiliary` and `pretrain` hold row numbers in it."""
    people: Rows
    """A number for each face, which one person's faces share."""
    train: Tensor
    val: Tensor
    auxiliary: Tensor
    """Faces that are used only for their gender and race labels."""
    pretrain: Sequence[Tensor] = ()
    """Sets to train on before `train`."""

    @property
    def config(self) -> TrainConfig:
        return self.state.config

    def neck(self, depth: int = 1) -> Neck:
        """Returns a new neck: an MLP of `depth` layers on frozen features, or one layer fewer on a tuned backbone."""
        if self.state.may_tune:
            identity = Neck(self.state.backbone.width)
            return identity if depth == 1 else Mlp(identity, depth)
        return Mlp(self.standardised(), depth)

    def standardised(self) -> Standardised:
        """Returns a neck that standardises the frozen features."""
        return Standardised(self.inputs(self.solver_rows()).features)

    def solver_rows(self) -> Tensor:
        """Returns a fixed sample of the training rows, small enough for a solver."""
        order = torch.randperm(len(self.train), generator=torch.Generator().manual_seed(0))
        return self.train[order[:_MAX_SOLVER_ROWS]]

    def fit(self, head: AnyHead, rate_factor: float = 1) -> AnyHead:
        """Trains a head by gradient descent, together with the backbone if that is not frozen.

        Args:
            head: The head to train, in place.
            rate_factor: Multiplies the head's learning rate.

        Returns:
            The head, with the weights of its best epoch.
        """
        state, tunes, dataset = self.state, self.state.may_tune, self.state.features.dataset
        schedule = (_FINE_TUNING if state.backbone.weights else _FROM_SCRATCH) if tunes else _HEAD_ONLY
        val_groups = [self.val]
        if schedule is _FINE_TUNING:
            val_groups = [self.val[part] for part in folds(self.people[self.val.numpy()], loop.VAL_GROUPS, 0)]
            schedule = _FINE_TUNING_BUNDLED if state.backbone.age_layer else _FINE_TUNING
            rate_factor *= _NEW_HEAD_RATE / schedule.learning_rate
        # Once the backbone is tuned, the user's settings were for that fit, and later heads keep the defaults.
        if tunes or state.backbone.weights or state.backbone.name == "none":
            schedule = schedule.overridden_by(self.config)
        if tunes:
            state.start_tuning()
        head.to(dataset.device)

        def batch(rows: Tensor) -> tuple[BackboneOutput, Labels]:
            if tunes:
                pixels = dataset.pixels(rows, state.backbone.view)
                pixels = augment(pixels, warp=not head.reads_landmarks) if head.training else pixels
                with autocast(state.accelerator):
                    inputs = state.backbone(pixels)
            else:
                inputs = self.inputs(rows)
            return inputs, self.labels.rows(rows).to(inputs.features)

        def error_term(rows: Tensor) -> float:
            parts = rows.split(16 if tunes else 512)
            return sum(len(part) * float(head.error(*batch(part))) for part in parts) / len(self.val)

        for rows in (*self.pretrain, self.train):

            def loss(chosen: Tensor, progress: float, rows: Tensor = rows) -> Tensor:
                return head.loss(*batch(rows[chosen]), progress)

            number = len(state.curves)
            title = state.method + (f", fit {number + 1}" if number else "")
            steps = None if tunes else max(len(rows) // schedule.batch_size, _MIN_HEAD_STEPS)
            state.curves[title] = loop.fit(
                nn.ModuleList([head, state.backbone] if tunes else [head]),
                loss,
                lambda: list(map(error_term, val_groups)),
                self._sampling_weights(rows),
                replace(schedule, steps=steps, seed=1000 * self.config.seed + number),
                title,
                device=self.config.device,
                rate_factors={head: rate_factor},
                checkpoint=self._checkpoint(rows, number) if tunes else None,
            )
        return head

    def solve(self, solver: Solver, values: Tensor | None = None) -> nn.Sequential:
        """Fits a solver on frozen features, with the hyperparameters that are best on the validation faces.

        Args:
            solver: One from `parts.solvers`, such as `svr`.
            values: What to predict, with a row for each face. By default, its age.

        Returns:
            A module that outputs [batch, outputs] values.
        """
        neck, rows = self.standardised(), self.solver_rows()
        values = self.labels.age[:, None] if values is None else values
        features, held_out = (neck(self.inputs(part)).cpu() for part in (rows, self.val))
        with torch.no_grad():
            best = min(
                solver(features, values[rows]), key=lambda fit: float((fit(held_out) - values[self.val]).abs().mean())
            )
        return nn.Sequential(neck, best).to(self.state.accelerator.device)

    def predict(self, predictor: nn.Module, rows: Tensor) -> list[Any]:
        """Returns the module's output for each batch of those rows."""
        predictor.eval().to(self.state.accelerator.device)
        with torch.no_grad():
            return [predictor(self.inputs(part)) for part in rows.split(512)]

    def predict_ages(self, predictor: nn.Module, rows: Tensor) -> Tensor:
        """Returns the predicted age of each of those rows."""
        return torch.cat([prediction.age for prediction in self.predict(predictor, rows)]).cpu()

    def val_error(self, predictor: nn.Module) -> float:
        """Returns the mean absolute error on the validation faces."""
        return float((self.predict_ages(predictor, self.val) - self.labels.age[self.val]).abs().mean())

    def best(self, predictors: Iterable[nn.Module]) -> nn.Module:
        """Returns the one with the lowest validation error."""
        return min(predictors, key=self.val_error)

    def nearest(self, distance: Tensor) -> "Trainer":
        """Returns a trainer on the faces at distance 0. If they are too few, the nearest others are added."""

        def chosen(rows: Tensor, fewest: int) -> Tensor:
            away = distance[rows].nan_to_num(torch.inf)
            return rows[away.argsort(stable=True)[: max(int((away == 0).sum()), fewest)]]

        return replace(
            self, train=chosen(self.train, _MIN_TRAIN_ROWS), val=chosen(self.val, _MIN_VAL_ROWS), pretrain=()
        )

    def in_age_range(self, first: float, last: float) -> "Trainer":
        """Returns a trainer on the faces of those ages, or the nearest."""
        return self.nearest((first - self.labels.age).clamp(min=0) + (self.labels.age - last).clamp(min=0))

    def with_attribute(self, attribute: str) -> "Trainer":
        """Returns a trainer on the faces that have a "gender" or "race" label, with a tenth held out."""
        rows = torch.cat([self.train, self.auxiliary])
        rows = rows[~getattr(self.labels, attribute)[rows].isnan()]
        held = torch.arange(len(rows)) % 10 == 0
        return replace(self, train=rows[~held], val=rows[held], pretrain=())

    def class_count(self, attribute: str) -> int:
        """Returns the number of classes of "gender" or "race"."""
        return int(getattr(self.labels, attribute).nan_to_num(0).max()) + 1

    def with_embedding(self, embedder: nn.Module) -> "Trainer":
        """Returns a trainer on the same faces, whose features are the output of `embedder`."""
        self.state.may_tune = False
        return replace(self, inputs=self.state.features.embedded(embedder.eval().to(self.state.accelerator.device)))

    def _sampling_weights(self, rows: Tensor) -> Tensor:
        """With `balance`, a face's weight is the inverse square root of the size of its five-year band."""
        if not self.config.balance:
            return torch.ones(len(rows))
        bands = (self.labels.age[rows].nan_to_num(0).clamp(min=0) // 5).long()
        return bands.bincount()[bands] ** -0.5

    def _checkpoint(self, rows: Tensor, number: int) -> Path:
        state, dataset, used = self.state, self.state.features.dataset, torch.cat([rows, self.val])
        faces = [dataset.faces[row].key for row in used.tolist()]
        labels = [column[used].tolist() for column in self.labels[:5]]
        state.run_digest = digest([state.run_digest, state.method, asdict(self.config), number, faces, labels])
        state.checkpoints.append(dataset.cache.folder / f"checkpoint-{state.run_digest[:16]}.pt")
        return state.checkpoints[-1]
