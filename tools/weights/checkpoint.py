"""Schedules that count in steps, and saving the trained weights."""

import hashlib
from pathlib import Path

from safetensors.torch import save_file
from torch import nn

from howold.files import replacing
from howold.training.accelerator import is_main_process
from howold.training.loop import Schedule

_MOST_STEPS_AN_EPOCH, _FEWEST_EPOCHS = 500, 4


def in_steps(steps: int, batch_size: int, rate: float) -> Schedule:
    """Returns a schedule of that many steps, in which an epoch is just the interval between checkpoints."""
    epochs = min(max(steps // _MOST_STEPS_AN_EPOCH, _FEWEST_EPOCHS), steps)
    return Schedule(epochs, batch_size, rate, patience=epochs, steps=steps // epochs)


def sha256(path: Path) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest()


def save_weights(network: nn.Module, path: Path) -> None:
    if is_main_process():
        with replacing(path) as partial:
            save_file({name: value.cpu().contiguous() for name, value in network.state_dict().items()}, partial)
