"""The one crop routine, shared by estimating, calibrating and training. Points are complex numbers, x + iy."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from howold.media import Picture

Points = NDArray[np.complex128]

# Where the eyes, the nose and the mouth's corners lie in a crop of margin 1.3, as fractions of its side.
_TEMPLATE = np.array([0.3415 + 0.3385j, 0.6469 + 0.3362j, 0.4885 + 0.5123j, 0.3608 + 0.6338j, 0.6223 + 0.6323j])
_TEMPLATE_MARGIN = 1.3
_CENTRE = 0.5 + 0.5j
WHOLE_PICTURE_SIDE = 1024


@dataclass(frozen=True)
class Framing:
    """An aligned square crop of `side` pixels. Margin 1 is as tight as UTKFace; more shows hair and neck."""

    side: int
    margin: float
    whole: bool = field(default=False, repr=False)
    """Whether a picture with only one face is shown whole instead. Several faces still get a crop each."""

    @cached_property
    def landmarks(self) -> Points:
        """Where this framing puts the five landmarks, in the crop's pixels."""
        return (_CENTRE + (_TEMPLATE - _CENTRE) * _TEMPLATE_MARGIN / self.margin) * self.side

    def place(self, landmarks: Points) -> tuple[complex, complex]:
        """(step, origin), such that the crop's point p shows the picture at origin + step * p.

        It inverts the least-squares similarity transform of `landmarks` onto this framing's own.
        """
        centre, crop_centre = landmarks.sum() / 5, self.landmarks.sum() / 5
        spread = landmarks - centre
        step = np.vdot(spread, spread) / np.vdot(spread, self.landmarks - crop_centre)
        return complex(step), complex(centre - step * crop_centre)

    def crop(self, picture: Picture, landmarks: Points, *, only_face: bool = False) -> Image.Image:
        if self.whole and only_face:
            return picture.fitted(WHOLE_PICTURE_SIDE)
        return picture.warp(*self.place(landmarks), self.side)

    def reframe(self, crop: Image.Image, wider: "Framing") -> Image.Image:
        """Cuts this framing out of a `crop` that was made with a `wider` one."""
        if self == wider:
            return crop
        inset = wider.side * (1 - self.margin / wider.margin) / 2
        box = inset, inset, wider.side - inset, wider.side - inset
        return crop.resize((self.side, self.side), Image.Resampling.LANCZOS, box)

    @classmethod
    def covering(cls, framings: Sequence["Framing"]) -> "Framing":
        """Returns the smallest framing from which each of `framings` can be cut with no loss of detail."""
        if len(set(framings)) == 1:
            return framings[0]
        margin = max(framing.margin for framing in framings)
        return cls(round(max(framing.side * margin / framing.margin for framing in framings)), margin)


ALIGNED = Framing(side=224, margin=1.3)
"""The upright face, from the hair to just under the chin."""
LOOSE = Framing(side=448, margin=1.8)
"""The whole head, and little of its neighbours."""
WHOLE = replace(LOOSE, whole=True)
"""The whole picture, at most 1,024 pixels long, for a model that finds the face itself."""

FACE_FRAME = Framing(side=1, margin=1)
"""A face's own coordinates: 0 to 1 from ear to ear, and from the forehead to the chin."""
