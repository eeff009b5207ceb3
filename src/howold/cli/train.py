import sys
from pathlib import Path
from typing import Any

import click

from howold.ages import TARGETS
from howold.cli.options import detector_option, layout_option
from howold.cli.scores import print_scores
from howold.scoring import Scores
from howold.training import job
from howold.training.config import DEVICES, TrainConfig
from howold.training.registry import DEFAULT_METHOD


@click.command(context_settings={"show_default": True})
@click.argument("data")
@click.option(
    "--out",
    required=True,
    type=click.Path(path_type=Path),
    help="The model file to write or, with --test or --folds, the folder for the report.",
)
@click.option(
    "--method",
    metavar="NAME",
    multiple=True,
    default=[DEFAULT_METHOD],
    help="A recipe from `howold methods`. With --test or --folds, repeat it or give `all`.",
)
@click.option(
    "--backbone", default=TrainConfig.backbone, help="`bundled`, any timm model, or hf:REPO for SigLIP or DINOv2."
)
@click.option("--frozen/--tuned", default=None, show_default="frozen for hf:", help="Freeze or fine-tune the backbone.")
@click.option("--side", type=int, show_default="the backbone's", help="Crop size in pixels.")
@click.option("--target", type=click.Choice(TARGETS), show_default="real, if labelled", help="Which age to learn.")
@layout_option
@click.option(
    "--val",
    metavar="DATA",
    show_default="a fifth of the people",
    help="Validation set, for early stopping and calibration.",
)
@click.option("--pretrain", metavar="DATA", multiple=True, help="Data set to train on first. May be repeated.")
@click.option("--auxiliary", metavar="DATA", help="Data set with gender and race labels, for recipes that need them.")
@click.option("--test", metavar="DATA", help="Compare the recipes on this test set, and write a report.")
@click.option("--folds", metavar="K|person", help="Compare the recipes by K-fold or leave-one-person-out validation.")
@click.option("--limit", type=int, help="Use a sample of this size from each data set.")
@click.option("--epochs", type=int, help="Maximum number of epochs.")
@click.option("--batch-size", type=int, help="Batch size per process.")
@click.option("--learning-rate", type=float, help="Peak learning rate.")
@click.option("--own-side", type=int, help="Crop size for recipes that define their own network.")
@click.option("--own-epochs", type=int, help="Number of epochs for recipes that define their own network.")
@click.option("--members", default=TrainConfig.members, help="Number of networks in an ensemble.")
@click.option("--balance", is_flag=True, help="Sample rare ages more often.")
@click.option("--seed", default=TrainConfig.seed, help="Random seed for sampling, splitting and training.")
@click.option("--device", type=click.Choice(DEVICES), show_default="a GPU if there is one", help="Where to train.")
@detector_option
@click.option(
    "--cache",
    type=click.Path(file_okay=False, path_type=Path),
    show_default="howold-cache beside --out",
    help="Folder for crops, features and checkpoints.",
)
def train(data: str, **options: Any) -> None:
    """Train a model on labelled photos, or compare methods on them. Repeat the command to resume.

    Exits with 1, and replaces no model, when the new one does not beat a constant guess.
    """
    result = job.train(data, **options)
    from howold.training.accelerator import is_main_process

    if not is_main_process():
        return
    if isinstance(result, Scores):
        print_scores(result, "table", options["out"])
    else:
        click.echo(result.validation)
        sys.exit(0 if result.validation.beats() else 1)
