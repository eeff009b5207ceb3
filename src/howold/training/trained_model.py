"""The result of training one model."""

import os
from dataclasses import dataclass
from pathlib import Path

from howold.files import replacing
from howold.models import Calibrated, Settings
from howold.models.registry import open_network, open_wrapper
from howold.models.saving import check_model_path
from howold.models.wrapper import Wrapper
from howold.records import Record, Records
from howold.training.curves import Curves, save_curves

CONSTANT, BUNDLED, UNTUNED = "a constant guess", "the bundled model", "the model before tuning"
_MIN_GAIN = 0.05  # years


@dataclass(frozen=True)
class Validation:
    """Mean absolute errors on the validation faces, in years."""

    faces: int
    mae: float
    baselines: dict[str, float]
    """The errors of the bundled model and of a constant guess, by name."""

    def beats(self, baseline: str = CONSTANT) -> bool:
        """Returns whether the model's error is at least 0.05 years below that baseline's."""
        return self.mae <= self.baselines[baseline] - _MIN_GAIN

    def __str__(self) -> str:
        others = ", ".join(f"{error:.2f} for {name}" for name, error in self.baselines.items())
        lines = [f"On {self.faces:,} held-out faces the mean error is {self.mae:.2f} years, against {others}."]
        lines += [f"Training did not beat {name}." for name in self.baselines if not self.beats(name)]
        return "\n".join(lines)


class TrainedModel(Calibrated, Records):
    """The model that `howold.train` returns. It works in every job.

    Attributes:
        validation: Its error on the validation faces, beside those of the baselines.
        curves: The training loss and validation error after each epoch, for each gradient fit.
        path: The file that `out=` wrote, if any.
    """

    def __init__(
        self, file: bytes | Wrapper, method: str, validation: Validation, curves: Curves, device: str | None = None
    ) -> None:
        if isinstance(file, bytes):
            super().__init__(open_network(file, Settings()), {})
        else:
            super().__init__(open_wrapper(file, method, Settings(device=device)), {})
        self._file, self.name, self.validation, self.curves = file, method, validation, curves
        self.path: Path | None = None

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes the model file, named `NAME.onnx`, or `NAME.json` for LoRA.

        Raises:
            HowoldError: if the suffix is wrong, or `path` holds something other than a howold age model.
        """
        check_model_path(path := Path(path), ".onnx" if isinstance(self._file, bytes) else ".json")
        if isinstance(self._file, Wrapper):
            self._file.save(path)
        else:
            with replacing(path) as partial:
                partial.write_bytes(self._file)

    def save_curves(self, path: str | os.PathLike[str]) -> None:
        """Draws the learning curves as a PNG. It replaces only an earlier chart of curves."""
        save_curves(self.curves, Path(path))

    def to_records(self) -> list[Record]:
        """Returns the validation error of this model and of each baseline: `model`, `mae` and `faces`."""
        errors = {self.name: self.validation.mae} | self.validation.baselines
        return [{"model": name, "mae": mae, "faces": self.validation.faces} for name, mae in errors.items()]

    def _caption(self) -> str:
        return str(self.validation)

    def __repr__(self) -> str:
        return f"<TrainedModel {self.name}: MAE {self.validation.mae:.2f} on {self.validation.faces:,} held-out faces>"
