"""Making a picture worse in one measured way."""

from dataclasses import dataclass
from io import BytesIO

from PIL import Image, ImageFilter

from howold.errors import DataError

_RANGES = {"blur": (0.01, 20), "resolution": (4, 1024), "jpeg": (1, 100)}


@dataclass(frozen=True)
class Degradation:
    """`blur` is a Gaussian's radius in % of the short side, `resolution` that side in pixels, `jpeg` a quality."""

    kind: str
    amount: float

    @classmethod
    def parse(cls, text: str) -> "Degradation":
        kind, _, amount = text.partition("=")
        if kind not in _RANGES or not amount:
            raise DataError(f"degrade: {text!r} is not like blur=2, resolution=48 or jpeg=10")
        if not _RANGES[kind][0] <= float(amount) <= _RANGES[kind][1]:
            raise DataError("degrade: {} must be from {:g} to {:g}".format(kind, *_RANGES[kind]))
        return cls(kind, float(amount))

    def __str__(self) -> str:
        return f"{self.kind}={self.amount:g}"

    def __call__(self, image: Image.Image) -> Image.Image:
        """Returns a degraded copy of the same size, so that nothing else changes."""
        if self.kind == "blur":
            return image.filter(ImageFilter.GaussianBlur(self.amount / 100 * min(image.size)))
        if self.kind == "jpeg":
            image.save(file := BytesIO(), "JPEG", quality=round(self.amount))
            return Image.open(file).convert("RGB")
        scale = min(self.amount / min(image.size), 1)
        small = image.resize((round(image.width * scale), round(image.height * scale)), Image.Resampling.LANCZOS)
        return small.resize(image.size, Image.Resampling.BICUBIC)
