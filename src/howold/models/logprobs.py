"""A distribution over ages from the probabilities of a reply's tokens."""

import math
from collections.abc import Sequence

import numpy as np

from howold.ages import AGE_COUNT, Distribution
from howold.ages.distribution import OLDEST
from howold.models.backend import Token

_NEARNESS_YEARS = 5.0


def age_distribution(tokens: Sequence[Token], age: float) -> Distribution | None:
    """Returns the ages that the model could have written in place of `age`, or None if no tokens spell it."""
    start = _start(tokens, f"{age:g}") if float(age).is_integer() else None
    if start is None:
        return None
    by_digit = all(len(text.strip()) < 2 for text, _ in tokens[start].top_logprobs if _is_number(text.strip()))
    weights, spelt, reach = np.zeros(OLDEST + 1), "", 1.0
    for token in tokens[start:]:
        goes_on, next_reach = _is_number(spelt + token.text.strip()) and (not spelt or _is_number(token.text)), 0.0
        for text, logprob in token.top_logprobs:
            probability = reach * math.exp(logprob)
            digits = text if spelt else text.strip()
            if goes_on and text == token.text:
                next_reach = probability
            elif _is_number(digits):
                weights += probability * _shares(spelt + digits, age, by_digit)
            elif spelt:
                weights[int(spelt)] += probability
        spelt, reach = spelt + token.text.strip(), next_reach
        if not goes_on:
            break
    weights[int(age)] += reach
    weights[AGE_COUNT - 1] = weights[AGE_COUNT - 1 :].sum()
    return Distribution(weights[:AGE_COUNT]) if weights.any() and len(tokens[start].top_logprobs) > 1 else None


def _is_number(text: str) -> bool:
    return text.isascii() and text.isdigit()


def _start(tokens: Sequence[Token], wanted: str) -> int | None:
    """Returns where the last run of digits that spells `wanted` starts, since any reasoning precedes the answer."""
    runs: dict[int, str] = {}
    start = None
    for index, token in enumerate(tokens):
        if start is not None and _is_number(token.text):
            runs[start] += token.text
        elif _is_number(token.text.strip()):
            runs[start := index] = token.text.strip()
        else:
            start = None
    return max((index for index, digits in runs.items() if digits == wanted), default=None)


def _shares(digits: str, stated: float, by_digit: bool) -> np.ndarray:
    """Returns the share of an alternative token's probability that goes to each age that it could have begun.

    What would have followed a lone digit was never generated, so nearer ages to the stated one get more.
    """
    ages = np.arange(OLDEST + 1)
    could_be = (ages == int(digits)) | ((ages // 10 == int(digits)) & (by_digit and len(digits) == 1))
    shares = could_be * np.exp(-abs(ages - stated) / _NEARNESS_YEARS)
    return shares / (shares.sum() or 1)
