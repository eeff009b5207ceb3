"""Which of a model's two ages is compared."""

from collections.abc import Iterable
from enum import StrEnum

from howold.pipeline import Face


class Measure(StrEnum):
    APPARENT = "apparent age"
    REAL = "real age"

    @classmethod
    def common_to(cls, faces: Iterable[Face]) -> "Measure":
        """Returns one kind for all faces, since the two differ by years and a mix would pass for a change."""
        return cls.REAL if any(face.answer.stand_in("apparent") == "real" for face in faces) else cls.APPARENT

    def ages(self, faces: Iterable[Face]) -> list[float]:
        ages = (face.apparent_age if self is Measure.APPARENT else face.age for face in faces)
        return [age for age in ages if age is not None]

    @property
    def notes(self) -> list[str]:
        return ["The model gives no apparent age, so its real age stands in."] if self is Measure.REAL else []
