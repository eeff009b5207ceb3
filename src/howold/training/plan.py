"""What a user can say about a training. It imports no PyTorch, so that the command's help needs none."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Plan:
    backbone: str = "bundled"
    frozen: bool | None = None
    """By default only an hf: backbone is."""
    side: int | None = None
    own_side: int | None = None
    own_epochs: int | None = None
    """These two are for the recipes that define their own network, and stand in for `side` and `epochs`."""
    target: str | None = None
    epochs: int | None = None
    batch_size: int | None = None
    learning_rate: float | None = None
    members: int = 3
    """Of each ensemble of like networks."""
    balance: bool = False
    seed: int = 0
    device: str | None = None
