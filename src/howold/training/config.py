"""The settings of a training run. This file does not import PyTorch, so that `--help` stays fast."""

from dataclasses import dataclass
from typing import Any

from howold.ages.answer import check_target
from howold.ages.arguments import whole_number
from howold.errors import DataError

BUNDLED_BACKBONE = "bundled"
DEVICES = ("cpu", "gpu")
_RANGES = {
    "side": (32, 1024),
    "own_side": (32, 1024),
    "epochs": (1, None),
    "own_epochs": (1, None),
    "batch_size": (2, None),
    "members": (1, 50),
    "seed": (0, 2**20),
}


@dataclass
class TrainConfig:
    """`howold.train` describes the fields. A model's card stores them as "plan", and run.json as "settings"."""

    backbone: str = BUNDLED_BACKBONE
    frozen: bool | None = None
    side: int | None = None
    own_side: int | None = None
    own_epochs: int | None = None
    target: str | None = None
    epochs: int | None = None
    batch_size: int | None = None
    learning_rate: float | None = None
    members: int = 3
    balance: bool = False
    seed: int = 0
    device: str | None = None

    def __post_init__(self) -> None:
        for name, (least, most) in _RANGES.items():
            if (value := getattr(self, name)) is not None or getattr(TrainConfig, name) is not None:
                setattr(self, name, whole_number(name, value, least, most))
        check_target(self.target)
        if self.device not in (None, *DEVICES):
            raise DataError(f"device must be cpu or gpu, not {self.device!r}")
        if self.learning_rate is not None:
            self.learning_rate = _learning_rate(self.learning_rate)


def _learning_rate(value: Any) -> float:
    try:
        if 0 < float(value) <= 1:
            return float(value)
    except (TypeError, ValueError):
        pass
    raise DataError(f"learning_rate must be above 0 and at most 1, not {value!r}")
