from pathlib import Path

import click

from howold.cli.text import print_notes
from howold.network import BUNDLED
from howold.training.accelerator import create_accelerator
from howold.training.data.cache import Cache
from tools.weights.checkpoint import in_steps
from tools.weights.detector import train_detector
from tools.weights.distil import distil
from tools.weights.files import recalibrate, write_age, write_detector
from tools.weights.refine import refine

_Folder = click.Path(exists=True, file_okay=False, path_type=Path)
_File = click.Path(exists=True, dir_okay=False, path_type=Path)
_limit = click.option("--limit", type=click.IntRange(1), help="Pictures to take from each set, for a short run.")


def _start(checkpoints: Path, name: str) -> Cache:
    if (path := checkpoints / f"{name}.safetensors").exists():
        raise click.UsageError(f"{path} exists; move it away, or train into another folder")
    if create_accelerator().is_main_process:
        print_notes()
    return Cache(checkpoints / "howold-cache")


@click.group(context_settings={"show_default": True})
def commands() -> None:
    """Train CHECKPOINTS/age.safetensors and detector.safetensors from DATA, and export them. Runs resume."""


@commands.command()
@click.argument("checkpoints", type=_Folder)
@click.argument("data", type=_Folder)
@click.option("--teacher", default="hf:google/siglip2-base-patch16-224", help="Backbone of the teacher.")
@click.option("--steps", type=(int, int), default=(1800, 11_900), help="Training steps of the teacher and the student.")
@click.option("--batch-size", default=512, help="The student's batch size. The teacher's is half of it.")
@_limit
def age(
    checkpoints: Path, data: Path, teacher: str, steps: tuple[int, int], batch_size: int, limit: int | None
) -> None:
    """Tune a teacher on age, and distil it into MobileNetV3."""
    distil(data, checkpoints / "age.safetensors", teacher, steps, batch_size, limit, _start(checkpoints, "age"))


@commands.command("refine")
@click.argument("checkpoints", type=_Folder)
@click.argument("data", type=_Folder)
@click.option("--start", type=_File, required=True, help="The checkpoint that `age` wrote, in another folder.")
@click.option(
    "--prune", type=click.FloatRange(0, 1), default=0.4, help="Share of the later blocks' multiply-adds to remove."
)
@click.option("--steps", default=8000, help="Training steps.")
@click.option("--batch-size", default=32, help="Batch size.")
@_limit
def refine_age(
    checkpoints: Path, data: Path, start: Path, prune: float, steps: int, batch_size: int, limit: int | None
) -> None:
    """Prune a distilled age network, and tune it on more real ages."""
    refine(data, checkpoints / "age.safetensors", start, prune, steps, batch_size, limit, _start(checkpoints, "age"))


@commands.command()
@click.argument("checkpoints", type=_Folder)
@click.argument("data", type=_Folder)
@click.option("--start", type=_File, help="A checkpoint to fine-tune.")
@click.option("--steps", default=24_000, help="Training steps.")
@click.option("--batch-size", default=64, help="Pictures per batch; each gives one large view and four small ones.")
@click.option("--learning-rate", default=4e-3, help="Peak learning rate.")
@_limit
def detector(
    checkpoints: Path,
    data: Path,
    start: Path | None,
    steps: int,
    batch_size: int,
    learning_rate: float,
    limit: int | None,
) -> None:
    """Train the face detector."""
    out = checkpoints / "detector.safetensors"
    train_detector(data, out, start, in_steps(steps, batch_size, learning_rate), limit, _start(checkpoints, "detector"))


@commands.command()
@click.argument("checkpoints", type=_Folder)
@click.argument("data", type=_Folder)
@click.option(
    "--out", type=_Folder, default=BUNDLED, show_default="the package's own weights", help="Folder to write to."
)
def export(checkpoints: Path, data: Path, out: Path) -> None:
    """Write the model file of each checkpoint, and renew the age model's calibration and evidence."""
    detector, age = checkpoints / "detector.safetensors", checkpoints / "age.safetensors"
    if not (detector.exists() or age.exists()):
        raise click.UsageError(f"{checkpoints} holds neither {detector.name} nor {age.name}")
    if detector.exists():  # first, since calibration finds its faces with the package's own
        write_detector(detector, out / "detector.onnx")
    if age.exists():
        write_age(age, data, out / "age.onnx")
    else:
        recalibrate(BUNDLED / "age.onnx", data, out / "age.onnx")


commands()
