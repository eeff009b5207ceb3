"""The one gradient loop: AdamW, warm-up and cosine decay, early stopping, checkpoints, and several processes."""

import math
import os
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import torch
from scipy.special import stdtrit
from torch import Tensor, distributed, nn

from howold.errors import HowoldError
from howold.files import replacing
from howold.models.hardware import best_dtype
from howold.training.depthwise import quicken
from howold.training.plan import Plan
from howold.training.progress import Epoch, Reporter

MOST_SHARES = 30  # of a held-out error, whose agreement shows whether an epoch is really worse


@dataclass(frozen=True)
class Schedule:
    epochs: int
    batch_size: int
    rate: float
    patience: int = 6
    weight_decay: float = 0.05
    seed: int = 0
    steps: int | None = None
    """In an epoch; by default one pass over the data."""

    def as_asked(self, plan: Plan) -> "Schedule":
        return replace(
            self,
            epochs=plan.epochs or self.epochs,
            batch_size=plan.batch_size or self.batch_size,
            rate=plan.learning_rate or self.rate,
            seed=plan.seed,
        )


def join_processes() -> int:
    """Under torchrun or `accelerate launch`, joins the others. Gives this process's rank."""
    if int(os.environ.get("WORLD_SIZE", 1)) > 1 and not distributed.is_initialized():
        if torch.cuda.is_available():
            torch.cuda.set_device(int(os.environ["LOCAL_RANK"]))
        distributed.init_process_group("cpu:gloo,cuda:nccl" if torch.cuda.is_available() else "gloo")
    return distributed.get_rank() if distributed.is_initialized() else 0


def fit(
    module: nn.Module,
    loss: Callable[[Tensor, float], Tensor],
    error: Callable[[], float | list[float]],
    weights: Tensor,
    schedule: Schedule,
    reporter: Reporter,
    title: str,
    *,
    rates: dict[nn.Module, float] | None = None,
    checkpoint: Path | None = None,
) -> None:
    """Leaves `module` as it was at its least `error`, which may be as it came.

    An `error` may come as shares to add up, each of other people. A later epoch is then preferred unless they agree
    that it is worse: a few people would otherwise choose by their own luck.
    `loss` is given the rows of a batch, drawn as often as `weights` say, and the share of training that is done.
    `rates` multiplies the learning rate for parts of the module.
    """
    rank, processes = (distributed.get_rank(), distributed.get_world_size()) if distributed.is_initialized() else (0, 1)
    quicken(module)
    factors = {p: factor for part, factor in (rates or {}).items() for p in part.parameters()}
    trained = [parameter for parameter in module.parameters() if parameter.requires_grad]
    groups: dict[tuple[float, bool], list[Tensor]] = {}
    for parameter in trained:
        groups.setdefault((factors.get(parameter, 1), parameter.ndim > 1), []).append(parameter)
    optimizer = torch.optim.AdamW(
        [
            {"params": ps, "factor": f, "weight_decay": schedule.weight_decay * decays}
            for (f, decays), ps in groups.items()
        ],
        fused=True,
    )
    frozen = {name for name, parameter in module.named_parameters() if not parameter.requires_grad}

    def snapshot() -> dict[str, Tensor]:
        return {name: value.clone() for name, value in module.state_dict().items() if name not in frozen}

    def held_out_error() -> Tensor:
        module.eval()
        with torch.no_grad():
            value = torch.tensor(error(), device=trained[0].device).view(-1)
        if processes > 1:
            distributed.broadcast(value, 0)  # all must stop at the same epoch
        return value

    if checkpoint and checkpoint.exists():
        state: dict[str, Any] = torch.load(checkpoint, map_location=trained[0].device, weights_only=True)
        module.load_state_dict(state["now"], strict=False)
        optimizer.load_state_dict(state["optimizer"])
        best, least, history = state["best"], state["least"], [Epoch(*epoch) for epoch in state["history"]]
        reporter.tell(f"{title}: resuming after epoch {len(history) - 1}.")
    else:
        for value in module.state_dict().values() if processes > 1 else ():
            distributed.broadcast(value, 0)
        best, least = snapshot(), held_out_error()
        history = [Epoch(math.nan, float(least.sum()))]
        if checkpoint:
            reporter.tell(f"{title}: held-out error {history[0].error:.3f} at the start")

    steps = schedule.steps or max(len(weights) // (schedule.batch_size * processes), 1)
    while len(history) <= schedule.epochs and len(history) - 1 - _best_epoch(history) < schedule.patience:
        epoch, total = len(history), torch.zeros(())
        torch.manual_seed(hash((schedule.seed, epoch)) % 2**31)  # by epoch, so that a resumed run ends as a whole one
        batches = _draw(weights, steps * processes, schedule.batch_size)[rank::processes]
        torch.manual_seed(hash((schedule.seed, epoch, rank)) % 2**31)
        module.train()
        for step, rows in enumerate(
            reporter.track(iter(batches), steps, f"{title}, epoch {epoch}") if checkpoint else batches
        ):
            progress = (epoch - 1 + (step + 0.5) / steps) / schedule.epochs
            for group in optimizer.param_groups:
                group["lr"] = (
                    schedule.rate * group["factor"] * min(progress / 0.05, (1 + math.cos(math.pi * progress)) / 2)
                )
            optimizer.zero_grad()
            (value := loss(rows, progress)).backward()
            if processes > 1:
                _share_gradients(trained, processes)
            nn.utils.clip_grad_norm_(trained, 5.0, foreach=True)
            optimizer.step()
            total = total + value.detach()
        shares = held_out_error()
        history.append(Epoch(float(total) / steps, float(shares.sum())))
        if not math.isfinite(history[-1].loss):
            raise HowoldError(f"{title}: the loss is no longer finite in epoch {epoch}; try a lower --learning-rate")
        if _best_epoch(history) == epoch:
            best, least = snapshot(), shares
        elif _could_be_luck(shares - least):
            best = snapshot()
        if checkpoint and rank == 0:
            reporter.tell(
                f"{title}: epoch {epoch}, loss {history[-1].loss:.3f}, held-out error {history[-1].error:.3f}"
            )
            state = {
                "now": snapshot(),
                "optimizer": optimizer.state_dict(),
                "best": best,
                "least": least,
                "history": list(map(tuple, history)),
            }
            with replacing(checkpoint) as partial:
                torch.save(state, partial)
    module.load_state_dict(best, strict=False)
    module.eval()
    reporter.curves.append((title, history))


def half_precision(device: torch.device) -> Any:
    """For a backbone's pass, where the hardware has bfloat16."""
    return torch.autocast(device.type, torch.bfloat16) if best_dtype(device.type) == torch.bfloat16 else nullcontext()


def _draw(weights: Tensor, batches: int, size: int) -> Tensor:
    """Rows of equal weight come in turn, shuffled."""
    if (weights == weights[0]).all():
        order = torch.cat([torch.randperm(len(weights)) for _ in range(math.ceil(batches * size / len(weights)))])
    else:
        order = torch.multinomial(weights, batches * size, replacement=True)
    return order[: batches * size].view(batches, size)


def _best_epoch(history: list[Epoch]) -> int:
    return min(range(len(history)), key=lambda epoch: history[epoch].error)


def _could_be_luck(gaps: Tensor) -> bool:
    """By a one-sided t-test at 5%."""
    return len(gaps) > 1 and bool(gaps.mean() <= stdtrit(len(gaps) - 1, 0.95) * gaps.std() / len(gaps) ** 0.5)


def _share_gradients(parameters: list[nn.Parameter], processes: int) -> None:
    gradients = [torch.zeros_like(p) if p.grad is None else p.grad for p in parameters]
    distributed.all_reduce(flat := torch.cat([gradient.reshape(-1) for gradient in gradients]) / processes)
    for parameter, mean in zip(parameters, flat.split([p.numel() for p in parameters]), strict=True):
        parameter.grad = torch.empty_like(parameter).copy_(mean.view(parameter.shape))
