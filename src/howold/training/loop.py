"""The training loop: AdamW with warm-up and cosine decay, early stopping and checkpoints."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import torch
from accelerate.utils import broadcast  # type: ignore[import-untyped]
from torch import Tensor, nn
from torch.optim import AdamW

from howold.ages.student_t import critical_value
from howold.errors import HowoldError
from howold.files import replacing
from howold.progress import note, track
from howold.training.accelerator import create_accelerator
from howold.training.config import TrainConfig
from howold.training.curves import Epoch
from howold.training.depthwise import use_fast_backward

VAL_GROUPS = 30  # the most terms that a validation error is split into, to test whether an epoch is really worse
_WARM_UP, _MAX_GRADIENT_NORM = 0.05, 5.0


@dataclass(frozen=True)
class Schedule:
    epochs: int
    batch_size: int
    learning_rate: float
    patience: int = 6
    weight_decay: float = 0.05
    seed: int = 0
    steps: int | None = None
    """Steps in an epoch. By default, an epoch is one pass over the data."""

    def overridden_by(self, config: TrainConfig) -> "Schedule":
        return replace(
            self,
            epochs=config.epochs or self.epochs,
            batch_size=config.batch_size or self.batch_size,
            learning_rate=config.learning_rate or self.learning_rate,
            seed=config.seed,
        )


class _Objective(nn.Module):
    """Makes a loss function the forward pass of its module, which is what DistributedDataParallel needs."""

    def __init__(self, module: nn.Module, loss: Callable[[Tensor, float], Tensor]) -> None:
        super().__init__()
        self.module, self.loss = module, loss

    def forward(self, rows: list[int], progress: float) -> Tensor:
        return self.loss(torch.tensor(rows), progress)  # a tensor argument would have been moved to the GPU


def fit(
    module: nn.Module,
    loss: Callable[[Tensor, float], Tensor],
    val_error: Callable[[], float | list[float]],
    weights: Tensor,
    schedule: Schedule,
    title: str,
    *,
    device: str | None = None,
    rate_factors: dict[nn.Module, float] | None = None,
    checkpoint: Path | None = None,
) -> list[Epoch]:
    """Trains `module`, and leaves it with the weights of its best epoch, which may be the initial ones.

    Args:
        module: Holds every parameter to train. It must be on the device already.
        loss: Takes the rows of a batch, and the progress of training from 0 to 1.
        val_error: Returns the validation error, or a list of terms that sum to it, each from different people. With
            a list, a later epoch is preferred unless it is significantly worse, so that noise does not choose.
        weights: The sampling weight of each row.
        schedule: The hyperparameters.
        title: Names this fit in progress messages.
        device: As for `create_accelerator`.
        rate_factors: Multipliers of the learning rate for submodules.
        checkpoint: A file that is written after each epoch, and resumed from if it exists.

    Returns:
        The learning curve. Its first entry is from before training.
    """
    accelerator = create_accelerator(device)
    rank, processes = accelerator.process_index, accelerator.num_processes
    use_fast_backward(module)
    objective = accelerator.prepare_model(_Objective(module, loss), device_placement=False)
    trained = [parameter for parameter in module.parameters() if parameter.requires_grad]
    optimizer = _optimizer(trained, rate_factors or {}, schedule.weight_decay)
    frozen = {name for name, parameter in module.named_parameters() if not parameter.requires_grad}

    def snapshot() -> dict[str, Tensor]:
        return {name: value.clone() for name, value in module.state_dict().items() if name not in frozen}

    def validate() -> Tensor:
        module.eval()
        with torch.no_grad():  # broadcast, because all processes must stop at the same epoch
            return broadcast(torch.tensor(val_error(), device=accelerator.device).view(-1))

    if checkpoint and checkpoint.exists():
        state: dict[str, Any] = torch.load(checkpoint, map_location=accelerator.device, weights_only=True)
        module.load_state_dict(state["current"], strict=False)
        optimizer.load_state_dict(state["optimizer"])
        best, best_errors, history = state["best"], state["best_errors"], [Epoch(*epoch) for epoch in state["history"]]
        note(f"{title}: resuming after epoch {len(history) - 1}.")
    else:
        best, best_errors = snapshot(), validate()
        history = [Epoch(math.nan, float(best_errors.sum()))]
        if checkpoint:
            note(f"{title}: validation error {history[0].error:.3f} before training")

    steps = schedule.steps or max(len(weights) // (schedule.batch_size * processes), 1)
    while len(history) <= schedule.epochs and len(history) - 1 - _best_epoch(history) < schedule.patience:
        epoch, total = len(history), torch.zeros(())
        torch.manual_seed(hash((schedule.seed, epoch)) % 2**31)  # by epoch, so that resuming changes nothing
        batches = _sample_batches(weights, steps * processes, schedule.batch_size)[rank::processes].tolist()
        torch.manual_seed(hash((schedule.seed, epoch, rank)) % 2**31)
        module.train()
        for step, rows in enumerate(track(batches, steps, f"{title}, epoch {epoch}") if checkpoint else batches):
            progress = (epoch - 1 + (step + 0.5) / steps) / schedule.epochs
            decay = min(progress / _WARM_UP, (1 + math.cos(math.pi * progress)) / 2)
            for group in optimizer.param_groups:
                group["lr"] = schedule.learning_rate * group["factor"] * decay
            optimizer.zero_grad()
            accelerator.backward(value := objective(rows, progress))
            accelerator.clip_grad_norm_(trained, _MAX_GRADIENT_NORM)
            optimizer.step()
            total = total + value.detach()
        errors = validate()
        history.append(Epoch(float(total) / steps, float(errors.sum())))
        if not math.isfinite(history[-1].loss):
            raise HowoldError(f"{title}: the loss is no longer finite in epoch {epoch}; try a lower --learning-rate")
        if _best_epoch(history) == epoch:
            best, best_errors = snapshot(), errors
        elif _within_noise(errors - best_errors):
            best = snapshot()
        if checkpoint and accelerator.is_main_process:
            note(f"{title}: epoch {epoch}, loss {history[-1].loss:.3f}, validation error {history[-1].error:.3f}")
            state = {
                "current": snapshot(),
                "optimizer": optimizer.state_dict(),
                "best": best,
                "best_errors": best_errors,
                "history": list(map(tuple, history)),
            }
            with replacing(checkpoint) as partial:
                torch.save(state, partial)
    module.load_state_dict(best, strict=False)
    module.eval()
    return history


def _optimizer(parameters: list[nn.Parameter], rate_factors: dict[nn.Module, float], decay: float) -> AdamW:
    """Groups the parameters by learning rate. Biases and other vectors get no weight decay."""
    factors = {p: factor for part, factor in rate_factors.items() for p in part.parameters()}
    groups: dict[tuple[float, bool], list[Tensor]] = {}
    for parameter in parameters:
        groups.setdefault((factors.get(parameter, 1), parameter.ndim > 1), []).append(parameter)
    return AdamW(
        [{"params": ps, "factor": f, "weight_decay": decay * decays} for (f, decays), ps in groups.items()], fused=True
    )


def _sample_batches(weights: Tensor, batches: int, size: int) -> Tensor:
    """Returns [batches, size] rows. If the weights are equal, they are drawn without replacement."""
    if (weights == weights[0]).all():
        order = torch.cat([torch.randperm(len(weights)) for _ in range(math.ceil(batches * size / len(weights)))])
    else:
        order = torch.multinomial(weights, batches * size, replacement=True)
    return order[: batches * size].view(batches, size)


def _best_epoch(history: list[Epoch]) -> int:
    return min(range(len(history)), key=lambda epoch: history[epoch].error)


def _within_noise(gaps: Tensor) -> bool:
    """Returns whether a one-sided t-test at 5% finds no rise in the error."""
    return len(gaps) > 1 and bool(gaps.mean() <= critical_value(0.9, len(gaps) - 1) * gaps.std() / len(gaps) ** 0.5)
