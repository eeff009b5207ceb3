import sys
from pathlib import Path
from typing import Any

import click

from howold.cli.labels import LAYOUT_HELP
from howold.cli.reporter import TerminalReporter
from howold.cli.scores import print_scores
from howold.datasets import DataSet, read_dataset, shared_layout
from howold.datasets.sampling import sampled
from howold.datasets.splits import Split
from howold.errors import needs_extra
from howold.models.saving import check_model_path
from howold.scoring.folder import check_folder, save_run
from howold.studies.score import Report
from howold.training.catalogue import DEFAULT_METHOD, LORA, METHODS
from howold.training.plan import Plan
from howold.training.progress import Reporter

_Data = click.Path(exists=True, path_type=Path)


def folds(text: str) -> int | str:  # Click shows this name in the help
    if text != "person" and not (text.isdigit() and int(text) > 1):
        raise ValueError("give a number from 2 up, or person")
    return text if text == "person" else int(text)


@click.command(context_settings={"show_default": True})
@click.argument("data", type=_Data)
@click.option(
    "--out",
    required=True,
    type=click.Path(path_type=Path),
    help="The model file to write; with --test or --folds, the folder for the report.",
)
@click.option(
    "--method",
    "methods",
    type=click.Choice([*METHODS, LORA, "all"]),
    metavar="NAME",
    multiple=True,
    default=[DEFAULT_METHOD],
    help="A recipe from `howold methods`. With --test or --folds it may be repeated, or be all.",
)
@click.option("--backbone", default=Plan.backbone, help="bundled, any timm model, or hf:REPO for SigLIP or DINOv2.")
@click.option("--frozen/--tuned", default=None, show_default="frozen for hf:", help="Whether the backbone learns too.")
@click.option("--side", type=click.IntRange(32, 1024), show_default="the backbone's", help="Of the crop, in pixels.")
@click.option("--own-side", type=click.IntRange(32, 1024), help="The same for a recipe that defines its own network.")
@click.option("--own-epochs", type=click.IntRange(1), help="Epochs for a recipe that defines its own network.")
@click.option("--target", type=click.Choice(["real", "apparent"]), help="Which labels; by default real, if any.")
@click.option("--layout", help=LAYOUT_HELP)
@click.option("--val", type=_Data, metavar="DATA", help="To stop and calibrate by; by default a fifth of the people.")
@click.option("--pretrain", type=_Data, metavar="DATA", multiple=True, help="Learn from this first. May be repeated.")
@click.option("--auxiliary", type=_Data, metavar="DATA", help="Gender and race labels, for recipes that need them.")
@click.option("--test", type=_Data, metavar="DATA", help="Compare the recipes on this, and write a report.")
@click.option("--folds", type=folds, metavar="K|person", help="Compare them by cross-validation over DATA's people.")
@click.option("--limit", type=click.IntRange(1), help="Use a sample of this size from each data set.")
@click.option("--epochs", type=click.IntRange(1), help="The most passes over the data.")
@click.option("--batch-size", type=click.IntRange(2), help="For each process.")
@click.option("--learning-rate", type=click.FloatRange(0, 1, min_open=True), help="The highest.")
@click.option("--members", type=click.IntRange(1, 50), default=Plan.members, help="Of an ensemble of like networks.")
@click.option("--balance", is_flag=True, help="Draw rare ages more often.")
@click.option("--seed", type=click.IntRange(0, 2**20), default=Plan.seed)
@click.option("--device", type=click.Choice(["cpu", "gpu"]), show_default="a GPU if there is one")
@click.option("--cache", type=click.Path(file_okay=False, path_type=Path), show_default="howold-cache beside --out")
def train(
    data: Path,
    out: Path,
    methods: tuple[str, ...],
    layout: str | None,
    val: Path | None,
    pretrain: tuple[Path, ...],
    auxiliary: Path | None,
    test: Path | None,
    folds: int | str | None,
    limit: int | None,
    cache: Path | None,
    **options: Any,
) -> None:
    """Train a model on labelled photos, or compare methods on them. Repeat the command to resume.

    Exits with 1, and replaces no model, when the new one does not beat a constant guess.
    """
    plan, names = Plan(**options), list(METHODS if "all" in methods else dict.fromkeys(methods))
    comparing = bool(test or folds)
    if test and folds:
        raise click.UsageError("give --test or --folds, not both")
    if LORA in methods and (comparing or len(methods) > 1):
        raise click.UsageError(f"train {LORA} on its own, and compare its file with howold bench")
    if LORA in methods and (pretrain or auxiliary or plan.balance):
        raise click.UsageError(f"{LORA} takes no --pretrain, --auxiliary or --balance")
    if len(names) > 1 and not comparing:
        raise click.UsageError("several methods are compared, which needs --test or --folds")

    def read(path: Path, split: Split) -> DataSet:
        return read_dataset(path, shared_layout(path, layout), split)

    def limited(dataset: DataSet) -> DataSet:
        return sampled(dataset, limit, plan.seed) if limit else dataset

    train_set, test_set = read_dataset(data, layout, "train"), read(test, "test") if test else None
    if comparing:
        check_folder(out, test_set or train_set, "train", train_set)
    else:
        check_model_path(out, ".json" if LORA in names else ".onnx")
    with needs_extra("train"):
        from howold.training import course, loop

    sets = course.Sets(
        limited(train_set),
        limited(read(val, "val")) if val else None,
        limited(test_set) if test_set else None,
        limited(read(auxiliary, "train")) if auxiliary else None,
        [limited(read(path, "train")) for path in pretrain],
    )
    leads = loop.join_processes() == 0
    reporter = TerminalReporter() if leads else Reporter()
    taken = course.Course(
        sets, [name for name in names if name != LORA], plan, cache or out.parent / "howold-cache", reporter
    )
    if comparing:
        from howold.training.comparison import compare

        run, predictions = compare(taken, names, folds if isinstance(folds, int) else None)
        if leads:
            check_folder(out, test_set or train_set, "train", train_set)  # another job may have finished meanwhile
            save_run(run, predictions, out, "train", sets.train)
            taken.clear_checkpoints()
            (report := Report.of(run)).save(out)
            print_scores(report, "table", out)
        return

    from howold.training.train import CONSTANT, train_model

    if trained := train_model(taken, names[0], out if leads else None):
        written, errors = trained
        click.echo(errors.verdict())
        kept = f"{out} is unchanged. " * (written != out)
        reporter.tell(f"{kept}Wrote {written}. The crops in {taken.cache.folder} can be deleted.")
        if reporter.curves:
            reporter.save_curves(written.with_suffix(".curves.png"))
        sys.exit(0 if errors.beats(CONSTANT) else 1)
