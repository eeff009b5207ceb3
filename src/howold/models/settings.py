"""What a user can say about how a model is asked. A model passes over what does not concern it."""

import math
import os
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from howold.errors import ModelError


@dataclass(frozen=True)
class Settings:
    device: str | None = None
    dtype: str | None = None
    batch_size: int | None = None
    preprocessing: str | os.PathLike[str] | Mapping[str, Any] | None = None
    """For a plain ONNX file: the fields of `Preprocessing`, as a dict, as JSON or in a JSON file."""

    prompt: str = "paper"
    max_tokens: int | None = None
    reasoning_effort: str | None = None
    detail: str | None = None
    temperature: float | None = None
    logprobs: bool = False

    base_url: str | None = None
    api_key_env: str | None = None
    concurrency: int = 8
    rate: float | None = None
    """Calls a minute."""
    timeout: float = 120
    retries: int = 5

    price: tuple[float, float] | None = None
    """US dollars for a million tokens in, and out."""
    max_cost: float | None = None
    store: str | os.PathLike[str] | None = None

    def __post_init__(self) -> None:
        for name in ("batch_size", "max_tokens", "concurrency", "rate", "timeout"):
            if (value := getattr(self, name)) is not None and not 0 < value < math.inf:
                raise ModelError(f"{name} must be above 0, not {value}")
        for name in ("temperature", "retries", "max_cost"):
            if (value := getattr(self, name)) is not None and not 0 <= value < math.inf:
                raise ModelError(f"{name} must be 0 or more, not {value}")
        if self.price is not None and not (len(self.price) == 2 and all(0 <= part < math.inf for part in self.price)):
            raise ModelError(f"price must be two amounts of 0 or more, for tokens in and out, not {self.price}")
