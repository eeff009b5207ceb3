"""An ONNX file from anywhere, with the preprocessing that its user states."""

import json
import os
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, fields
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from howold.ages import AGE_COUNT, TARGETS, Answer
from howold.ages.classes import AgeClasses, softmax
from howold.errors import ModelError
from howold.faces import ALIGNED, Framing
from howold.models.function_model import answer_from
from howold.models.onnx_model import NetworkModel
from howold.network import FORMAT_VERSION, Network

_INPUT_TYPES = {"tensor(float)": np.float32, "tensor(float16)": np.float16, "tensor(uint8)": np.uint8}


@dataclass(frozen=True)
class Preprocessing:
    """How a plain ONNX file is fed and read. Its input is `(pixels * scale - mean) / std`, for pixels of 0 to 255."""

    size: int | None = None
    """The side of the square crop, in pixels. By default, what the file's input declares."""
    margin: float = ALIGNED.margin
    """How much is shown around the face: 1 is as tight as UTKFace, and 1.8 shows the whole head."""
    channels: str = "rgb"
    """The order of the colours, "rgb" or "bgr". Whether they come first or last is read from the file's input."""
    scale: float | None = None
    """By default 1/255, or 1 for an input of bytes."""
    mean: float | Sequence[float] = 0
    std: float | Sequence[float] = 1
    output: str | None = None
    """The name of the output that holds the age, if the file has several."""
    labels: Sequence[str | int] | None = None
    """For a classifier, the age of each class, such as "20-29". By default, 101 classes are the ages 0 to 100."""
    target: str = "real"
    """Whether it estimates "real" or "apparent" age."""

    def __post_init__(self) -> None:
        if self.channels not in ("rgb", "bgr") or self.target not in TARGETS:
            raise ValueError("channels must be rgb or bgr, and target real or apparent")
        if np.shape(self.mean) not in ((), (3,)) or np.shape(self.std) not in ((), (3,)) or np.min(self.std) <= 0:
            raise ValueError("mean and std must each be one number or three, and std above 0")
        if not (0.25 <= self.margin <= 8 and (self.size is None or self.size in range(1, 4097))):
            raise ValueError("margin must be from 0.25 to 8, and size a whole number from 1 to 4096")

    @classmethod
    def read(cls, stated: str | os.PathLike[str] | Mapping[str, Any]) -> "Preprocessing":
        """Reads the fields from a dict, from JSON, or from a JSON file."""
        try:
            if not isinstance(stated, Mapping):
                stated = dict(json.loads(text if (text := str(stated)).startswith("{") else Path(text).read_bytes()))
            if unknown := stated.keys() - (known := [field.name for field in fields(cls)]):
                raise ValueError(f"it has no field {', '.join(unknown)}; its fields are {', '.join(known)}")
            return cls(**stated)
        except (OSError, TypeError, ValueError) as error:
            raise ModelError(f"cannot read the preprocessing: {error}") from error


class PlainOnnxModel(NetworkModel):
    """An ONNX file with no howold card. It outputs one age, or a logit or a probability for each class."""

    def __init__(self, network: Network, preprocessing: Preprocessing) -> None:
        stated = {"format": FORMAT_VERSION, "kind": "age", "preprocessing": asdict(preprocessing)}
        super().__init__(network, {"description": "A plain ONNX file.", "terms": self.terms} | network.card | stated)
        self.preprocessing = preprocessing
        try:
            self._read_input()
            self._classes = AgeClasses(preprocessing.labels or range(AGE_COUNT))
            if preprocessing.output not in (names := network.output_names) and (preprocessing.output or names[1:]):
                raise ValueError(f"state which of its outputs is the age: {', '.join(names)}")
        except ValueError as error:
            raise ModelError(f"cannot use {self}: {error}") from error

    def check(self) -> None:
        self.answer(Image.new("RGB", (self.view.side, self.view.side), "grey"))

    def answer(self, crop: Image.Image) -> Answer:
        how = self.preprocessing
        values = self.network.run(self._tensor(crop), [how.output] if how.output else None)[0].ravel().astype(float)
        if len(values) == 1 and not how.labels:
            return answer_from(values.clip(min=0), how.target, self.name)  # a regression can undershoot for a baby
        if len(values) != len(self._classes):
            raise ModelError(f"{self} gives {len(values)} values, so its preprocessing needs that many labels")
        if not np.isfinite(values).all():
            return answer_from(np.nan, how.target, self.name)
        are_probabilities = values.min() >= 0 and abs(values.sum() - 1) < 0.01
        return Answer.of(how.target, self._classes.distribution(values if are_probabilities else softmax(values)))

    def _read_input(self) -> None:
        (first, *others), size = self.network.inputs, self.preprocessing.size
        if others or len(first.shape) != 4 or 3 not in first.shape[1::2] or first.type not in _INPUT_TYPES:
            raise ValueError(f"it must take one batch of colour pictures, not {first.type} of shape {first.shape}")
        self._dtype, self._channels_first = _INPUT_TYPES[first.type], first.shape[1] == 3
        sides = first.shape[2:] if self._channels_first else first.shape[1:3]
        if len(sizes := {side for side in (*sides, size) if isinstance(side, int)}) != 1:
            raise ValueError(f"its input has the shape {first.shape}; state the size of a square crop that fits it")
        self.view = Framing(sizes.pop(), self.preprocessing.margin)

    def _tensor(self, crop: Image.Image) -> NDArray[Any]:
        how = self.preprocessing
        pixels = np.asarray(crop, np.float64)[..., :: -1 if how.channels == "bgr" else 1]
        pixels = (pixels * (how.scale or (1 if self._dtype == np.uint8 else 1 / 255)) - how.mean) / how.std
        return np.ascontiguousarray(pixels.transpose(2, 0, 1) if self._channels_first else pixels, self._dtype)[None]
