"""The bundled age network's evidence for age checks, from photos that it never trained on."""

from collections.abc import Iterator, Sequence
from io import BytesIO

import numpy as np
from PIL import Image, ImageOps

from howold.ages import Estimate, Evidence, HeldOut
from howold.ages.evidence import bounds
from howold.datasets import DataSet
from howold.faces import BundledDetector, FaceLocation, Framing, main_face, quality_issue
from howold.media import Picture, open_picture
from howold.media.sources import Source
from howold.models import Model
from howold.parallel import map_in_order

EVIDENCE_SETS = ("utkface/val", "appa-real/val.csv", "all-age-faces/val.csv")
_CLOSE_UP = Framing(side=224, margin=0.85)


def gather_evidence(model: Model, datasets: Sequence[DataSet]) -> Evidence:
    """Held-out photos from a model's own sources flatter it, so each person counts at the worst of several copies."""
    detector = BundledDetector()
    photos = [(dataset.source(sample), sample.age) for dataset in datasets for sample in dataset.samples]

    def read(path: Source) -> Iterator[Estimate]:
        faces = detector.detect(original := open_picture(path))
        for picture in _copies(original, faces[0]) if len(faces) == 1 else ():  # or the label may be another's
            face = main_face(detector.detect(picture), picture)
            if face and not quality_issue(face, picture):
                yield model.answer(model.view.crop(picture, face.landmarks)).uncorrected

    held = HeldOut("UTKFace, APPA-REAL and All-Age-Faces val, each photo at the worst of seven copies")
    for (_, age), estimates in zip(photos, map_in_order(lambda photo: list(read(photo[0])), photos), strict=True):
        if estimates and age is not None:
            lows, highs = zip(*map(bounds, estimates), strict=True)
            held.add(len(held.people), age, max(lows), min(highs))
    return Evidence([held])


def _copies(picture: Picture, face: FaceLocation) -> Iterator[Picture]:
    """As it is, mirrored, compressed, as a grainy grey print, underexposed, at a third of its size, and close up."""
    image, close_up = picture.whole(), _CLOSE_UP.crop(picture, face.landmarks)
    image.save(compressed := BytesIO(), "JPEG", quality=30)
    grey = np.asarray(image.convert("L"))
    grainy = Image.fromarray((grey + np.random.default_rng(0).normal(0, 6, grey.shape)).clip(0, 255).astype(np.uint8))
    dark = image.point(lambda level: round(140 * (level / 255) ** 1.5))
    copies = (image, ImageOps.mirror(image), Image.open(compressed), grainy, dark, image.reduce(3), close_up)
    return map(Picture.of, copies)
