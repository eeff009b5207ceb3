"""Running the loop for a number of steps, and keeping the result."""

import hashlib
from pathlib import Path

from safetensors.torch import save_file
from torch import distributed, nn

from howold.files import replacing
from howold.training.loop import Schedule

_MOST_STEPS_AN_EPOCH, _FEWEST_EPOCHS = 500, 4


def in_steps(steps: int, batch_size: int, rate: float) -> Schedule:
    """An epoch is here just the stretch between two checkpoints."""
    epochs = min(max(steps // _MOST_STEPS_AN_EPOCH, _FEWEST_EPOCHS), steps)
    return Schedule(epochs, batch_size, rate, patience=epochs, steps=steps // epochs)


def sha256(path: Path) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest()


def save_weights(network: nn.Module, path: Path) -> None:
    if not distributed.is_initialized() or distributed.get_rank() == 0:
        with replacing(path) as partial:
            save_file({name: value.cpu().contiguous() for name, value in network.state_dict().items()}, partial)
