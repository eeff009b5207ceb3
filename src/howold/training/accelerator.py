"""The device, mixed precision and multi-process training, through Accelerate."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager

import torch
from accelerate import Accelerator, PartialState  # type: ignore[import-untyped]
from accelerate.utils import AutocastKwargs, DistributedDataParallelKwargs  # type: ignore[import-untyped]

from howold.errors import ModelError
from howold.models.hardware import best_device, best_dtype
from howold.progress import logger


def create_accelerator(device: str | None = None) -> Accelerator:
    """Returns an accelerator on "cpu", "gpu" or the best device. Under torchrun it joins the other processes."""
    kind = best_device(device)
    # Autocast is off by default, because only a backbone runs in bfloat16: heads and losses need float32.
    handlers = [AutocastKwargs(enabled=False), DistributedDataParallelKwargs(find_unused_parameters=True)]
    try:
        accelerator = Accelerator(
            cpu=kind == "cpu",
            mixed_precision="bf16" if best_dtype(kind) == torch.bfloat16 else "no",
            kwargs_handlers=handlers,
        )
    except ValueError as error:
        raise ModelError(f"cannot train on {kind}: {error}") from error
    if accelerator.device.type != kind:
        raise ModelError(f"this process has trained on {accelerator.device.type}; start another to train on {kind}")
    return accelerator


def autocast(accelerator: Accelerator) -> AbstractContextManager[None]:
    """Runs a backbone's forward pass in bfloat16, if the hardware has it."""
    return accelerator.autocast(AutocastKwargs())


def is_main_process() -> bool:
    """Returns whether this process is the one that reports and writes. Call it after `create_accelerator`."""
    return PartialState().is_main_process


@contextmanager
def main_process_logging() -> Iterator[None]:
    """Silences every process but the main one."""
    disabled, logger.disabled = logger.disabled, logger.disabled or not is_main_process()
    try:
        yield
    finally:
        logger.disabled = disabled
