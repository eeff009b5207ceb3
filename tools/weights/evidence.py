"""The bundled age network's evidence for age checks, from photos that it never trained on."""

from collections.abc import Iterable, Iterator, Sequence
from io import BytesIO

import numpy as np
from PIL import Image, ImageOps

from howold.ages import Evidence, HeldOut
from howold.ages.evidence import bounds
from howold.datasets import DataSet
from howold.datasets.predict import Portrait
from howold.faces import BundledDetector, FaceLocation, Framing
from howold.media import Picture
from howold.models import Model
from tools.weights.copies import predict_copies

_CLOSE_UP = Framing(side=224, margin=0.85)


def gather_evidence(models: Sequence[Model], datasets: Sequence[DataSet]) -> Evidence:
    """Held-out photos from a model's own sources flatter it, so each person counts at the worst of several copies.

    With several `models`, any of which may decide a check, each counts at the worst of those too.
    """
    detector = BundledDetector()

    def copies(photo: Portrait, _: int) -> Iterable[Picture]:
        faces = detector.detect(photo.picture())
        return _copies(photo.picture(), faces[0]) if len(faces) == 1 else ()  # or the label may be another face's

    held = HeldOut("UTKFace, APPA-REAL and All-Age-Faces val, each photo at the worst of seven copies")
    for results in predict_copies(models, datasets, detector, copies):
        estimates = [p.answer.uncorrected for _, p in results if p.answer and not p.quality_issue]
        if estimates and (age := results[0][1].sample.age) is not None:
            lows, highs = zip(*map(bounds, estimates), strict=True)
            held.add(len(held.people), age, max(lows), min(highs))
    return Evidence([held])


def _copies(picture: Picture, face: FaceLocation) -> Iterator[Picture]:
    """Returns seven copies: unchanged, mirrored, compressed, grainy grey, underexposed, a third the size, close up."""
    image, close_up = picture.whole(), _CLOSE_UP.crop(picture, face.landmarks)
    image.save(compressed := BytesIO(), "JPEG", quality=30)
    grey = np.asarray(image.convert("L"))
    grainy = Image.fromarray((grey + np.random.default_rng(0).normal(0, 6, grey.shape)).clip(0, 255).astype(np.uint8))
    dark = image.point(lambda level: round(140 * (level / 255) ** 1.5))
    copies = (image, ImageOps.mirror(image), Image.open(compressed), grainy, dark, image.reduce(3), close_up)
    return map(Picture.of, copies)
