"""The options for loading and calling a model."""

import math
import os
from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any

from howold.errors import ModelError


@dataclass(frozen=True)
class Settings:
    """The commands' model options. A model ignores those that do not apply to it."""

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
    """The most calls in a minute."""
    timeout: float = 120
    retries: int = 5

    price: tuple[float, float] | None = None
    """US dollars for a million input tokens, and for a million output tokens. "2.5,10" works too."""
    max_cost: float | None = None
    store: str | os.PathLike[str] | None = None

    @classmethod
    def of(cls, keywords: Mapping[str, Any]) -> "Settings":
        """Takes the keywords that a job has left over, so any other is a mistake in the call of that job."""
        if unknown := keywords.keys() - {field.name for field in fields(cls)}:
            raise TypeError(f"there is no option {' or '.join(map(repr, sorted(unknown)))}")
        return cls(**keywords)

    def __post_init__(self) -> None:
        if isinstance(self.price, str):
            try:
                object.__setattr__(self, "price", tuple(map(float, self.price.split(","))))
            except ValueError:
                raise ModelError(f"price must be two amounts, such as 2.5,10, not {self.price!r}") from None
        for name in ("batch_size", "max_tokens", "concurrency", "rate", "timeout"):
            if (value := getattr(self, name)) is not None and not 0 < value < math.inf:
                raise ModelError(f"{name} must be above 0, not {value}")
        for name in ("temperature", "retries", "max_cost"):
            if (value := getattr(self, name)) is not None and not 0 <= value < math.inf:
                raise ModelError(f"{name} must be 0 or more, not {value}")
        if self.price is not None and not (len(self.price) == 2 and all(0 <= part < math.inf for part in self.price)):
            raise ModelError(f"price must be two amounts of 0 or more, for tokens in and out, not {self.price}")
