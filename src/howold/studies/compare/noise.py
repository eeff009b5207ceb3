"""How far the apparent age of one person strays from photo to photo when nothing has changed."""

import math
from dataclasses import dataclass

import numpy as np

from howold.studies.compare.change import Uncertainty

# The bundled model on adults of Labeled Faces in the Wild; `python -m benchmarks.compare --lfw` measures these again.
AGES = (25, 35, 45, 55, 65)
YEARS = (1.85, 3.20, 3.53, 1.97, 1.67)
FREEDOM = 4  # some people's photos vary far more than others', which gives the noise heavy tails

_STATED_FREEDOM = 30


@dataclass(frozen=True)
class Noise:
    """One photo's error is `years` times Student's t, as if it had been measured on `freedom` repeat photos."""

    years: float
    freedom: float

    @classmethod
    def at(cls, age: float, stated: float | None = None) -> "Noise":
        """Returns the default for someone who looks `age`, unless the user has stated their own."""
        if stated is None:
            return cls(float(np.interp(age, AGES, YEARS)), FREEDOM)
        check_noise(stated)
        return cls(stated, _STATED_FREEDOM)

    def pooled_with(self, seen: Uncertainty) -> Uncertainty:
        """A variance that was seen in few photos leans on this noise; one that was seen in many stands alone."""
        freedom = self.freedom + seen.freedom
        return Uncertainty((self.freedom * self.years**2 + seen.freedom * seen.variance) / freedom, freedom)


def check_noise(years: float | None) -> None:
    if years is not None and not 0 < years < math.inf:
        raise ValueError(f"noise must be above 0 years, not {years}")
