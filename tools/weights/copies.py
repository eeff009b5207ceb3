"""A model's predictions on altered copies of labelled photos, through the real pipeline."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace

from howold.datasets import DataSet
from howold.datasets.predict import Portrait, Prediction, predict_one
from howold.faces import BundledDetector
from howold.media import Picture
from howold.models import Model
from howold.parallel import map_in_order


def predict_copies(
    models: Sequence[Model],
    datasets: Sequence[DataSet],
    detector: BundledDetector,
    copies: Callable[[Portrait, int], Iterable[Picture]],
) -> Iterator[list[tuple[Portrait, Prediction]]]:
    """Yields the models' predictions for each photo's copies. `copies` makes them from the photo and its number."""
    photos = [(dataset, sample) for dataset in datasets for sample in dataset.samples]

    def predict(number: int) -> list[tuple[Portrait, Prediction]]:
        dataset, sample = photos[number]
        pictures = copies(Portrait(dataset, sample, detector), number)
        portraits = (Portrait(replace(dataset, pictures={sample.name: copy}), sample, detector) for copy in pictures)
        return [(portrait, predict_one(model, portrait)) for portrait in portraits for model in models]

    return map_in_order(predict, range(len(photos)))
