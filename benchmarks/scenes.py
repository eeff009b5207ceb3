"""Faces made hard to see, in the ways that hide a child from an age check. None of this code trains the detector."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageEnhance, ImageOps

from howold.faces import BundledDetector, FaceLocation, main_face
from howold.media import open_picture

_GREY = (128, 128, 128)


@dataclass(frozen=True)
class Portrait:
    image: Image.Image
    face: FaceLocation

    @classmethod
    def of(cls, path: Path) -> "Portrait | None":
        """None unless it shows just one face."""
        picture = open_picture(open_picture(path).fitted(320))
        faces = BundledDetector().detect(picture)
        return cls(picture.whole(), main_face(faces, picture)) if len(faces) == 1 else None

    def points(self, *places: complex) -> list[tuple[float, float]]:
        """From places where the eyes are at -0.5 and 0.5, and the mouth is at 1j."""
        left_eye, right_eye, _, *mouth = self.face.landmarks
        middle = (left_eye + right_eye) / 2
        points = (middle + p.real * (right_eye - left_eye) + p.imag * (sum(mouth) / 2 - middle) for p in places)
        return [(point.real, point.imag) for point in points]


Spoiler = Callable[[Portrait, np.random.Generator], Image.Image]


def masked(colour: tuple[int, int, int]) -> Spoiler:
    def spoil(portrait: Portrait, rng: np.random.Generator) -> Image.Image:
        image, outline = portrait.image.copy(), (-1.1 + 0.35j, 0.25j, 1.1 + 0.35j, 1 + 1.2j, 0.4 + 1.8j, -0.4 + 1.8j)
        ImageDraw.Draw(image).polygon(portrait.points(*outline, -1 + 1.2j), fill=colour)
        return image

    return spoil


def turned(least: float, most: float) -> Spoiler:
    def spoil(portrait: Portrait, rng: np.random.Generator) -> Image.Image:
        degrees = rng.uniform(least, most) * rng.choice([-1, 1])
        return portrait.image.rotate(degrees, Image.Resampling.BICUBIC, expand=True, fillcolor=_GREY)

    return spoil


def cut_off(portrait: Portrait, rng: np.random.Generator) -> Image.Image:
    """The picture ends at the nose: on the left, on the right, or below."""
    (width, height), nose = portrait.image.size, portrait.face.landmarks[2]
    x, y = round(nose.real), round(nose.imag)
    return portrait.image.crop([(0, 0, x, height), (x, 0, width, height), (0, 0, width, y)][rng.integers(3)])


def half_hidden(portrait: Portrait, rng: np.random.Generator) -> Image.Image:
    image, side = portrait.image.copy(), rng.choice([-1, 1])
    outline = portrait.points(-3j, 3 * side - 3j, 3 * side + 4j, 4j)
    ImageDraw.Draw(image).polygon(outline, fill=tuple(rng.integers(256, size=3).tolist()))
    return image


def behind_bars(portrait: Portrait, rng: np.random.Generator) -> Image.Image:
    """Blinds or a cot, which hide a third of the picture."""
    pixels, spacing = np.array(portrait.image), portrait.face.size * rng.uniform(0.15, 0.35)
    across = pixels if rng.random() < 0.5 else pixels.transpose(1, 0, 2)
    across[np.arange(len(across)) % spacing < spacing / 3] = rng.integers(256, size=3)
    return Image.fromarray(pixels)


def small(portrait: Portrait, rng: np.random.Generator) -> Image.Image:
    """A face of 12 to 32 px."""
    return ImageOps.scale(portrait.image, rng.uniform(12, 32) / portrait.face.size, Image.Resampling.LANCZOS)


def dark(portrait: Portrait, rng: np.random.Generator) -> Image.Image:
    dim = np.asarray(ImageEnhance.Brightness(portrait.image).enhance(rng.uniform(0.08, 0.25)))
    return Image.fromarray((dim + rng.normal(0, 2, dim.shape)).clip(0, 255).astype(np.uint8))


SPOILERS: dict[str, Spoiler] = {
    "Blue mask": masked((130, 175, 215)),
    "White mask": masked((240, 240, 240)),
    "Black mask": masked((10, 10, 10)),
    "Tilted by 30° to 75°": turned(30, 75),
    "Turned by 135°": turned(135, 135),
    "Half cut off by the frame": cut_off,
    "Half hidden": half_hidden,
    "Behind bars": behind_bars,
    "Small (12 to 32 px)": small,
    "Dark": dark,
}


def side_by_side(adult: Image.Image, child: Image.Image) -> Image.Image:
    scene = Image.new("RGB", (adult.width + child.width, max(adult.height, child.height)), _GREY)
    scene.paste(adult)
    scene.paste(child, (adult.width, scene.height - child.height))
    return scene
