"""From data sets to a fitted recipe: what training one model and comparing several have in common."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from howold.ages import Distribution, Estimate, Evidence, HeldOut, Point
from howold.ages.calibration import FEWEST_ANSWERS, Calibration
from howold.datasets import DataSet
from howold.datasets.predict import predict
from howold.errors import DataError, HowoldError
from howold.faces import DetectorLike
from howold.models.onnx_model import bundled_model
from howold.progress import note, warn
from howold.scoring.pairing import choose_target
from howold.training.accelerator import create_accelerator
from howold.training.config import BUNDLED_BACKBONE, TrainConfig
from howold.training.data.cache import Cache
from howold.training.data.faces import FaceDataset, FaceLoader, LabelledFace, attribute
from howold.training.data.splits import Rows, apart_from, groups_of, hold_out
from howold.training.features import FeatureCache
from howold.training.parts.backbones import PAPER_NETWORKS, load_backbone
from howold.training.parts.records import HeadOutput
from howold.training.registry import Recipe
from howold.training.trainer import Trainer, TrainState

_VAL_FRACTION, _MAX_VAL_FACES = 0.2, 2000
_MAX_CLASSES = 10


@dataclass(frozen=True)
class DataSets:
    train: DataSet
    val: DataSet | None = None
    test: DataSet | None = None
    auxiliary: DataSet | None = None
    pretrain: Sequence[DataSet] = ()


@dataclass(frozen=True)
class FittedRecipe:
    recipe: Recipe
    trainer: Trainer
    predictor: nn.Module

    def estimates(self, rows: Tensor) -> list[Estimate]:
        """Returns the uncalibrated estimate for each row."""
        estimates: list[Estimate] = []
        for ages, probabilities in self.trainer.predict(self.predictor, rows):
            estimates += (
                map(Point, ages.tolist()) if probabilities is None else map(Distribution, probabilities.tolist())
            )
        return estimates

    def calibration(self) -> Calibration:
        """Fits intervals on the validation faces. The ages are left as the method gives them."""
        labels = self.trainer.labels.rows(self.trainer.val)
        # A band's middle would make the intervals too narrow; its years are about equally likely.
        jitter = torch.rand(len(labels.age), generator=torch.Generator().manual_seed(0)) - 0.5
        ages = labels.age + jitter * (labels.band[:, 1] - labels.band[:, 0] + 1).clamp(max=21).nan_to_num(0)
        return Calibration.fit(self.estimates(self.trainer.val), ages.tolist(), keep_ages=True)

    def val_error(self) -> float:
        return self.trainer.val_error(self.predictor)


class Experiment:
    """The faces of all the data sets as one numbered list, on which recipes are fitted.

    Creating it reports every picture that cannot be used, and refuses a recipe whose labels are missing.
    """

    def __init__(
        self,
        sets: DataSets,
        recipes: Sequence[Recipe],
        config: TrainConfig,
        cache: Path,
        detector: DetectorLike = None,
    ) -> None:
        self.sets, self.config = sets, config
        self.target = choose_target(sets.train, config.target)
        _check_needs(recipes, [sets.train, *filter(None, [sets.auxiliary])])
        self.accelerator, self.cache = create_accelerator(config.device), Cache(cache)
        self._loader, self._features = FaceLoader(self.cache, detector), dict[str, FeatureCache]()
        self.faces: list[LabelledFace] = []
        self.notes: list[str] = []
        self.checkpoints: list[Path] = []
        self.test, self._val, self.train = (self._add(part, self.target) for part in (sets.test, sets.val, sets.train))
        self._pretrain = [self._add(stage, None) for stage in sets.pretrain]
        self._auxiliary = self._add(sets.auxiliary, None)
        if len(self.train) < 2 * FEWEST_ANSWERS:
            raise DataError(
                f"training needs {2 * FEWEST_ANSWERS} usable pictures, and {sets.train.name} has {len(self.train)}"
            )

        self.dataset = FaceDataset(self.faces, self.cache, self.accelerator.device)
        self.labels = self.dataset.labels(self.target)
        self.labels.age[self._auxiliary] = torch.nan
        for rows in self._pretrain:  # either kind of age will do for pre-training
            self.labels.age[rows] = torch.tensor([float(self.faces[row].sample.any_age) for row in rows])
        self.groups = groups_of(self.faces)
        known = bundled_model().training_pictures() if config.backbone == BUNDLED_BACKBONE else None
        self.leaked = np.array([bool(known and face.fingerprint in known) for face in self.faces])
        """Whether the backbone was trained on each face. Such faces are held out only if there are too few others."""
        if self.leaked.any():
            warn(f"The bundled backbone was trained on {self.leaked.sum():,} of these pictures.")

    def split(self, rows: Rows) -> tuple[Rows, Rows]:
        """Returns training and validation rows. Without a validation set, some of `rows` are held out."""
        train, val = rows, self._val
        if not len(val):
            count = max(min(round(_VAL_FRACTION * len(rows)), _MAX_VAL_FACES), FEWEST_ANSWERS)
            fresh = rows[~np.isin(self.groups[rows], self.groups[self.leaked])]
            _, val = hold_out(fresh if len(fresh) >= FEWEST_ANSWERS else rows, self.groups, count, self.config.seed)
            train = np.setdiff1d(rows, val)
        if min(len(train), len(val)) < FEWEST_ANSWERS:
            raise DataError(
                f"{len(train)} pictures are left for training and {len(val)}, of other people, for validation; "
                f"each needs {FEWEST_ANSWERS}"
            )
        return train, val

    def fit(self, recipe: Recipe, rows: Rows) -> FittedRecipe:
        config, name, function = self.config, recipe.backbone or self.config.backbone, recipe.load()
        if recipe.backbone:
            config = replace(config, epochs=config.own_epochs or config.epochs)
        torch.manual_seed(config.seed)
        features = self.features(name)
        frozen = name.startswith("hf:") if config.frozen is None else config.frozen
        may_tune = name != "none" and (name in PAPER_NETWORKS or not frozen)
        start = f"{features.backbone.weights} {recipe.version()}"
        state = TrainState(
            features, config, self.accelerator, self.target, recipe.name, may_tune, self.checkpoints, start
        )
        train, val, auxiliary, *pretrain = map(torch.tensor, (*self.split(rows), self._auxiliary, *self._pretrain))
        trainer = Trainer(state, state.frozen_inputs, self.labels, self.groups, train, val, auxiliary, pretrain)
        torch.manual_seed(config.seed)
        predictor = function(trainer)
        if not (isinstance(predictor, nn.Module) and isinstance(trainer.predict(predictor, val[:2])[0], HeadOutput)):
            raise HowoldError(f"the recipe {recipe.name} must return a module that gives a HeadOutput, as heads do")
        if name in PAPER_NETWORKS and name != "none" and state.features is features:
            raise DataError(f"{recipe.name} never trains its backbone, so it needs a pre-trained one, not {name}")
        return FittedRecipe(recipe, trainer, predictor)

    def bundled_estimates(self, dataset: DataSet, rows: Iterable[int]) -> list[Estimate]:
        """Returns the bundled model's estimates for those rows, which came from `dataset`."""
        chosen, estimates = replace(dataset, samples=[self.faces[row].sample for row in rows]), []
        for prediction in predict(bundled_model(), chosen, detector=self._loader.detector):
            if not (estimate := prediction.answer and prediction.answer.estimate(self.target)):
                raise DataError(f"{prediction.sample} can no longer be used: {prediction.reason}")
            estimates.append(estimate)
        return estimates

    def evidence(self, rows: Iterable[int], estimates: Iterable[Estimate]) -> Evidence:
        """Returns evidence for age checks, from the held-out rows that have an exact real age and are not leaked."""
        faces = (
            (self.groups[row], age, estimate)
            for row, estimate in zip(rows, estimates, strict=True)
            if (age := self.faces[row].sample.label("real")) is not None and estimate.age is not None
            if self.target == "real" and not self.leaked[row]
        )
        evidence = Evidence().with_set(HeldOut.of((self.sets.val or self.sets.train).name, faces))
        note(evidence.summary())
        return evidence

    def clear_checkpoints(self) -> None:
        for path in self.checkpoints:
            path.unlink(missing_ok=True)

    def features(self, backbone: str) -> FeatureCache:
        if backbone not in self._features:
            own_network = backbone in PAPER_NETWORKS and backbone != self.config.backbone
            side = 96 if backbone == "none" else (own_network and self.config.own_side) or self.config.side
            self._features[backbone] = FeatureCache(self.dataset, load_backbone(backbone, side).to(self.dataset.device))
        return self._features[backbone]

    def _add(self, dataset: DataSet | None, target: str | None) -> Rows:
        """Adds a data set's faces, without the people and pictures of earlier sets. Returns their rows."""
        found = self._loader.find(dataset, target) if dataset else []
        kept = apart_from(found, self.faces)
        if dataset and len(kept) < len(found):
            shared = len(found) - len(kept)
            self.notes.append(f"Left out of {dataset.name}, as a person or picture of another set: {shared:,}.")
            warn(self.notes[-1])
        if dataset and not kept:
            raise DataError(f"no picture of {dataset.name} can be used")
        self.faces += kept
        return np.arange(len(self.faces) - len(kept), len(self.faces))


def _check_needs(recipes: Sequence[Recipe], datasets: Sequence[DataSet]) -> None:
    for recipe in recipes:
        for need in recipe.needs:
            cells = [value for dataset in datasets for s in dataset.samples if (value := attribute(s, need))]
            if len(cells) < 2 * FEWEST_ANSWERS or not 2 <= len(set(cells)) <= _MAX_CLASSES:
                raise DataError(
                    f"{recipe.name} needs a {need} label, with 2 to {_MAX_CLASSES} classes, for {2 * FEWEST_ANSWERS} "
                    "pictures or more; add that column, or give UTKFace or FairFace with --auxiliary"
                )
