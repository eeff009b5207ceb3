"""A JSON model file. It names a backend or holds a composition, with the settings, calibration and any adapter."""

import json
from base64 import b64decode, b64encode
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from howold.ages import Calibration, Evidence
from howold.errors import ModelError
from howold.files import replacing

FORMAT_VERSION = 2  # format 1 had no evidence and no compositions
FIXED_SETTINGS = ("prompt", "max_tokens", "reasoning_effort", "detail", "temperature", "logprobs")
"""The settings that a calibration depends on. A file never sets the API key, and the user must confirm its server."""
NETWORK = "network"
_BINARY_FIELDS = ("adapter", "network")


@dataclass(frozen=True)
class Wrapper:
    """The contents of a JSON model file."""

    model: str
    """`PREFIX:NAME` for a backend, or "ensemble", "views", "cascade" or "network"."""
    settings: dict[str, Any] = field(default_factory=dict)
    terms: str = ""
    corrections: dict[str, dict[str, Any]] = field(default_factory=dict)
    """A `Calibration` for each kind of age that has one."""
    fingerprints: str = ""
    server: str | None = None
    adapter: bytes | None = None
    """LoRA weights, as safetensors."""
    evidence: list[dict[str, Any]] = field(default_factory=list)
    members: list["Wrapper"] = field(default_factory=list)
    options: dict[str, Any] = field(default_factory=dict)
    """A composition's keywords, or the preprocessing of a plain network."""
    network: bytes | None = None
    """A whole ONNX file, so that the model outlives changes to the file that it came from."""

    def save(self, path: Path) -> None:
        with replacing(path) as partial:
            partial.write_text(json.dumps({"format": FORMAT_VERSION, "kind": "wrapper", **self._as_json()}, indent=1))

    @classmethod
    def load(cls, path: Path) -> "Wrapper":
        try:
            fields = json.loads(path.read_bytes())
            if (version := fields.pop("format")) > FORMAT_VERSION:
                raise ValueError(
                    f"it has format {version} and this howold reads up to {FORMAT_VERSION}; upgrade howold"
                )
            del fields["kind"]
            return cls._from_json(fields)
        except (AttributeError, KeyError, RecursionError, TypeError, ValueError) as error:
            raise ModelError(f"{path} is not a howold model file: {error}") from error

    def calibrations(self) -> dict[str, Calibration]:
        return {kind: Calibration(**fields) for kind, fields in self.corrections.items()}

    def _as_json(self) -> dict[str, Any]:
        binary = {name: b64encode(value).decode() for name in _BINARY_FIELDS if (value := getattr(self, name))}
        return vars(self) | binary | {"members": [member._as_json() for member in self.members]}

    @classmethod
    def _from_json(cls, fields: dict[str, Any]) -> "Wrapper":
        binary = {name: b64decode(fields[name]) for name in _BINARY_FIELDS if fields.get(name)}
        fields = fields | binary | {"members": list(map(cls._from_json, fields.get("members", ())))}
        wrapper = cls(**fields)
        if unknown := wrapper.settings.keys() - FIXED_SETTINGS:
            raise ValueError(f"a model file cannot set {', '.join(unknown)}")
        wrapper.calibrations()
        Evidence.from_card(wrapper.evidence)
        return wrapper
