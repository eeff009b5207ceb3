"""A classifier's labels, such as "10-19" or "70+", as ranges of age."""

import re
from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from howold.ages.distribution import AGE_COUNT, OLDEST, Distribution

_OPEN_ENDED_YEARS = 20  # most people in a class such as 70+ are in its first twenty years
_MORE = re.compile(r"\+|>|≥|more|over|above|older|plus|\bup\b")
_UP_TO, _UNDER = re.compile(r"<=|≤|up.to|younger$|(or|and).(under|less)"), re.compile(r"<|under|below|less|younger")
_NO_AGE = re.compile(r"(label|class)[ _-]?\d+|.*(month|week|day).*")


class AgeClasses:
    """Turns a probability for each class into a distribution, by spreading it evenly over the class's years."""

    def __init__(self, labels: Sequence[object]) -> None:
        self._shares = np.zeros((len(labels), AGE_COUNT))
        for shares, (first, last) in zip(self._shares, map(age_range, labels), strict=True):
            np.add.at(shares, np.arange(first, last + 1).clip(max=AGE_COUNT - 1), 1 / (last + 1 - first))

    def __len__(self) -> int:
        return len(self._shares)

    def distribution(self, probabilities: ArrayLike) -> Distribution:
        return Distribution(np.asarray(probabilities) @ self._shares)


def age_range(label: object) -> tuple[int, int]:
    """Returns the first and the last year of a class. Raises ValueError if its label names no age."""
    text = str(label).strip().casefold()
    numbers = [int(float(number)) for number in re.findall(r"\d+(?:\.\d+)?", text)]
    if len(numbers) not in (1, 2) or numbers != sorted(numbers) or numbers[0] > OLDEST or _NO_AGE.fullmatch(text):
        raise ValueError(f"the label {label!r} is not an age such as 25, 20-29 or 70+")
    first, last = numbers[0], numbers[-1]
    if len(numbers) == 2:
        return first, min(last, first + _OPEN_ENDED_YEARS) if last >= AGE_COUNT - 1 else last
    if _UP_TO.search(text) or _UNDER.search(text):
        return 0, last if _UP_TO.search(text) else max(last - 1, 0)
    if text.endswith("0s"):
        return first, first + 9
    return first, first + _OPEN_ENDED_YEARS * bool(_MORE.search(text))


def softmax(logits: ArrayLike) -> np.ndarray:
    weights = np.exp(np.asarray(logits, float) - np.max(logits))
    return weights / weights.sum()
