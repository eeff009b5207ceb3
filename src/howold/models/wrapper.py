"""The model file of a backend: JSON that names it, with its settings, calibration and any adapter."""

import json
from base64 import b64decode, b64encode
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from howold.ages import Evidence
from howold.ages.correction import Correction
from howold.errors import ModelError
from howold.files import replacing

FORMAT_VERSION = 2  # format 1 had no evidence
FIXED_SETTINGS = ("prompt", "max_tokens", "reasoning_effort", "detail", "temperature", "logprobs")
"""Those on which a calibration depends. A file never chooses a key, and its server must be named again to be used."""


@dataclass(frozen=True)
class Wrapper:
    model: str
    settings: dict[str, Any]
    terms: str
    corrections: dict[str, dict[str, list[float]]]
    fingerprints: str
    server: str | None = None
    adapter: bytes | None = None
    """Low-rank pairs, as safetensors."""
    evidence: list[dict[str, Any]] = field(default_factory=list)

    def save(self, path: Path) -> None:
        fields = vars(self) | {"adapter": self.adapter and b64encode(self.adapter).decode()}
        with replacing(path) as partial:
            partial.write_text(json.dumps({"format": FORMAT_VERSION, "kind": "wrapper", **fields}, indent=1))

    @classmethod
    def load(cls, path: Path) -> "Wrapper":
        try:
            fields = json.loads(path.read_bytes())
            if (version := fields.pop("format")) > FORMAT_VERSION:
                raise ValueError(
                    f"it has format {version} and this howold reads up to {FORMAT_VERSION}; upgrade howold"
                )
            del fields["kind"]
            wrapper = cls(**fields | {"adapter": fields["adapter"] and b64decode(fields["adapter"])})
            if unknown := wrapper.settings.keys() - FIXED_SETTINGS:
                raise ValueError(f"a model file cannot set {', '.join(unknown)}")
            wrapper.fitted()
            Evidence.from_card(wrapper.evidence)
        except (AttributeError, KeyError, TypeError, ValueError) as error:
            raise ModelError(f"{path} is not a howold model file: {error}") from error
        return wrapper

    def fitted(self) -> dict[str, Correction]:
        return {kind: Correction(**fields) for kind, fields in self.corrections.items()}
