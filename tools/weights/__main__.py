from pathlib import Path

import click
import onnx
from safetensors.torch import load_file

from howold.cli.text import print_notes
from howold.files import replace_together
from howold.models.onnx_model import bundled_model
from howold.network import BUNDLED
from howold.training.accelerator import create_accelerator
from howold.training.data.cache import Cache
from howold.training.parts.mobilenet import weights_in
from tools.weights.checkpoint import in_steps
from tools.weights.detector import train_detector
from tools.weights.files import Writer
from tools.weights.pretrain import pretrain
from tools.weights.rebuild import rebuild_default_and_accurate, rebuild_open

_Folder = click.Path(exists=True, file_okay=False, path_type=Path)
_File = click.Path(exists=True, dir_okay=False, path_type=Path)
_limit = click.option("--limit", type=click.IntRange(1), help="Pictures to take from each set, for a short run.")
_out = click.option(
    "--out", type=_Folder, default=BUNDLED, show_default="the package's own weights", help="Folder to write to."
)
# Steps, faces in a batch, peak learning rate and frozen stages of the default network's training.
_ON_CPU, _ON_GPU = (11_000, 16, 3e-5, 2), (6000, 256, 2e-4, 0)


def _start(work: Path, checkpoint: str | None = None) -> Cache:
    if checkpoint and (path := work / checkpoint).exists():
        raise click.UsageError(f"{path} exists; move it away, or train into another folder")
    if create_accelerator().is_main_process:
        print_notes()
    return Cache(work / "howold-cache")


@click.group(context_settings={"show_default": True})
def commands() -> None:
    """Rebuild the shipped models from DATA. The folder WORK keeps the cache and the checkpoints, so runs resume."""


@commands.command()
@click.argument("work", type=_Folder)
@click.argument("data", type=_Folder)
@click.option("--only", type=click.Choice(["open", "accurate"]), help="Only open, or only accurate with the default.")
@click.option("--start", type=_File, help="Distil into what `pretrain` wrote, not into the shipped default network.")
@click.option(
    "--prune", type=click.FloatRange(0, 1), default=0, help="Share of the later blocks' work to remove first."
)
@click.option("--steps", type=click.IntRange(1), help="Training steps of the default network. By default, by device.")
@click.option("--yunet", default="yunet", help="The YuNet file for open, if it cannot be downloaded.")
@_limit
@_out
def rebuild(
    work: Path,
    data: Path,
    only: str | None,
    start: Path | None,
    prune: float,
    steps: int | None,
    yunet: str,
    limit: int | None,
    out: Path,
) -> None:
    """Train the heads of open and accurate, distil the default network, and calibrate and write them all."""
    cache, writer = _start(work), Writer(data, out, limit)
    writer.encoder()
    if only != "accurate":
        rebuild_open(writer, cache, yunet)
    if only != "open":
        usual_steps, batch_size, rate, frozen = _ON_CPU if create_accelerator().device.type == "cpu" else _ON_GPU
        if not (first := work / "start.onnx").exists():  # a resumed run must not start from the file that it wrote
            replace_together({first: (BUNDLED / "age.onnx").read_bytes()})
        weights = load_file(start) if start else weights_in(first.read_bytes())
        schedule = in_steps(steps or usual_steps, batch_size, rate)
        rebuild_default_and_accurate(writer, cache, weights, schedule, prune, frozen)


@commands.command("pretrain")
@click.argument("work", type=_Folder)
@click.argument("data", type=_Folder)
@click.option("--teacher", default="hf:google/siglip2-base-patch16-224", help="Backbone of the teacher.")
@click.option("--steps", type=(int, int), default=(1800, 11_900), help="Training steps of the teacher and the student.")
@click.option("--batch-size", default=512, help="The student's batch size. The teacher's is half of it.")
@_limit
def pretrain_age(
    work: Path, data: Path, teacher: str, steps: tuple[int, int], batch_size: int, limit: int | None
) -> None:
    """Tune a teacher on age, and distil it into a new MobileNetV3, WORK/age.safetensors."""
    pretrain(data, work / "age.safetensors", teacher, steps, batch_size, limit, _start(work, "age.safetensors"))


@commands.command()
@click.argument("work", type=_Folder)
@click.argument("data", type=_Folder)
@click.option("--start", type=_File, help="A checkpoint to fine-tune.")
@click.option("--steps", default=24_000, help="Training steps.")
@click.option("--batch-size", default=64, help="Pictures per batch; each gives one large view and four small ones.")
@click.option("--learning-rate", default=4e-3, help="Peak learning rate.")
@_limit
@_out
def detector(
    work: Path,
    data: Path,
    start: Path | None,
    steps: int,
    batch_size: int,
    learning_rate: float,
    limit: int | None,
    out: Path,
) -> None:
    """Train the face detector, and write its file. Run `recalibrate` afterwards."""
    checkpoint, schedule = work / "detector.safetensors", in_steps(steps, batch_size, learning_rate)
    train_detector(data, checkpoint, start, schedule, limit, _start(work, checkpoint.name))
    if create_accelerator().is_main_process:
        Writer(data, out).detector(checkpoint)


@commands.command()
@click.argument("work", type=_Folder)
@click.argument("data", type=_Folder)
@_limit
@_out
def recalibrate(work: Path, data: Path, limit: int | None, out: Path) -> None:
    """Renew the calibration and evidence of the default and of accurate, after a change to detection or cropping."""
    cache, writer = _start(work), Writer(data, out, limit)
    writer.default(onnx.load(BUNDLED / "age.onnx"), bundled_model().training_pictures())
    writer.accurate(onnx.load(BUNDLED / "accurate.onnx"), cache)


commands()
