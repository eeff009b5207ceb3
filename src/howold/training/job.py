"""The `train` job. PyTorch is imported only once the arguments have been checked."""

import os
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, overload

from howold.ages.arguments import several, whole_number
from howold.datasets import DataLike, DataSet, read_dataset, shared_layout
from howold.datasets.sampling import sampled
from howold.datasets.splits import Split
from howold.errors import HowoldError, needs_extra
from howold.faces import DetectorLike
from howold.files import has_content, reserve_near
from howold.models.saving import check_model_path
from howold.progress import note, warn
from howold.scoring.folder import check_folder, save_run
from howold.studies.score import Report
from howold.training.config import TrainConfig
from howold.training.registry import ALL, DEFAULT_METHOD, LORA, Recipe, RecipeFunction, find_recipe, list_recipes
from howold.training.trained_model import TrainedModel

Methods = str | RecipeFunction | Sequence[str | RecipeFunction]


@overload
def train(
    data: DataLike, method: Methods = ..., *, test: None = ..., folds: None = ..., **options: Any
) -> TrainedModel: ...
@overload
def train(data: DataLike, method: Methods = ..., *, test: DataLike, folds: None = ..., **options: Any) -> Report: ...
@overload
def train(data: DataLike, method: Methods = ..., *, test: None = ..., folds: int | str, **options: Any) -> Report: ...
def train(  # type: ignore[misc]  # the overloads do not repeat every option
    data: DataLike,
    method: Methods = DEFAULT_METHOD,
    *,
    out: str | os.PathLike[str] | None = None,
    backbone: str = TrainConfig.backbone,
    frozen: bool | None = None,
    side: int | None = None,
    own_side: int | None = None,
    own_epochs: int | None = None,
    target: str | None = None,
    layout: str | None = None,
    val: DataLike | None = None,
    pretrain: DataLike | Sequence[DataLike] = (),
    auxiliary: DataLike | None = None,
    test: DataLike | None = None,
    folds: int | str | None = None,
    limit: int | None = None,
    epochs: int | None = None,
    batch_size: int | None = None,
    learning_rate: float | None = None,
    members: int = TrainConfig.members,
    balance: bool = False,
    seed: int = TrainConfig.seed,
    device: str | None = None,
    detector: DetectorLike = None,
    cache: str | os.PathLike[str] | None = None,
) -> TrainedModel | Report:
    """Trains a model on labelled photos or, with `test` or `folds`, compares methods on them.

    It needs the `train` extra. With `out` or `cache`, repeating an interrupted call resumes it.

    Args:
        data: The training set: a table of labels, a data set's folder or archive, or a data frame.
        method: A name from `howold methods`, or a recipe function. A comparison takes several, or "all".
        out: The model file to write, or the folder for a comparison's report. By default nothing is written.
        backbone: "bundled", any timm model, or "hf:REPO" for SigLIP or DINOv2.
        frozen: Whether the backbone is frozen rather than fine-tuned. By default, only an "hf:" backbone is.
        side: The crop size in pixels. By default, the backbone's.
        own_side: The crop size for recipes that define their own network.
        own_epochs: The number of epochs for recipes that define their own network.
        target: Which labels to learn, "real" or "apparent". By default real ages, if there are any.
        layout: How to read `data`, such as "utkface". By default it is detected.
        val: The validation set, for early stopping and calibration. By default, a fifth of the people in `data`.
        pretrain: One or more data sets to train on before `data`.
        auxiliary: A data set with gender and race labels, for the recipes that need them.
        test: A test set on which to compare the methods.
        folds: Compares the methods by cross-validation: the number of folds, or "person" to leave one person out.
        limit: Uses a sample of this size from each data set.
        epochs: The maximum number of epochs.
        batch_size: The batch size of each process.
        learning_rate: The peak learning rate.
        members: The number of networks in an ensemble.
        balance: Whether to sample rare ages more often.
        seed: The random seed for sampling, splitting and training.
        device: "cpu" or "gpu". By default, a GPU if there is one.
        detector: The face detector, as for `howold.estimate`.
        cache: The folder for crops, features and checkpoints. By default it is `howold-cache` beside `out` or,
            without `out`, a temporary folder that is deleted afterwards.

    Returns:
        The trained model, with its validation errors and learning curves. With `test` or `folds`, the scores of
        each method, as `howold.score` returns them.

    Raises:
        DataError: if the labels are invalid, or too few pictures are usable.
        ModelError: if the backbone, the detector or the device is unavailable.
        HowoldError: if the options conflict, `out` cannot be written, or training diverges.
    """
    config = TrainConfig(
        backbone=backbone,
        frozen=frozen,
        side=side,
        own_side=own_side,
        own_epochs=own_epochs,
        target=target,
        epochs=epochs,
        batch_size=batch_size,
        learning_rate=learning_rate,
        members=members,
        balance=balance,
        seed=seed,
        device=device,
    )
    out, comparing, stages = (
        None if out is None else Path(out),
        test is not None or folds is not None,
        _listed(pretrain),
    )
    limit = None if limit is None else whole_number("limit", limit, 1)
    fold_count = None if folds in (None, "person") else whole_number("folds (unless it is person)", folds, 2)
    if test is not None and folds is not None:
        raise HowoldError("give --test or --folds, not both")
    recipes = _recipes(method, comparing)
    if not recipes and (stages or auxiliary is not None or balance):
        raise HowoldError(f"{LORA} takes no --pretrain, --auxiliary or --balance")

    def read(source: DataLike, split: Split) -> DataSet:
        return read_dataset(source, shared_layout(source, layout), split)

    def limited(dataset: DataSet) -> DataSet:
        return sampled(dataset, limit, config.seed) if limit else dataset

    train_set, test_set = read_dataset(data, layout, "train"), None if test is None else read(test, "test")
    if out and comparing:
        check_folder(out, test_set or train_set, "train", train_set)
    elif out:
        check_model_path(out, ".onnx" if recipes else ".json")
    with needs_extra("train"):
        import howold.report.page  # noqa: F401 (a missing library must fail before the work)
        from howold.training.accelerator import create_accelerator, main_process_logging
        from howold.training.comparison import compare
        from howold.training.experiment import DataSets, Experiment
        from howold.training.model_file import train_model

    sets = DataSets(
        limited(train_set),
        None if val is None else limited(read(val, "val")),
        test_set and limited(test_set),
        None if auxiliary is None else limited(read(auxiliary, "train")),
        [limited(read(stage, "train")) for stage in stages],
    )
    is_main = create_accelerator(config.device).is_main_process
    with main_process_logging(), ExitStack() as cleanup:
        kept_cache = cache or (out and out.parent / "howold-cache")
        folder = Path(kept_cache or cleanup.enter_context(TemporaryDirectory(prefix="howold-cache-")))
        experiment = Experiment(sets, recipes, config, folder, detector)
        cleanup.callback(experiment.cache.close)
        result: TrainedModel | Report
        if comparing:
            run, predictions = compare(experiment, recipes, fold_count)
            result = Report.of(run)
            if out and is_main:
                check_folder(out, test_set or train_set, "train", train_set)  # another job may have written meanwhile
                save_run(run, predictions, out, "train", sets.train)
                result.save(out)
        else:
            result = train_model(experiment, recipes[0] if recipes else None)
            if out and is_main:
                _write_model(result, out)
        if is_main:
            experiment.clear_checkpoints()
        if kept_cache:
            note(f"The crops in {folder} can be deleted.")
    return result


def _listed(sets: Any) -> list[DataLike]:
    """Returns one data set or several as a list. A list of dicts is one data set."""
    is_several = isinstance(sets, list | tuple) and not (sets and isinstance(sets[0], dict))
    return list(sets) if is_several else [] if sets is None else [sets]


def _recipes(method: Methods, comparing: bool) -> list[Recipe]:
    """Returns the recipes to fit. For LoRA, which fits no head, there are none."""
    methods = several(method)
    if LORA in methods:
        if comparing or len(methods) > 1:
            raise HowoldError(f"train {LORA} on its own, and compare its file with howold bench")
        return []
    if not methods:
        raise HowoldError("give at least one method")
    methods = [one for given in methods for one in (list_recipes() if given == ALL else [given])]
    recipes: dict[str, Recipe] = {}
    for recipe in map(find_recipe, methods):
        if recipes.setdefault(recipe.name, recipe) != recipe:
            raise HowoldError(f"two recipes are named {recipe.name}; give one another name with register_recipe")
    if len(recipes) > 1 and not comparing:
        raise HowoldError("comparing several methods needs --test or --folds")
    return list(recipes.values())


def _write_model(model: TrainedModel, out: Path) -> None:
    """Saves the model and its curves. One that is no better than a constant guess never replaces an earlier model."""
    model.path = out
    if has_content(out) and not model.validation.beats():
        model.path = reserve_near(out.with_stem(f"{out.stem}.rejected"))
    model.save(model.path)
    if model.path == out:
        note(f"Wrote {out}.")
    else:
        warn(f"{out} is unchanged. Wrote {model.path}.")
    if model.curves:
        model.save_curves(model.path.with_suffix(".curves.png"))
