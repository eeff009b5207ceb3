"""From the name that a user gives to a loaded model."""

import os
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from howold.errors import ModelError
from howold.models.model import Model
from howold.models.onnx_model import OnnxModel, bundled_model
from howold.models.settings import Settings
from howold.network import Network

if TYPE_CHECKING:
    from importlib.metadata import EntryPoint

    from howold.models.backend import Backend
    from howold.models.calls.ledger import Ledger

DEFAULT = "default"
ENTRY_POINT_GROUP = "howold.backends"

BUILT_IN = {
    "openai": ("openai:OpenAI", "OpenAI, or a compatible server at --base-url. Sends faces there."),
    "anthropic": ("anthropic:Anthropic", "Anthropic's Claude. Sends faces there."),
    "hf": ("huggingface:HuggingFace", "A vision-language model from the Hugging Face Hub or a folder, run here."),
    "siglip": ("siglip:Siglip", "SigLIP or CLIP, zero-shot, run here."),
}


def backends() -> dict[str, "EntryPoint"]:
    """By prefix. A package cannot take over a built-in one, and with it the user's key."""
    from importlib.metadata import EntryPoint, entry_points

    own = [EntryPoint(name, f"howold.models.backends.{at}", ENTRY_POINT_GROUP) for name, (at, _) in BUILT_IN.items()]
    return {point.name: point for point in (*own, *entry_points(group=ENTRY_POINT_GROUP), *own)}


def load_model(name: str | os.PathLike[str] = DEFAULT, **settings: Any) -> Model:
    """`default`, a model file, or `BACKEND:NAME`. The settings are those of the command's model options."""
    model = open_model(name, Settings(**settings))
    model.check()
    return model


def open_model(name: str | os.PathLike[str], settings: Settings, ledger: "Ledger | None" = None) -> Model:
    """Models that share a `ledger` share one store and one spending cap."""
    device = settings.device or "cpu"
    if name == DEFAULT:
        return bundled_model(device)
    is_file = os.path.isfile(name)  # noqa: PTH113 (Path.is_file raises on names that cannot exist)
    if is_file and Path(name).suffix.lower() != ".json":
        return OnnxModel(Network(Path(name), "age", device))

    from howold.models.asked import AskedModel
    from howold.models.calls.ledger import Ledger
    from howold.models.wrapper import Wrapper

    wrapper = Wrapper.load(Path(name)) if is_file else None
    name = os.fspath(name)
    if wrapper:
        settings = replace(settings, **wrapper.settings)
    backend = _backend(wrapper.model if wrapper else name, settings)
    server = backend.identity.get("url")  # a file alone never decides where faces go
    if wrapper and (wrapper.server != server or (server and server != (settings.base_url or "").rstrip("/"))):
        raise ModelError(
            f"{name} was fitted to the server {wrapper.server}; to send faces there, name it with --base-url"
        )
    if wrapper and wrapper.adapter:
        backend.adapt(wrapper.adapter)
    return AskedModel(name, backend, settings, ledger or Ledger(settings.store, settings.max_cost), wrapper)


def _backend(name: str, settings: Settings) -> "Backend":
    prefix, _, rest = name.partition(":")
    if prefix not in (known := backends()) or not rest:
        choices = ", ".join(f"{prefix}:NAME" for prefix in known)
        raise ModelError(f"no model {name!r}: give {DEFAULT}, the path of a model file, or one of {choices}")
    return known[prefix].load()(rest, settings)
