"""What a model is shown of a labelled picture."""

from collections.abc import Callable
from functools import lru_cache
from typing import NamedTuple

from PIL import Image, ImageStat

from howold.errors import PictureError
from howold.faces import BundledDetector, Framing, detail, main_face, quality_issue
from howold.media import Picture, open_picture
from howold.media.degrade import Degradation
from howold.media.sources import Source

LONG_SIDE = 1024
QUALITIES = ("face_size", "sharpness", "brightness")
_QUALITY_VIEW = Framing(side=192, margin=1.3)


class _Shown(NamedTuple):
    image: Image.Image | None
    obstacle: str | None = None


class Shower:
    """Gives the large central face as `view` frames it or, with no view, the whole picture."""

    def __init__(self, view: Framing | None, device: str = "cpu") -> None:
        self._view, self._detector = view, BundledDetector(device=device)
        self.description = "aligned face" if view else "whole picture"
        self.with_obstacle: Callable[..., _Shown] = lru_cache(16)(
            self._with_obstacle
        )  # a picture's variants follow one another

    def show(self, path: Source, degradation: Degradation | None = None) -> Image.Image | None:
        """None if a face is needed and none is found."""
        return self.with_obstacle(path, degradation).image

    def _with_obstacle(self, path: Source, degradation: Degradation | None) -> _Shown:
        """Also what keeps the face from an age check, if anything does."""
        picture = open_picture(path)
        if degradation:
            picture = Picture.of(degradation(picture.fitted(LONG_SIDE)))
        if not self._view:
            return _Shown(picture.fitted(LONG_SIDE))
        face = main_face(self._detector.detect(picture), picture)
        return _Shown(self._view.crop(picture, face.landmarks), quality_issue(face, picture)) if face else _Shown(None)


def qualities(path: Source) -> dict[str, str]:
    """Of the large central face, as columns to group by; none if there is no face."""
    try:
        picture = open_picture(path)
    except PictureError:
        return {}
    if not (face := main_face(BundledDetector().detect(picture), picture)):
        return {}
    crop = _QUALITY_VIEW.crop(picture, face.landmarks)
    middle = crop.crop((48, 48, 144, 144)).convert("L")
    return dict(
        zip(QUALITIES, (f"{x:.1f}" for x in (face.size, detail(crop), ImageStat.Stat(middle).mean[0])), strict=True)
    )
