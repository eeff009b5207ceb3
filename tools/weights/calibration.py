"""Fitting a calibration on labelled photos that the model never trained on."""

import math
from collections.abc import Sequence
from io import BytesIO
from itertools import chain

import numpy as np
from PIL import Image, ImageFilter
from scipy.optimize import minimize

from howold.ages import BAND_STARTS, LEVEL, TARGETS, Calibration, Distribution
from howold.ages.calibration import blur, smoothed
from howold.datasets import DataSet
from howold.datasets.predict import Portrait
from howold.faces import BundledDetector, detail
from howold.media import Picture, open_picture
from howold.models import Model
from tools.weights.copies import predict_copies

_BAND_CENTRES = [1.0, 7.5, 16.0, 24.5, 34.5, 44.5, 54.5, 64.5, 74.5]
_FEWEST_IN_BAND = 50

# Held-out photos from a model's own sources flatter it: other cameras, places and people need more room.
OTHER_SOURCES_MARGIN = 1.15


def fit_calibration(model: Model, datasets: Sequence[DataSet]) -> dict[str, Calibration]:
    """Fits both kinds of age to an uncalibrated model's answers for each photo: as it is, shrunk, and blurred."""

    def copies(photo: Portrait, seed: int) -> list[Picture]:
        picture, face = photo.picture(), photo.face()
        return [picture, *_degraded(picture.whole(), face.size, np.random.default_rng(seed))] if face else []

    readings: dict[str, list[tuple[Distribution, float, float]]] = {kind: [] for kind in TARGETS}
    for portrait, prediction in chain.from_iterable(predict_copies([model], datasets, BundledDetector(), copies)):
        if prediction.answer and (crop := portrait.crop(model.view)):
            for kind in TARGETS:
                estimate, label = prediction.answer.estimate(kind), prediction.sample.label(kind)
                if isinstance(estimate, Distribution) and label is not None:
                    readings[kind].append((estimate, detail(crop), label))
    return {kind: fit_widening(readings[kind]) for kind in TARGETS}


def fit_widening(readings: Sequence[tuple[Distribution, float, float]]) -> Calibration:
    """Fits how much to widen the intervals in each band of predicted age, from (answer, sharpness, true age).

    It never narrows, and it leaves the median alone: a source's bias says nothing of the next source's.
    """
    answers = [smoothed(answer) for answer, _, _ in readings]
    ages, truths = np.array([answer.age for answer in answers]), np.array([truth for _, _, truth in readings])
    lows, highs = np.array([answer.interval(LEVEL) for answer in answers]).T
    blurs = np.array([blur(detail) for _, detail, _ in readings])
    # The factor by which each interval would have to be stretched to reach its label.
    needed = abs(truths - ages) / np.maximum(np.where(truths > ages, highs - ages, ages - lows), 0.1)

    def pinball_loss(line: Sequence[float]) -> float:
        shortfall = needed - np.exp(line[0] + line[1] * blurs)
        return np.maximum(LEVEL * shortfall, (LEVEL - 1) * shortfall).mean()

    overall, slope = minimize(pinball_loss, [0.1, 0.1], method="Nelder-Mead", bounds=[(None, None), (0, None)]).x
    when_sharp = needed / np.exp(slope * blurs)
    bands = np.digitize(ages.round(), BAND_STARTS) - 1
    groups = [when_sharp[bands == band] for band in range(len(BAND_STARTS))]
    factors = [np.quantile(group, LEVEL) if len(group) >= _FEWEST_IN_BAND else math.exp(overall) for group in groups]
    factors = [round(max(float(factor), 1) * OTHER_SOURCES_MARGIN, 3) for factor in factors]
    return Calibration(_BAND_CENTRES, [], factors, round(float(slope), 3), smooth=True)


def _degraded(image: Image.Image, face_size: float, rng: np.random.Generator) -> list[Picture]:
    """Returns two JPEG copies: one whose face is 12 to 80 px, and one that is blurred and noisy."""

    def log_uniform(low: float, high: float) -> float:
        return math.exp(rng.uniform(math.log(low), math.log(high)))

    scale = log_uniform(12, 80) / face_size
    small = image.resize((round(image.width * scale), round(image.height * scale)), Image.Resampling.LANCZOS)
    soft = np.asarray(image.filter(ImageFilter.GaussianBlur(face_size * log_uniform(0.005, 0.06))))
    noisy = Image.fromarray((soft + rng.normal(0, rng.uniform(0, 4), soft.shape)).clip(0, 255).astype(np.uint8))
    copies = []
    for copy in (small, noisy):
        copy.save(file := BytesIO(), "JPEG", quality=int(rng.integers(60, 96)))
        copies.append(open_picture(file))
    return copies
