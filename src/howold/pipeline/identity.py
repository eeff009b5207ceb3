"""What decides a job's rows besides its inputs, so that a rerun can tell whether earlier rows still hold."""

import hashlib
import os
from dataclasses import asdict
from pathlib import Path
from typing import Any

from howold import __version__
from howold.errors import ModelError
from howold.models import Model
from howold.models.prompts import read_prompt
from howold.models.shipped import SHIPPED

_WITHOUT_EFFECT = ("batch_size", "concurrency", "rate", "timeout", "retries", "max_cost", "price", "store")
_MAY_NAME_FILES = ("model", "detector", "preprocessing")


def describe_options(options: dict[str, Any]) -> dict[str, Any]:
    """Returns the options of `Estimator` as plain values, with the content of each file that they name.

    Python code could change unseen, so a function or a custom class gets a value that never comes again.
    """
    described = {name: value for name, value in options.items() if name not in _WITHOUT_EFFECT and value is not None}
    described |= {name: _identify(described[name]) for name in _MAY_NAME_FILES if name in described}
    if str(described.get("prompt")).startswith("@"):
        described["prompt"] = read_prompt(described["prompt"]).text
    return described | {"version": __version__}


def _identify(value: Any) -> Any:
    if isinstance(value, dict):
        return value
    if isinstance(value, Model):
        try:
            if all(type(model).__module__.startswith("howold.") for model in value.walk()):
                return hashlib.sha256(repr(asdict(value.as_wrapper())).encode()).hexdigest()
        except ModelError:
            pass
    elif isinstance(value, str | os.PathLike) and not (name := os.fspath(value)).startswith("python:"):
        if name not in SHIPPED and os.path.isfile(name):  # noqa: PTH113 (Path.is_file raises on names that cannot exist)
            with Path(name).open("rb") as file:
                return hashlib.file_digest(file, "sha256").hexdigest()
        if os.path.isdir(folder := os.path.expanduser(name.partition(":")[2])):  # noqa: PTH111, PTH112
            return [name, *sorted((path.name, path.stat().st_mtime_ns) for path in Path(folder).iterdir())]
        return name
    return f"Python code, run {os.urandom(8).hex()}"
