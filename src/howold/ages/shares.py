"""Rates and levels as people write them."""

import math

from howold.errors import DataError


def round_down(probability: float, digits: int) -> float:
    """Rounds towards zero, so that a probability never shows a pass mark that it did not reach."""
    return math.floor(round(probability * 10**digits, 6)) / 10**digits


def read_share(written: str | float) -> float:
    """Reads a share that is written as 0.05 or as 5%."""
    text = str(written)
    try:
        return float(text.removesuffix("%")) / (100 if text.endswith("%") else 1)
    except ValueError:
        raise DataError(f"{text!r} is not a share such as 0.05 or 5%") from None
