"""Measuring each face's size, sharpness and brightness, as columns to group errors by."""

from dataclasses import replace

from PIL import ImageStat

from howold.datasets import DataSet, Sample
from howold.datasets.predict import Portrait
from howold.errors import PictureError
from howold.faces import FaceFinder, Framing, detail
from howold.parallel import map_in_order

QUALITIES = ("face_size", "sharpness", "brightness")
_VIEW = Framing(side=192, margin=1.3)


def with_qualities(dataset: DataSet, detector: FaceFinder) -> DataSet:
    """Adds the `QUALITIES` to each sample's groups. They are empty where there is no face."""

    def measured(sample: Sample) -> Sample:
        values = _measure(Portrait(dataset, sample, detector)) or [""] * len(QUALITIES)
        return replace(sample, groups=sample.groups | dict(zip(QUALITIES, values, strict=True)))

    return replace(dataset, samples=list(map_in_order(measured, dataset.samples)))


def _measure(portrait: Portrait) -> list[str] | None:
    try:
        face, crop = portrait.face(), portrait.crop(_VIEW)
    except PictureError:
        return None
    if not (face and crop):
        return None
    middle = crop.crop((48, 48, 144, 144)).convert("L")
    return [f"{value:.1f}" for value in (face.size, detail(crop), ImageStat.Stat(middle).mean[0])]
