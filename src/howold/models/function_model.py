"""A plain Python function as a model."""

import reprlib
import threading
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from PIL import Image

from howold.ages import AGE_COUNT, TARGETS, Answer, Distribution, Point, Status
from howold.ages.distribution import OLDEST
from howold.errors import ModelError
from howold.faces import ALIGNED, LOOSE, WHOLE, Framing
from howold.models.model import Model

_VIEWS = {"aligned": ALIGNED, "loose": LOOSE, "whole": WHOLE}


class FunctionModel(Model):
    """Wraps a function from a PIL image to an age. Every job does so itself, so this is needed only for its options.

    Args:
        function: Returns an age in years, 101 probabilities for the ages 0 to 100, an `Answer`, or None for no answer.
        view: What it is shown: the "aligned" face at 224 pixels, a "loose" crop of the head at 448, the "whole"
            picture (if that has only one face), or any `Framing`.
        target: Whether it estimates "real" or "apparent" age.
        concurrency: How many threads may be inside the function at once.
    """

    def __init__(
        self,
        function: Callable[[Image.Image], Any],
        *,
        view: str | Framing = "aligned",
        target: str = "real",
        concurrency: int = 1,
    ) -> None:
        if not isinstance(view, Framing) and view not in _VIEWS:
            raise ModelError(f"view must be {', '.join(_VIEWS)} or a Framing, not {view!r}")
        if target not in TARGETS:
            raise ModelError(f"target must be real or apparent, not {target!r}")
        if concurrency < 1:
            raise ModelError(f"concurrency must be 1 or more, not {concurrency}")
        self.function, self.target = function, target
        self.name = getattr(function, "__name__", type(function).__name__).strip("<>")
        self.view = view if isinstance(view, Framing) else _VIEWS[view]
        # A function that takes turns still leaves reading and detection to every core.
        self.concurrency = concurrency if concurrency > 1 else None
        self._turns = threading.Semaphore(concurrency)

    def __reduce__(self) -> tuple[Any, ...]:
        options = {"view": self.view, "target": self.target, "concurrency": self.concurrency or 1}
        return partial(FunctionModel, **options), (self.function,), {"name": self.name}  # type: ignore[arg-type]

    def answer(self, crop: Image.Image) -> Answer:
        with self._turns:
            value = self.function(crop.copy())  # which it may change
        return value if isinstance(value, Answer) else answer_from(value, self.target, self.name)


def answer_from(value: Any, target: str, model: str) -> Answer:
    """Reads an age, 101 probabilities or None. An impossible age is a failure, and any other value an error."""
    if value is None:
        return Answer(status=Status.REFUSED, message=f"{model} gave no age")
    try:
        numbers = np.asarray(value.tolist() if hasattr(value, "tolist") else value).squeeze()
        if numbers.dtype.kind not in "iuf" or numbers.shape not in ((), (AGE_COUNT,)):
            raise ValueError(f"a model returns an age, {AGE_COUNT} probabilities or None")
        if not numbers.ndim and -1 < numbers < 0:  # a regressor can undershoot for a baby, but -1 marks a failure
            numbers = np.zeros(())
        if np.isnan(numbers).any() or not (numbers.ndim or 0 <= numbers <= OLDEST):
            return Answer(status=Status.UNREADABLE, message=f"{model} gave {numbers.max():g}, which is no age")
        return Answer.of(target, Distribution(numbers) if numbers.ndim else Point(float(numbers)))
    except ValueError as error:
        raise ModelError(f"{model} returned {reprlib.repr(value)}, but {error}") from error
