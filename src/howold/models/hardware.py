"""Choosing PyTorch's device and precision, and naming downloaded weights exactly. Needs PyTorch."""

from pathlib import Path

import torch
from huggingface_hub import hf_hub_download

from howold.errors import ModelError
from howold.models.backend import digest


def pin(name: str) -> tuple[str, str | None, str]:
    """Returns where to load a model from, at which commit, and a name that identifies exactly those weights."""
    if (folder := Path(name).expanduser()).is_dir():
        files = sorted((file.name, file.stat().st_size, file.stat().st_mtime_ns) for file in folder.iterdir())
        return str(folder), None, digest(files)
    repository, _, revision = name.partition("@")
    try:
        commit = Path(hf_hub_download(repository, "config.json", revision=revision or None)).parent.name
    except Exception as error:  # the Hub's errors share no narrower base
        cause = " ".join(str(error).split())
        raise ModelError(f"cannot get {name}: it is no folder, and the Hugging Face Hub says: {cause}") from error
    return repository, commit, f"{repository}@{commit}"


def best_device(asked: str | None) -> str:
    accelerator = torch.accelerator.current_accelerator(check_available=True)
    if asked == "cpu" or (asked is None and accelerator is None):
        return "cpu"
    if accelerator is None or asked not in (None, "gpu", accelerator.type):
        raise ModelError(f"PyTorch has no device {asked!r} here; it has {accelerator.type if accelerator else 'cpu'}")
    return accelerator.type


def best_dtype(device: str) -> torch.dtype:
    """Returns half precision only where the hardware has it, since emulating it is several times slower."""
    if device == "cpu":
        features = torch.cpu.get_capabilities()
        return torch.bfloat16 if features.get("avx512_bf16") or features.get("amx_bf16") else torch.float32
    return torch.bfloat16 if device == "cuda" and torch.cuda.is_bf16_supported(False) else torch.float16
