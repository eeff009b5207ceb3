"""From whatever a user gives as a model to a loaded `Model`."""

import os
import sys
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

from PIL import Image

from howold.ages import Calibration, Evidence
from howold.errors import ModelError
from howold.media.fingerprints import Fingerprints
from howold.models.cascade import Cascade
from howold.models.compositions import Calibrated, Ensemble, ViewAverage
from howold.models.function_model import FunctionModel
from howold.models.model import Model
from howold.models.onnx_model import OnnxModel
from howold.models.settings import Settings
from howold.models.shipped import DEFAULT, SHIPPED
from howold.network import Network

if TYPE_CHECKING:
    from importlib.metadata import EntryPoint

    from howold.models.backend import Backend
    from howold.models.calls.budget import Budget
    from howold.models.wrapper import Wrapper

ModelLike = str | os.PathLike[str] | Model | Callable[[Image.Image], Any]
"""A model's name, the path of its file, a `Model`, or a function from a PIL image to an age."""
BackendFactory = Callable[[str, Settings], "Backend"]

ENTRY_POINT_GROUP = "howold.backends"
PYTHON = "python"

BUILT_IN = {
    "openai": ("openai:OpenAI", "OpenAI, or a compatible server at --base-url. Sends faces there."),
    "anthropic": ("anthropic:Anthropic", "Anthropic's Claude. Sends faces there."),
    "hf": ("huggingface:open_backend", "A vision-language model or an age classifier from Hugging Face, run here."),
    "siglip": ("siglip:Siglip", "SigLIP or CLIP, zero-shot, run here."),
}
_registered: dict[str, BackendFactory] = {}


def register_backend(prefix: str, backend: BackendFactory) -> None:
    """Makes `PREFIX:NAME` a model in this process. An installed package uses the `howold.backends` entry point instead.

    Args:
        prefix: A word that no built-in backend has.
        backend: A `Backend` subclass, or any function that makes one from a name and the `Settings`.
    """
    if prefix in (*BUILT_IN, PYTHON) or not prefix.replace("-", "_").isidentifier():
        raise ModelError(f"a backend's prefix must be one word other than {', '.join(BUILT_IN)} or {PYTHON}")
    _registered[prefix] = backend


def backends() -> dict[str, "EntryPoint"]:
    """Returns the built-in and installed backends. A package cannot take over a built-in one, and with it the key."""
    from importlib.metadata import EntryPoint, entry_points

    own = [EntryPoint(name, f"howold.models.backends.{at}", ENTRY_POINT_GROUP) for name, (at, _) in BUILT_IN.items()]
    return {point.name: point for point in (*own, *entry_points(group=ENTRY_POINT_GROUP), *own)}


def load_model(model: ModelLike = DEFAULT, **settings: Any) -> Model:
    """Loads a model once, so that several jobs can share it.

    Args:
        model: "default", "accurate" or "open", the path of a model file or a plain ONNX file, "BACKEND:NAME",
            "python:MODULE:NAME", a `Model`, or a function from a PIL image to an age, 101 probabilities or None.
        settings: The commands' model options, such as `device`, `preprocessing`, `base_url` or `max_cost`.

    Raises:
        ModelError: if the model is unknown, or cannot run.
    """
    if isinstance(model, Model) and Settings.of(settings) != Settings():
        raise TypeError(f"the model is loaded already, so give {', '.join(settings)} to load_model instead")
    opened = open_model(model, Settings.of(settings))
    opened.check()
    return opened


def as_model(model: ModelLike) -> Model:
    return open_model(model, Settings())


def open_model(model: ModelLike, settings: Settings, budget: "Budget | None" = None) -> Model:
    """Like `load_model`, with no check. Models that share a `budget` share one store and one spending cap."""
    if isinstance(model, Model):
        return model
    if isinstance(model, type):
        raise ModelError(f"{model.__name__} is a class; give an instance, as in {model.__name__}()")
    if callable(model):
        return FunctionModel(model)
    if not isinstance(model, str | os.PathLike):
        raise ModelError(f"a model is a name, a path, a Model or a function, not {type(model).__name__}")
    if (name := os.fspath(model)) in SHIPPED:
        return SHIPPED[name](settings.device or "cpu")
    if name.startswith(f"{PYTHON}:"):
        return open_model(_imported(name.partition(":")[2]), settings, budget)
    if not os.path.isfile(name):  # noqa: PTH113 (Path.is_file raises on names that cannot exist)
        return _open_backend(name, name, settings, budget)
    if not name.lower().endswith(".json"):
        return open_network(Path(name), settings)

    from howold.models.wrapper import Wrapper

    return open_wrapper(Wrapper.load(Path(name)), name, settings, budget)


def open_network(file: Path | bytes, settings: Settings) -> Model:
    """Opens one of howold's ONNX files with any calibration in it, or a plain one with its stated preprocessing."""
    network = Network(file, None, settings.device or "cpu")
    card = network.card
    stated = card.get("preprocessing") if card else settings.preprocessing
    if not card and stated is None:
        raise ModelError(
            f"{network.name} is an ONNX file, but not a howold model; state its input with --preprocessing, "
            """such as '{"mean": 0.5, "std": 0.5}'"""
        )
    if card.get("kind", "age") != "age":
        raise ModelError(f"{network.name} holds a model of kind {card['kind']!r}, where 'age' is needed")
    try:
        model = OnnxModel(network) if stated is None else _plain_model(network, stated)
        calibrations = {kind: Calibration(**fields) for kind, fields in card.get("corrections", {}).items()}
    except ModelError:
        raise
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        raise ModelError(f"the card in {network.name} is incomplete: {error!r}") from error
    return Calibrated(model, calibrations) if calibrations else model


def open_wrapper(wrapper: "Wrapper", name: str, settings: Settings, budget: "Budget | None" = None) -> Model:
    """Opens the contents of a JSON model file."""
    from howold.models.calls.budget import Budget

    budget = budget or Budget(settings.store, settings.max_cost)  # one cap for all its members
    members = [open_wrapper(member, name, settings, budget) for member in wrapper.members]
    try:
        if wrapper.network:
            model = open_network(wrapper.network, replace(settings, preprocessing=wrapper.options.get("preprocessing")))
            model = model.base if isinstance(model, Calibrated) else model  # the wrapper has its calibration
        elif members and wrapper.model == "ensemble":
            model = Ensemble(members, **wrapper.options)
        elif members and wrapper.model == "cascade":
            model = Cascade(*cast(list[OnnxModel], members))
        elif members and wrapper.model == "views":
            model = ViewAverage(members[0], **wrapper.options)
        else:
            bare = replace(wrapper, corrections={}, fingerprints="", evidence=[])
            model = _open_backend(wrapper.model, name, replace(settings, **wrapper.settings), budget, bare)
    except (AttributeError, KeyError, TypeError) as error:
        raise ModelError(f"{name} is not a howold model file: {error}") from error
    model.name = name
    if not (wrapper.corrections or wrapper.evidence or wrapper.fingerprints):
        return model
    pictures = Fingerprints.from_text(wrapper.fingerprints)
    return Calibrated(model, wrapper.calibrations(), Evidence.from_card(wrapper.evidence), pictures)


def _plain_model(network: Network, stated: Any) -> Model:
    from howold.models.plain_onnx import PlainOnnxModel, Preprocessing

    return PlainOnnxModel(network, Preprocessing.read(stated))


def _open_backend(
    address: str, name: str, settings: Settings, budget: "Budget | None", wrapper: "Wrapper | None" = None
) -> Model:
    from howold.models.backend_model import BackendModel

    prefix, _, rest = address.partition(":")
    if prefix not in (known := [*_registered, *backends()]) or not rest:
        choices = ", ".join(f"{prefix}:NAME" for prefix in known)
        raise ModelError(
            f"no model {address!r}: give {', '.join(SHIPPED)}, the path of a model file, or one of {choices}"
        )
    backend = (_registered.get(prefix) or backends()[prefix].load())(rest, settings)
    server = backend.identity.get("url")  # a file alone never decides where faces go
    if wrapper and (wrapper.server != server or (server and server != (settings.base_url or "").rstrip("/"))):
        raise ModelError(
            f"{name} was fitted to the server {wrapper.server}; to send faces there, name it with --base-url"
        )
    if wrapper and wrapper.adapter:
        backend.adapt(wrapper.adapter)
    return BackendModel(name, backend, settings, budget, wrapper)


def _imported(name: str) -> ModelLike:
    """Returns the object that `MODULE:NAME` names. As for `python -m`, the module may be in the working folder."""
    from pkgutil import resolve_name

    if "" not in sys.path:
        sys.path.append("")
    try:
        return resolve_name(name)
    except (AttributeError, ImportError, ValueError) as error:
        raise ModelError(f"cannot import {name!r}, which should be MODULE:NAME: {error}") from error
