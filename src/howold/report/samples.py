"""Some of the scored pictures, with what each model said of them."""

from base64 import b64encode
from collections.abc import Iterator
from dataclasses import dataclass
from io import BytesIO

import numpy as np

from howold.errors import DataError, PictureError
from howold.media import open_picture
from howold.report.tables import Cell
from howold.scoring import Scores

_SIDE = 240
_LONGEST_REPLY = 160


@dataclass(frozen=True)
class SampleFace:
    name: str
    url: str
    label: str
    answers: dict[str, Cell]


def sample_faces(scores: Scores, count: int) -> Iterator[SampleFace]:
    """Yields faces spread evenly from the youngest to the oldest, so that they are not cherry-picked."""
    samples = scores.dataset.samples
    by_age = np.argsort([sample.any_age for sample in samples], kind="stable")
    for index in by_age[np.linspace(0, len(samples) - 1, min(count, len(samples))).round().astype(int)]:
        sample = samples[index]
        try:
            open_picture(scores.dataset.source(sample)).fitted(_SIDE).save(file := BytesIO(), "JPEG", quality=85)
        except PictureError as error:
            if scores.dataset.has_picture(sample):
                continue
            raise DataError(f"--samples needs the pictures, but {sample.name} is missing") from error
        answers = {}
        for name, model in scores.ranked.items():
            age, given = model.pairs.age[index], model.predictions
            reply = given.replies[index][:_LONGEST_REPLY] if given.replies else ""
            answers[name] = Cell(given.statuses[index] if np.isnan(age) else f"{age:.0f}", reply and f"“{reply}”")
        age = sample.label(scores.target)
        label = "{}-{}".format(*sample.band) if sample.band else "no label" if age is None else f"{age:.0f}"
        yield SampleFace(sample.name, f"data:image/jpeg;base64,{b64encode(file.getvalue()).decode()}", label, answers)
